"""The pytest plugin. Every pytest run imports this module, so it imports the rest only when devices are asked for."""

from __future__ import annotations

import contextlib
import gc
from argparse import Namespace
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from phonerack.plugin.flags import (
    DEVICES,
    FLAGS,
    RESULTS,
    Flag,
    add_flags_and_keys,
    fill_from_ini,
    refuse_gate_without_devices,
)
from phonerack.plugin.stash import NO_DEVICES, RUN
from phonerack.spec.file_names import SLO_SUFFIXES

if TYPE_CHECKING:
    from phonerack.api import OnDevice


def pytest_addoption(parser: pytest.Parser) -> None:
    add_flags_and_keys(parser)


def _asks_for_devices(config: pytest.Config, option: Namespace, needed: Iterable[Flag] = FLAGS) -> bool:
    """If it does, this also fills in the `needed` flags from their ini keys. Without devices, no other key is read."""
    if option.help or option.version:
        return False
    fill_from_ini(config, option, [DEVICES])
    if option.devices is None:
        return False
    fill_from_ini(config, option, needed)
    return True


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Modules live for ever, and searching them for garbage again and again costs each worker a tenth of its start."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # From here on, a broken conftest.py or an unknown flag can end the run.
    if _asks_for_devices(early_config, early_config.known_args_namespace, [RESULTS]):
        with _without_garbage_collection():
            from phonerack.plugin.no_start import report_unless_it_starts

        report_unless_it_starts(early_config, early_config.known_args_namespace)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    # A wrapper, to come before xdist reads its options whichever plugin was loaded first.
    if _asks_for_devices(config, config.option):
        with _without_garbage_collection():
            from phonerack.plugin.activation import run_main

        return (yield from run_main(config))
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "slo(devices=None): a device test, optionally only for these devices")
    if _asks_for_devices(config, config.option):
        from phonerack.plugin.activation import activate

        activate(config)
    else:
        refuse_gate_without_devices(config)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(SLO_SUFFIXES):
        return None
    from phonerack.plugin.items import SloFile

    return SloFile.from_parent(parent, path=file_path)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "on_device" in metafunc.fixturenames:
        from phonerack.plugin.items import parametrize_by_device

        parametrize_by_device(metafunc, metafunc.config.stash.get(RUN, None))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if config.option.devices is not None:
        return
    if flags := ", ".join(flag.name for flag in FLAGS if flag.is_given(config.option)):
        terminalreporter.line(
            f"phonerack: {flags} had no effect, and nothing was measured, because --devices is missing"
        )


@pytest.fixture
def on_device(request: pytest.FixtureRequest) -> Iterator[OnDevice]:
    """One of the selected devices, with `measure` and `check`. The test runs once for each."""
    if RUN not in request.config.stash:
        pytest.skip(NO_DEVICES)
    from phonerack.plugin.fixture import open_for

    with open_for(request, request.config.stash[RUN]) as device:
        yield device
