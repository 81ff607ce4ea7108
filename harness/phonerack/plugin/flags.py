"""The plugin's flags, each with its ini key. Every pytest run imports this module, so it imports nothing heavy."""

from __future__ import annotations

import os
import re
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pytest

from phonerack.support.paths import absolute, shown

STARTED_AT_S = time.time() - time.process_time()
"""About when this process started, from which --slo-budget counts. It has done little but import since."""
_LISTS_ONLY = ("slo_plan", "collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "markers")
_FROM_INI: pytest.StashKey[list[Flag]] = pytest.StashKey()


def _exit_code(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 255):
        raise ArgumentTypeError(f"'{text}' is not an exit code from 1 to 255. For `git bisect run`, give 125.")
    return int(text)


def _path_from(folder: Path, text: str) -> str:
    return str(absolute(text, folder))


def _runtime_from(folder: Path, setting: str) -> str:
    from phonerack.spec.runtime import with_absolute_paths

    return with_absolute_paths(setting, folder)


@dataclass(frozen=True)
class Flag:
    name: str
    metavar: str | None
    """A switch has none."""
    help: str
    repeats: bool = False
    parse: Callable[[str], int] | None = None
    anchor: Callable[[Path, str], str] | None = None
    """Makes the paths in a key's value absolute, given the ini file's folder."""
    asks_for_a_gate: bool = False
    """Typing it without --devices is an error, because the run would be green with nothing checked."""
    has_key: bool = True

    @property
    def dest(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")

    @property
    def key(self) -> str:
        return f"slo_{self.dest.removeprefix('slo_')}"

    def is_given(self, option: Namespace) -> bool:
        return getattr(option, self.dest) not in (None, False, [])

    def is_typed(self, config: pytest.Config) -> bool:
        """Whether this very run was given it. Ini keys and `addopts` apply to every run."""
        words = *config.invocation_params.args, *os.environ.get("PYTEST_ADDOPTS", "").split()
        return any(str(word).partition("=")[0] == self.name for word in words)


DEVICES = Flag(
    "--devices",
    "SEL",
    "run device tests on these: names, tags, serials, 'host' or 'all'. A comma means or, and a+b means and",
)
RESULTS = Flag("--slo-results", "DIR", "where results go. Default: a new slo-results/<UTC time>/", anchor=_path_from)
RUNTIME = Flag(
    "--slo-runtime",
    "KEY=VALUE",
    "for tests that name none: aar=VERSION, aar=PATH, apk=PATH or python=PATH. Default: $PHONERACK_RUNTIME",
    repeats=True,
    anchor=_runtime_from,
)
BASELINE_RUNTIME = Flag(
    "--slo-baseline-runtime",
    "KEY=VALUE",
    "the runtime to compare it with",
    repeats=True,
    anchor=_runtime_from,
    asks_for_a_gate=True,
)
# As keys, these two would turn every night's gate off.
ACCEPT = Flag(
    "--slo-accept",
    None,
    "accept this run in the history, which is created if need be",
    asks_for_a_gate=True,
    has_key=False,
)
PLAN = Flag(
    "--slo-plan",
    None,
    "print what would run and for how long, and measure nothing",
    asks_for_a_gate=True,
    has_key=False,
)
FLAGS = (
    DEVICES,
    Flag(
        "--devices-file",
        "PATH",
        "default: the nearest devices.yaml at or above the current directory",
        anchor=_path_from,
    ),
    RESULTS,
    Flag("--slo-strict", None, "every inconclusive verdict fails", asks_for_a_gate=True),
    Flag("--slo-quick", None, "one launch per test, judged on its value alone"),
    PLAN,
    Flag("--slo-budget", "TIME", "end the run within this time, such as 20m or 90s"),
    Flag("--slo-allow", "ID", "waive a doubt or a readiness problem, and record that", repeats=True),
    RUNTIME,
    BASELINE_RUNTIME,
    Flag(
        "--slo-against",
        "GIT_REF",
        "compare each test with itself at the merge base with this commit",
        asks_for_a_gate=True,
    ),
    Flag("--slo-changed", None, "with --slo-against: leave out the tests that have not changed", asks_for_a_gate=True),
    Flag(
        "--slo-history",
        "DIR",
        "compare each test with its earlier nightly runs, and add this one",
        anchor=_path_from,
        asks_for_a_gate=True,
    ),
    ACCEPT,
    Flag("--slo-accept-reason", "TEXT", "with --slo-accept: why, for the history to keep", has_key=False),
    Flag(
        "--slo-error-exit",
        "N",
        "exit with N if there are errors and no failure. 125 makes `git bisect run` skip the commit",
        parse=_exit_code,
        asks_for_a_gate=True,
    ),
)


def add_flags_and_keys(parser: pytest.Parser) -> None:
    add = parser.getgroup("slo", "model SLOs on phones (phonerack)").addoption
    for flag in FLAGS:
        kind: Literal["bool", "linelist", "int", "string"]
        if flag.metavar is None:
            add(flag.name, action="store_true", help=flag.help)
            kind = "bool"
        elif flag.repeats:
            add(flag.name, action="append", default=[], metavar=flag.metavar, help=flag.help)
            kind = "linelist"
        else:
            add(flag.name, type=flag.parse or str, metavar=flag.metavar, help=flag.help)
            # From pytest 9 on, a TOML value keeps its type. pytest 8.2 has no type for numbers.
            kind = "int" if flag.parse and int(pytest.version_tuple[0]) >= 9 else "string"
        if flag.has_key:
            parser.addini(flag.key, "the default for the flag of this name", type=kind, default=None)


def fill_from_ini(config: pytest.Config, option: Namespace, flags: Iterable[Flag]) -> None:
    """Gives each of these flags the value of its key, unless the command line gave the flag."""
    for flag in flags:
        if flag.has_key and not flag.is_given(option) and (value := _ini_value(config, flag)):
            setattr(option, flag.dest, value)
            config.stash.setdefault(_FROM_INI, []).append(flag)


def _ini_value(config: pytest.Config, flag: Flag) -> Any:
    """An empty value counts as none, so that `-o slo_history=` turns a key off."""
    folder = config.inipath.parent if config.inipath else config.invocation_params.dir
    try:
        value = config.getini(flag.key)
        if value in (None, "", []):
            return None
        if isinstance(value, list) and not flag.repeats:
            raise ValueError("it takes one value, and not a list. Write it as you would write the flag's.")
        if flag.anchor:
            return [flag.anchor(folder, one) for one in value] if flag.repeats else flag.anchor(folder, value)
        return flag.parse(str(value)) if flag.parse else value
    except (ArgumentTypeError, TypeError, ValueError, pytest.UsageError) as error:
        fix = ". Write true or false." if flag.metavar is None else ""
        raise pytest.UsageError(f"{_ini_name(config)}: {flag.key}: {error}{fix}") from None


def _ini_name(config: pytest.Config) -> str:
    return shown(config.inipath) if config.inipath else "-o"


def with_ini_sources(config: pytest.Config, message: str) -> str:
    """Adds to a message about a flag that its value came from a key, because the user never typed that flag."""
    named = set(re.findall(r"--[a-z-]+", message))
    flags = [flag for flag in dict.fromkeys(config.stash.get(_FROM_INI, [])) if flag.name in named]
    return message + "".join(f" {flag.name} was set by {flag.key} in {_ini_name(config)}." for flag in flags)


def turning_off_keys(config: pytest.Config, kept: Iterable[str]) -> list[str]:
    """Returns the arguments that turn off each ini key in use, except those of the flags in `kept`."""
    overridden = {text.partition("=")[0] for text in config.option.override_ini or ()}  # the file may still have them
    flags = [flag for flag in FLAGS if flag.has_key and flag.name not in kept]
    flags = [flag for flag in flags if flag.key in overridden or config.getini(flag.key)]
    return [word for flag in flags for word in ("-o", f"{flag.key}={'' if flag.metavar else 'false'}")]


def only_lists_tests(option: Namespace) -> bool:
    return any(getattr(option, name, False) for name in _LISTS_ONLY)


def refuse_gate_without_devices(config: pytest.Config) -> None:
    asked = [flag.name for flag in FLAGS if flag.asks_for_a_gate and flag.is_typed(config)]
    is_harmless = only_lists_tests(config.option) and not config.option.slo_plan
    if asked and not (config.option.help or config.option.version or is_harmless):
        raise pytest.UsageError(
            f"{' and '.join(asked)} would check nothing, because --devices is missing. Add --devices=all for every"
            " phone, or --devices=host for this machine."
        )
