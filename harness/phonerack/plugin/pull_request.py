"""What a pull request has changed around its tests: pytest's settings, the lab's, and whole cases."""

from __future__ import annotations

import argparse
import configparser
import fnmatch
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from phonerack.compare.loosened import added_waivers, loosened
from phonerack.compare.old_cases import changed_cases
from phonerack.errors import InputError
from phonerack.history.git import MergeBase
from phonerack.interfaces.options import Options
from phonerack.kinds import all_keys
from phonerack.plugin.flags import FLAGS, RUNTIME, Flag
from phonerack.report.results_file import Record
from phonerack.spec.devices import find_devices_file
from phonerack.spec.file_names import DEVICES_NAMES
from phonerack.spec.runtime import parse_runtime
from phonerack.support.paths import absolute, shown, stable_name

_SECTIONS = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), "pytest"),
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
"""The files in the order in which pytest tries them, each with its section."""
_PACKAGE_LISTS = (
    "*requirements*.txt",
    "*requirements*.in",
    "*constraints*.txt",
    "*.lock",
    "*lock*.toml",
    "*lock*.y*ml",
)
_ENVIRONMENT = (
    "conftest.py",
    "setup.py",
    "Pipfile",
    "environment.y*ml",
    *_PACKAGE_LISTS,
    *_SECTIONS,
    *DEVICES_NAMES,
)


def with_old_runtime(options: Options, config: pytest.Config, base: MergeBase) -> Options:
    """Adds what --slo-runtime would have been with pytest's settings as they were."""
    now, then = settings_of(config, lambda path: path), settings_of(config, base.export)
    is_overridden = any(text.startswith(f"{RUNTIME.key}=") for text in config.option.override_ini or ())
    is_typed = RUNTIME.is_typed(config) or is_overridden
    typed = config.option.slo_runtime[len(now.in_addopts(RUNTIME)) :] if is_typed else []
    words = (then.in_addopts(RUNTIME) + typed) or ([] if is_overridden else then.in_key(RUNTIME))
    is_outside_git = config.inipath is not None and base.is_ignored(config.inipath)
    try:
        old = options.named_runtime if is_outside_git else parse_runtime(words, RUNTIME.name)
    except InputError:  # no test ran with it, and this change may repair it
        old = options.named_runtime
    return replace(options, old_named_runtime=old, is_runtime_typed=is_typed or is_outside_git)


def changed_environment(config: pytest.Config, base: MergeBase) -> Path | None:
    """Returns a changed file that any test may depend on, if there is one."""
    own = {path.resolve() for path in (config.inipath, find_devices_file(config.option.devices_file)) if path}
    for path in (*base.changed(), *filter(None, base.changed().values()), *base.added()):
        is_list = path.parent.name == "requirements"
        if path in own or is_list or any(fnmatch.fnmatch(path.name, pattern) for pattern in _ENVIRONMENT):
            return path
    return None


class Loosened:
    """The lines for reviewers that no result carries, such as those about a test that no longer runs."""

    def __init__(self, config: pytest.Config, base: MergeBase) -> None:
        self._remarks = list(_changed_surroundings(config, base))
        self._cases: list[Record] = []
        for file, old, new in changed_cases(base, all_keys()):
            if new is None:
                self._remarks.append(f"the case '{old.name}' of {shown(file)} was removed or renamed")
            elif new.file and (sentences := loosened(old, new, base)):
                test = f"{stable_name(new.file)}::{new.name}"
                self._cases.append(
                    {"id": test, "loosened": sentences, "added_waivers": added_waivers(old.keys, new.keys)}
                )

    def remarks(self) -> list[str]:
        return [f"loosened: {sentence}" for sentence in self._remarks]

    def cases_without_a_line(self, records: list[Record]) -> list[Record]:
        """Returns the `id`, `loosened` and `added_waivers` of each case of which no result has them."""
        said = {(record["id"].partition("::")[0], record["case"]) for record in records if record.get("loosened")}
        return [case for case in self._cases if tuple(case["id"].split("::", 1)) not in said]


def _changed_surroundings(config: pytest.Config, base: MergeBase) -> Iterator[str]:
    then, now = (settings_of(config, locate).selecting() for locate in (base.export, lambda path: path))
    if not (config.inipath and base.is_ignored(config.inipath)):
        for name in sorted((then.keys() | now.keys()) - {RUNTIME.key}):
            if then.get(name) != now.get(name):
                yield f"pytest's setting {name} went from {then.get(name, 'nothing')} to {now.get(name, 'nothing')}"
    devices_file = find_devices_file(config.option.devices_file)
    for path in base.changed():
        if path.name in DEVICES_NAMES or (devices_file and path == devices_file.resolve()):
            yield f"{shown(path)}, which says where and when tests run, has changed"
        elif path.suffix == ".py" and (copy := base.export(path)) and b"on_device" in copy.read_bytes():
            yield f"{shown(path)} has changed, and the keys of its tests are not compared with their old ones"


@dataclass(frozen=True)
class Settings:
    folder: Path
    values: dict[str, Any]

    def in_addopts(self, flag: Flag) -> list[str]:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument(flag.name, dest="given", action="append", nargs="?", default=[], const="true")
        addopts = self.values.get("addopts", [])
        words = shlex.split(addopts) if isinstance(addopts, str) else addopts
        return list(parser.parse_known_args(words)[0].given)

    def in_key(self, flag: Flag) -> list[str]:
        value = self.values.get(flag.key, [])
        lines = value if isinstance(value, list) else str(value).splitlines()
        given = [line.strip() for line in lines if line.strip()]
        return [flag.anchor(self.folder, line) for line in given] if flag.anchor else given

    def selecting(self) -> dict[str, Any]:
        """Returns the settings that decide which tests run, and how they are judged."""
        names = {"addopts", "testpaths", "norecursedirs", "python_files", *(flag.key for flag in FLAGS)}
        return {name: value for name, value in self.values.items() if name in names}


def settings_of(config: pytest.Config, locate: Callable[[Path], Path | None]) -> Settings:
    """Finds the file as pytest does. `locate` gives the copy to read in place of a path, or None if there is none."""
    start = config.inipath.parent if config.inipath else config.invocation_params.dir
    candidates = [folder / name for folder in (start, *start.parents) for name in _SECTIONS]
    for path in [absolute(config.option.inifilename)] if config.option.inifilename else candidates:
        copy = locate(path)
        if copy and copy.is_file() and (values := _section(copy)) is not None:
            return Settings(path.parent, values)
    return Settings(start, {})


def _section(path: Path) -> dict[str, Any] | None:
    """A file that cannot be read set nothing, because pytest did not start with it."""
    name = _SECTIONS.get(path.name, "tool.pytest" if path.suffix == ".toml" else "pytest")
    try:
        if path.suffix != ".toml":
            parser = configparser.ConfigParser(interpolation=None)
            parser.read(path, encoding="utf-8-sig")
            return dict(parser[name])
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        for part in name.split("."):
            table = table[part]
        return dict(table.get("ini_options", table))
    except (KeyError, ValueError, configparser.Error):
        return None
