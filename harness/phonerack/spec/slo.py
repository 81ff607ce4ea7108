"""An SLO file, or a call in Python, as cases."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from typing_extensions import TypeVar

from phonerack.errors import InputError
from phonerack.spec import abis
from phonerack.spec.declaration import Key, Names, given_values
from phonerack.spec.extends import Locate, Merged, overridden, read_with_bases
from phonerack.spec.file_names import slo_stem
from phonerack.spec.runtime import Runtime
from phonerack.spec.schema import validated
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import KeyPath, Origin
from phonerack.support.paths import absolute

K = TypeVar("K", bound=SloKeys, default=SloKeys, covariant=True)


@dataclass(frozen=True)
class NamedFile:
    """A value of a key that names a file. It may also be a version, or a model on the hub."""

    place: KeyPath
    key: Key
    names: Names
    text: str
    path: Path | None
    """None unless it is a file or a folder on this machine."""
    is_run: bool
    """Whether it is a part of what runs, and not of what judges that."""


@dataclass(frozen=True)
class Case(Generic[K]):
    """One subject with its settings and limits, for any device and provider."""

    name: str
    keys: K
    origin: Origin
    baseline: Case[K] | None = None
    file: Path | None = None
    """Its SLO file. A call has none."""
    redirect: Callable[[Path], Path] | None = None
    """For a case at an old commit: from the path of a file to the copy of it as it was then."""
    last_thresholds: tuple[str, ...] | None = None
    """The metrics of the `regression` key that is nearest to the case, if there is one."""

    def providers(self, device_kind: str) -> tuple[str, ...]:
        return self.keys.providers_on(device_kind)

    def path(self, text: str) -> Path:
        """Finds a file that one of its keys names."""
        path = absolute(text, self.origin.folder)
        return self.redirect(path) if self.redirect else path

    def files(self) -> list[NamedFile]:
        """Returns every file that its keys name. Its `baseline` is a case with files of its own."""
        found = []
        for place, key, text in given_values(self.keys):
            is_run = place[0] in self.keys.subject_keys()
            if key.names is Names.BUILT and abis.VARIABLE in text and (built := abis.paths_by_abi(text, self.path)):
                found += [NamedFile((*place, abi), key, key.names, text, path, is_run) for abi, path in built.items()]
            elif key.names:
                path = key.names.path_in(text)
                found.append(NamedFile(place, key, key.names, text, self.path(path) if path else None, is_run))
        return found

    def stored_thresholds(self) -> dict[str, float | None]:
        """Returns the thresholds that go into the names of detached jobs and of remembered A/Bs.

        Those names are stored, so this must stay as it is whatever happens to the defaults.
        """
        if self.last_thresholds is None:
            return dict(self.keys.stored_default_thresholds())
        return {metric: self.keys.regression[metric] for metric in self.last_thresholds}

    def line(self, key: str, values: Sequence[str]) -> str:
        """Returns a key with a list of words, as the user would write it in this case's file or call."""
        if self.file:
            return f"{key}: {values[0] if len(values) == 1 else '[' + ', '.join(values) + ']'}"
        return f"{key}={json.dumps(values[0] if len(values) == 1 else list(values))}"

    def runtime(self) -> Runtime:
        """What its own `runtime` key chooses."""
        return self.keys.runtime_keys.resolved(self.origin.folder, self.path)


def checked_case(kind: type[K], name: str, data: dict[str, Any], origin: Origin, file: Path | None = None) -> Case[K]:
    """Raises InputError unless `data` has valid keys of that kind."""
    keys, baseline = validated(kind, data, origin), None
    keys.check(origin)
    if keys.baseline is not None:
        within = origin.within("baseline")
        if "baseline" in keys.baseline:
            raise InputError(f"{within.where('baseline')}: a baseline cannot have one of its own. Remove it.")
        baseline = checked_case(kind, name, kind.for_baseline(data, keys.baseline, within), within)
    written = data.get("regression")
    last = written.written_last if isinstance(written, Merged) else written
    return Case(name, keys, origin, baseline, file, last_thresholds=None if last is None else tuple(last))


def read_slo_file(path: Path, kinds: Sequence[type[K]], locate: Locate | None = None) -> list[Case[K]]:
    """All the cases of a file are of one kind."""
    data, origin, kind = read_with_bases(path, kinds, locate)
    cases = data.pop("cases", None)
    if cases is None:
        return [checked_case(kind, slo_stem(path), data, origin, path)]
    return [
        checked_case(kind, name, overridden(data, changes or {}), origin.within("cases", name), path)
        for name, changes in cases.items()
    ]
