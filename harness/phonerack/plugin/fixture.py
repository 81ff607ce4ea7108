"""What stands behind the `on_device` fixture."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pytest

from phonerack.api import OnDevice, raise_unless_sound
from phonerack.devices.targets import Target
from phonerack.errors import DeviceError, InputError, as_harness_error
from phonerack.gate.gate import Gate
from phonerack.plugin.alone import command_for
from phonerack.plugin.run import Run
from phonerack.plugin.stash import GATE, NAME, SPOOLED, TEST
from phonerack.spec.yaml_file import Origin
from phonerack.support.paths import shown, stable_name
from phonerack.verdict.result import Result


def result_id(item: pytest.Item) -> str:
    """It is like the node id. That cannot serve, because it depends on pytest's rootdir."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([stable_name(item.path), *classes, item.stash.get(NAME, item.name)])


def spool(item: pytest.Item, run: Run, result: Result) -> None:
    """Keeps a finished call's result from being lost if its test is interrupted."""
    if run.spool:
        item.stash.setdefault(SPOOLED, []).append(run.spool.put(result.as_dict()))


def describe(item: pytest.Item, case: str, target: Target, provider: str) -> None:
    item.stash[TEST] = {"case": case, "device": target.name, "provider": provider}


@contextmanager
def gate_for(item: pytest.Item, run: Run, target: Target) -> Iterator[Gate]:
    """Gives a test its device, unless that is gone, or the test may not be run again after killing its worker."""
    with closing(run.gate(target, functools.partial(command_for, item, target.name))) as gate:
        item.stash[GATE] = gate
        given_up = getattr(item.config, "workerinput", {}).get("phonerack_given_up", {})
        if reason := (run.gone[target.name].message if target.name in run.gone else given_up.get(item.nodeid)):
            error, test = DeviceError(reason), item.stash[TEST]
            raise_unless_sound(gate.refuse(result_id(item), test["case"], test["provider"], error, item.path.parent))
        yield gate


@contextmanager
def open_for(request: pytest.FixtureRequest, run: Run) -> Iterator[OnDevice]:
    item = request.node
    if not hasattr(request, "param"):
        raise InputError(f"{shown(item.path)}: name on_device among the arguments of {item.name}, or of its fixtures.")

    def origin() -> Origin:
        lines = [line for frame, line in traceback.walk_stack(None) if frame.f_code.co_filename == str(item.path)]
        return Origin(shown(item.path) + (f":{lines[0]}" if lines else ""), item.path.parent, caller=item.path)

    describe(item, item.originalname, request.param, "cpu")
    with gate_for(item, run, request.param) as gate:
        try:  # a test that never calls must not pass on a phone that is not there
            gate.require()
        except Exception as error:
            reason = as_harness_error(error)
            raise_unless_sound(gate.refuse(result_id(item), item.originalname, "cpu", reason, item.path.parent))
        yield OnDevice(gate, result_id(item), item.originalname, origin, functools.partial(spool, item, run))
