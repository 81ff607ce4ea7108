"""Gives a test its device, for an SLO file's tests and for the `on_device` fixture."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import pytest

from phonerack.api import OnDevice, raise_unless_sound
from phonerack.devices.targets import Target
from phonerack.errors import DeviceError, HarnessError, InputError, as_harness_error
from phonerack.gate.gate import Gate
from phonerack.plugin.flags import turning_off_keys
from phonerack.plugin.run import Run
from phonerack.plugin.stash import GATE, IS_OVER_SHARE, SPOOLED, TEST, result_id
from phonerack.spec.devices import find_devices_file
from phonerack.spec.runtime import names_a_file, split_settings
from phonerack.spec.yaml_file import Origin
from phonerack.support.paths import absolute, shown
from phonerack.verdict.result import Result

# The command that runs a test alone gives these flags itself. The ini key of any other flag is turned off.
_KEPT = ("--devices", "--devices-file", "--slo-runtime", "--slo-allow", "--slo-against", "--slo-error-exit")


def spool(item: pytest.Item, run: Run, result: Result) -> None:
    """Keeps a finished call's result from being lost if its test is interrupted."""
    if run.spool:
        item.stash.setdefault(SPOOLED, []).append(run.spool.put(result.as_dict()))


def describe(item: pytest.Item, case: str, target: Target, provider: str) -> None:
    item.stash[TEST] = {"case": case, "device": target.name, "provider": provider}


@contextmanager
def gate_for(item: pytest.Item, run: Run, target: Target) -> Iterator[Gate]:
    """Gives a test its device, unless that is gone, or the test may not be run again after killing its worker."""
    command = functools.partial(_command_for, item, target.name)
    with closing(run.gate(target, command, item.stash.get(IS_OVER_SHARE, bool))) as gate:
        item.stash[GATE] = gate
        given_up = getattr(item.config, "workerinput", {}).get("phonerack_given_up", {})
        if reason := (run.gone[target.name].message if target.name in run.gone else given_up.get(item.nodeid)):
            _refuse(item, gate, DeviceError(reason))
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
            _refuse(item, gate, as_harness_error(error))
        yield OnDevice(gate, result_id(item), item.originalname, origin, functools.partial(spool, item, run))


def end_with(item: pytest.Item, run: Run, target: Target, error: HarnessError) -> None:
    """Raises the error, and gives a device test a result that has it, wherever that test has got to."""
    if TEST not in item.stash:
        describe(item, getattr(item, "originalname", item.name), target, "cpu")
    with nullcontext(item.stash[GATE]) if GATE in item.stash else gate_for(item, run, target) as gate:
        _refuse(item, gate, error)


def _refuse(item: pytest.Item, gate: Gate, error: HarnessError) -> None:
    test, test_id = item.stash[TEST], result_id(item) + (f"#{len(gate.results) + 1}" if gate.results else "")
    raise_unless_sound(gate.refuse(test_id, test["case"], test["provider"], error, item.path.parent))


def _command_for(item: pytest.Item, device: str, root: Path) -> list[str]:
    """Returns the command that runs one test alone in `root`, as `git bisect run` needs it.

    It keeps the flags that say how to measure, and none that compare or record.
    """

    def from_root(path: Path) -> str:
        real = path.parent.resolve() / path.name  # an interpreter must stay in its virtual environment
        return real.relative_to(root).as_posix() if real.is_relative_to(root) else str(path)

    option = item.config.option
    python = from_root(Path(sys.executable))
    argv = [python if "/" in python else f"./{python}", "-m", "pytest"]
    argv += [word for name in dict.fromkeys(option.plugins) if not _is_a_workers(item, name) for word in ("-p", name)]
    argv += [f"{from_root(item.path)}::{item.nodeid.partition('::')[2]}", f"--devices={device}"]
    if option.inifilename:
        argv += ["-c", from_root(absolute(option.inifilename))]
    if (devices_file := find_devices_file(option.devices_file)) and from_root(devices_file) != "devices.yaml":
        argv.append(f"--devices-file={from_root(devices_file)}")
    for key, value in split_settings(option.slo_runtime, "--slo-runtime"):
        argv.append(f"--slo-runtime={key}={from_root(absolute(value)) if names_a_file(key, value) else value}")
    argv += turning_off_keys(item.config, _KEPT)
    return argv + [f"--slo-allow={problem}" for problem in option.slo_allow]


def _is_a_workers(item: pytest.Item, plugin: str) -> bool:
    """xdist turns the terminal off in its workers."""
    return plugin == "no:terminal" and hasattr(item.config, "workerinput")
