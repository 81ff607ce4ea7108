"""Runs a test that asks for `on_device` once per device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from phonerack.plugin.stash import NO_DEVICES, NO_MATCH

if TYPE_CHECKING:
    from phonerack.devices.targets import Target
    from phonerack.plugin.run import Run


def parametrize_by_device(metafunc: pytest.Metafunc, run: Run | None) -> None:
    params = []
    if run is not None:
        for target, marks in map(run.assign, _targets(metafunc, run)):
            params.append(pytest.param(target, id=target.name, marks=[pytest.mark.slo, *marks]))
    if not params:
        reason = NO_DEVICES if run is None else NO_MATCH
        params = [pytest.param(None, id="no-device", marks=[pytest.mark.slo, pytest.mark.skip(reason=reason)])]
    metafunc.parametrize("on_device", params, indirect=True)


def _targets(metafunc: pytest.Metafunc, run: Run) -> list[Target]:
    from phonerack.plugin.collection import refuse, targets_for
    from phonerack.spec.schema import listed
    from phonerack.support.paths import shown

    where = f"{shown(metafunc.definition.path)}:{(metafunc.definition.location[1] or 0) + 1}"
    collector = metafunc.definition.parent
    assert isinstance(collector, pytest.Collector)
    targets = run.expected_targets
    for mark in metafunc.definition.iter_markers("slo"):
        if mark.args or mark.kwargs.keys() - {"devices"}:
            refuse(collector, f"{where}: the slo mark takes only devices=[...].")
            return []
        if mark.kwargs.get("devices") is not None:
            targets = targets_for(collector, run, targets, map(str, listed(mark.kwargs["devices"])), where)
    return targets
