"""`extends`: reads an SLO file together with the base files whose keys it takes."""

from __future__ import annotations

import functools
import os
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, create_model

from phonerack.errors import InputError
from phonerack.spec.declaration import Key, Names, declared, inner_keys
from phonerack.spec.schema import Keys, Text, validated
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin, read_yaml
from phonerack.support.paths import absolute, shown

Locate = Callable[[Path], Path | None]
"""Returns the file to read in place of a path, such as its copy from an old commit, or None if there is none."""

MERGED_BY_METRIC = [name for name in SloKeys.model_fields if declared(SloKeys, name).entry]


K = TypeVar("K", bound=SloKeys)


def claiming(kinds: Sequence[type[K]], data: Mapping[str, Any]) -> type[K]:
    """Returns the last kind that claims a test. With none, the first kind says what is missing."""
    return next((kind for kind in reversed(kinds) if kind.claims(data)), kinds[0])


@functools.cache
def file_keys(kind: type[SloKeys]) -> type[SloKeys]:
    """Returns the keys at the top of an SLO file or a base file."""
    extends = Key("A YAML file whose keys this file takes first. The paths in it are relative to its own folder.")
    cases = Key("Several tests in one file, by name. Each case overrides the keys at the top of the file.")
    by_name = Annotated[dict[Text, kind], Field(min_length=1)]  # type: ignore[valid-type]
    return create_model(
        "SloFile",
        __base__=kind,
        extends=(Annotated[Text | None, extends], None),
        cases=(Annotated[by_name | None, cases], None),
    )


class Merged(dict[str, Any]):
    """A mapping by metric that was written in several places, such as a file's top and its case."""

    def __init__(self, base: dict[str, Any], changes: dict[str, Any]) -> None:
        super().__init__(base | changes)
        self.written_last: list[str] = changes.written_last if isinstance(changes, Merged) else list(changes)


@dataclass(frozen=True)
class _File:
    path: Path
    data: dict[str, Any]
    origin: Origin


def overridden(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Each key of `changes` replaces the one of `base`, except that limits and thresholds merge metric by metric."""
    limits = {key: Merged(base[key], changes[key]) for key in MERGED_BY_METRIC if key in base and key in changes}
    return base | changes | limits


def read_with_bases(
    path: Path, kinds: Sequence[type[K]], locate: Locate | None = None
) -> tuple[dict[str, Any], Origin, type[K]]:
    """Returns the keys as if they were all written in the file at `path`, where each was written, and their kind."""
    own, *bases = files = _chain(path, locate or (lambda same: same))
    kind = claiming(kinds, ChainMap(*(mapping for file in files for mapping in _mappings(file.data))))
    for file in files:
        # Most files are one case, and so need no second class of keys, which is slow to build.
        validated(kind if file.data.keys() <= kind.model_fields.keys() else file_keys(kind), file.data, file.origin)
    data, inherited = own.data, dict[tuple[str | int, ...], str]()
    for base in bases:
        for keys, line in base.origin.lines.items():
            if keys[0] in MERGED_BY_METRIC or keys[0] not in data:
                inherited.setdefault(keys, f"{base.origin.name}:{line}")
        data = overridden(_with_paths_moved(kind, base.data, base.path.parent, path.parent), data)
    data.pop("extends", None)
    return data, replace(own.origin, bases=tuple(base.path for base in bases), inherited=inherited), kind


def _mappings(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns a file's top and its cases, though they have not been validated yet."""
    cases = data.get("cases")
    return [data, *(case for case in (cases.values() if isinstance(cases, dict) else ()) if isinstance(case, dict))]


def _chain(path: Path, locate: Locate) -> list[_File]:
    """Returns the file, its base, the base of that, and so on."""
    files = [_read(path, locate(path) or path)]
    while (text := files[-1].data.get("extends")) and isinstance(text, str):
        where, base = files[-1].origin.where("extends"), absolute(text, files[-1].path.parent)
        source = locate(base)
        if source is None or not os.path.isfile(source):  # noqa: PTH113 - Path.is_file raises for some bad names
            raise InputError(
                f"{where}: extends: there is no file {shown(base)}. Give the path of a YAML file, relative to the"
                " folder of this one."
            )
        if any(file.path.resolve() == base.resolve() for file in files):
            cycle = " -> ".join(shown(one) for one in (*(file.path for file in files), base))
            raise InputError(f"{where}: extends: these files form a cycle: {cycle}. Remove one 'extends'.")
        files.append(_read(base, source))
        if not files[-1].data:  # a file that lost its content would otherwise take its limits away unnoticed
            raise InputError(f"{where}: extends: {shown(base)} has no keys. Put them back, or remove this line.")
    return files


def _read(path: Path, source: Path) -> _File:
    data, origin = read_yaml(source)
    return _File(path, data, replace(origin, name=shown(path), folder=path.parent))


def _with_paths_moved(
    of_case: type[SloKeys], data: dict[str, Any], old_folder: Path, new_folder: Path
) -> dict[str, Any]:
    """Rewrites each relative path, so that it names from `new_folder` the file that it named from `old_folder`."""

    def moved_path(text: str) -> str:
        if Path(text).is_absolute() or text.startswith("~"):
            return text
        path = absolute(text, old_folder)
        return Path(os.path.relpath(path, new_folder) if path.drive == new_folder.drive else path).as_posix()

    def moved(kind: type[Keys], mapping: dict[str, Any] | None) -> Any:
        return mapping and {name: moved_value(kind, name, value) for name, value in mapping.items()}

    def moved_value(kind: type[Keys], name: str, value: Any) -> Any:
        if not value or name not in kind.model_fields:  # a baseline's keys are checked only later
            return value
        if isinstance(value, list):
            return [moved_value(kind, name, item) for item in value]
        if name == "cases":
            return {title: moved(of_case, case) for title, case in value.items()}
        if isinstance(value, dict) and (inner := of_case if name == "baseline" else inner_keys(kind, name)):
            return moved(inner, value)
        names = declared(kind, name).names
        if not (names and isinstance(value, str) and (path := names.path_in(value))):
            return value
        text = moved_path(path) + value.removeprefix(path)
        return f"./{text}" if names is Names.PROGRAM and "/" not in text else text  # or PATH would be searched

    return data if old_folder == new_folder else dict(moved(file_keys(of_case), data))
