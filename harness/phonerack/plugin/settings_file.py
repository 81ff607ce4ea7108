"""pytest's own settings as they were at the merge base. pytest itself can read only today's."""

from __future__ import annotations

import argparse
import configparser
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from phonerack.plugin.flags import FLAGS, Flag
from phonerack.support.paths import absolute

_SECTIONS = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), "pytest"),
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
"""The files in the order in which pytest tries them, each with its section."""
SETTINGS_NAMES = tuple(_SECTIONS)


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
