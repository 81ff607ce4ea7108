"""A device as a test or a script sees it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness.devices.base import Device
from harness.devices.inventory import Inventory, Slot
from harness.errors import CheckFailed, HarnessError, InputError, error_for
from harness.gate.job import Job, Options
from harness.gate.nights import Finished
from harness.gate.run import run_test
from harness.progress import Progress, silent
from harness.spec.slo import Case, make_case
from harness.spec.yaml_file import Origin
from harness.verdict.result import Result

_NOT_FOR_CALLS = {
    "providers": "A call takes one 'provider'.",
    "devices": "Use @pytest.mark.slo(devices=...).",
    "marks": "Use pytest's own marks.",
    "xfail": "Use @pytest.mark.xfail.",
}


class Visit:
    """One test's use of one device. It connects at the first need, and keeps the device until it is closed."""

    def __init__(self, inventory: Inventory, slot: Slot, options: Options, progress: Progress = silent) -> None:
        self.slot = slot
        self.results: list[Result] = []
        self._inventory, self._options, self._progress = inventory, options, progress
        self._unkept: dict[int, Finished] = {}
        self._exits = ExitStack()
        self._device: Device | None = None

    def run(self, test_id: str, case: Case, provider: str) -> Result:
        job = Job(test_id, case, self.slot, provider, self._options, self._progress)
        finished = self._unkept[len(self.results)] = run_test(job, self._connect)
        self.results.append(finished.result)
        return finished.result

    def keep(self, test_failed: bool) -> None:
        """Writes the results so far to the history, if the run has one."""
        unkept, self._unkept = self._unkept, {}
        for index, finished in unkept.items():
            self.results[index] = finished.keep(test_failed)

    def refuse(self, test_id: str, case_name: str, provider: str, error: HarnessError) -> Result:
        """Records a test that could not begin."""
        self.results.append(Result(test_id, case_name, self.slot.name, provider, "error", [error.cause], str(error)))
        return self.results[-1]

    def close(self) -> None:
        self._device = None
        self._exits.close()

    def _connect(self) -> Device:
        if self._device is None:
            self._device = self._exits.enter_context(self._inventory.connect(self.slot, self._progress))
        return self._device


def raise_unless_sound(result: Result) -> Result:
    __tracebackhide__ = True
    if result.verdict == "fail":
        raise CheckFailed(result)
    if result.verdict == "error":
        error = error_for(result.causes[0], result.message)
        error.result = result
        raise error
    return result


class OnDevice:
    """Comes from the `on_device` fixture, or from `Rack.open`."""

    def __init__(self, visit: Visit, test_id: str, case_name: str, origin: Callable[[], Origin]) -> None:
        self._visit, self._id, self._case_name, self._origin = visit, test_id, case_name, origin

    @property
    def name(self) -> str:
        return self._visit.slot.name

    @property
    def kind(self) -> str:
        return self._visit.slot.kind

    @property
    def tags(self) -> tuple[str, ...]:
        return self._visit.slot.tags

    def measure(self, model: str | os.PathLike[str], provider: str = "cpu", **keys: Any) -> Result:
        """Measures a model, for the caller to judge. `keys` are an SLO file's.

        Raises CheckFailed for a crash, a wrong output or a provider that did not run, and HarnessError for a
        problem of the lab or the input, so the numbers that it returns are those of a working model.
        """
        __tracebackhide__ = True
        return self._run(model, provider, keys)

    def check(self, model: str | os.PathLike[str], provider: str = "cpu", **keys: Any) -> Result:
        """Gives the verdict that an SLO file with these keys would. It returns on `pass` and `inconclusive`."""
        __tracebackhide__ = True
        return self._run(model, provider, keys)

    def _run(self, model: str | os.PathLike[str], provider: str, keys: dict[str, Any]) -> Result:
        __tracebackhide__ = True
        calls = len(self._visit.results)
        test_id, origin = self._id + (f"#{calls + 1}" if calls else ""), self._origin()
        try:
            for key in _NOT_FOR_CALLS.keys() & keys.keys():
                raise InputError(f"{origin.where()}: '{key}' is a key of SLO files only. {_NOT_FOR_CALLS[key]}")
            case = make_case(self._case_name, {"model": model, "providers": [provider], **keys}, origin)
        except InputError as error:
            return raise_unless_sound(self._visit.refuse(test_id, self._case_name, str(provider), error))
        return raise_unless_sound(self._visit.run(test_id, case, case.providers(self.kind)[0]))


def script_origin() -> Origin:
    return Origin("the call", Path.cwd())
