"""The table of the kinds of subject. A kind's own code is loaded only when one of its tests runs."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from phonerack.spec.slo import Case, read_slo_file
from phonerack.spec.slo_keys import SloKeys
from phonerack.subjects.command.keys import CommandKeys
from phonerack.subjects.gguf.keys import GgufKeys
from phonerack.subjects.instrument.keys import InstrumentKeys
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.package.keys import PackageKeys

if TYPE_CHECKING:
    from phonerack.interfaces.kind import AnyKind


def _loader(name: str) -> Callable[[], AnyKind]:
    return lambda: pkgutil.resolve_name(f"phonerack.subjects.{name}")()


_KINDS: dict[type[SloKeys], Callable[[], AnyKind]] = {
    ModelKeys: _loader("model.kind:ModelKind"),
    GgufKeys: _loader("gguf.kind:GgufKind"),
    PackageKeys: _loader("package.kind:PackageKind"),
    CommandKeys: _loader("command.kind:CommandKind"),
    InstrumentKeys: _loader("instrument.kind:InstrumentKind"),
}


def register(keys: type[SloKeys], load: Callable[[], AnyKind]) -> None:
    """Adds a kind that lives outside this package. Call it before tests are collected, as from a conftest.py."""
    _KINDS[keys] = load


def all_keys() -> tuple[type[SloKeys], ...]:
    return tuple(_KINDS)


def kind_of(case: Case) -> AnyKind:
    return _KINDS[type(case.keys)]()


def load_cases(path: Path) -> list[Case]:
    return read_slo_file(path, all_keys())
