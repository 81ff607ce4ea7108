"""What the plugin's modules share. Every pytest run imports this module, so it imports nothing heavy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from phonerack.support.paths import stable_name

if TYPE_CHECKING:
    from collections.abc import Callable

    from phonerack.devices.targets import Target
    from phonerack.gate.gate import Gate
    from phonerack.plugin.run import Run
    from phonerack.spec.slo import Case

NO_DEVICES = "needs --devices (try --devices=host or --devices=all)"
NO_MATCH = "its selector matches none of the selected devices"

RUN: pytest.StashKey[Run] = pytest.StashKey()
"""On the config, in a run with devices."""
NO_START: pytest.StashKey[str] = pytest.StashKey()
"""On the config, until results are being recorded: why the run did not start, should it end now."""
GATE: pytest.StashKey[Gate] = pytest.StashKey()
"""On a test that has begun to use its device."""
SPOOLED: pytest.StashKey[list[str]] = pytest.StashKey()
"""On a test: the names in the spool of its results that no report has carried yet."""
NAME: pytest.StashKey[str] = pytest.StashKey()
"""On a test of an SLO file: its name in results, which pytest may have to show with escapes."""
CASE: pytest.StashKey[Case] = pytest.StashKey()
"""On a test of an SLO file that has a device."""
TEST: pytest.StashKey[dict[str, str]] = pytest.StashKey()
"""On a test: what a result needs to name it, so that the controller can write one if the worker dies."""
TARGET: pytest.StashKey[Target] = pytest.StashKey()
"""On a test of an SLO file that has a device."""
IS_OVER_SHARE: pytest.StashKey[Callable[[], bool]] = pytest.StashKey()
"""On a device test in a run with a budget: whether it has begun to use the time of later tests."""


def result_id(item: pytest.Item) -> str:
    """It is like the node id. That cannot serve, because it depends on pytest's rootdir."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([stable_name(item.path), *classes, item.stash.get(NAME, item.name)])


def target_of(item: pytest.Item) -> Target | None:
    """Returns the device that a test is for, be it a test of an SLO file or one that uses `on_device`."""
    target: Target | None = item.stash.get(TARGET, None)
    return item.callspec.params.get("on_device") if hasattr(item, "callspec") else target
