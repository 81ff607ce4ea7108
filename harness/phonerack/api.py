"""The library's way in: a rack, and one of its devices as a test or a script sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phonerack.devices.inventory import Inventory
from phonerack.errors import CheckFailed, InputError, as_harness_error, error_for
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options, allowed_problems
from phonerack.kinds import all_keys, kind_of
from phonerack.spec.extends import claiming
from phonerack.spec.runtime import default_runtime
from phonerack.spec.schema import listed
from phonerack.spec.slo import Case, checked_case
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.inputs.from_call import as_dataset, with_files
from phonerack.subjects.model.kind import ModelKind
from phonerack.support.printable import printable
from phonerack.verdict.result import Result

if TYPE_CHECKING:
    from phonerack.subjects.model.dataset.runs import KeptOutputs

_NOT_FOR_CALLS = {
    "providers": "A call takes one 'provider'.",
    "devices": "Use @pytest.mark.slo(devices=...).",
    "marks": "Use pytest's own marks.",
    "xfail": "Use @pytest.mark.xfail.",
}
_NOT_FOR_RUN = {
    "dataset": "Its samples are its second argument.",
    "generate": "It runs one inference for each sample.",
    "detached": "Its outputs are needed at once.",
}


def raise_unless_sound(result: Result) -> Result:
    __tracebackhide__ = True
    if result.verdict == "fail":
        failure = CheckFailed(result)
        failure.args = (printable(result.message),)
        raise failure
    if result.verdict == "error":
        error = error_for(result.causes[0], printable(result.message))
        error.result = result
        raise error
    return result


class OnDevice:
    """Comes from the `on_device` fixture, or from `Rack.open`."""

    def __init__(
        self,
        gate: Gate,
        test_id: str,
        case_name: str,
        origin: Callable[[], Origin],
        on_result: Callable[[Result], None] | None = None,
    ) -> None:
        self._gate, self._id, self._case_name, self._origin = gate, test_id, case_name, origin
        self._on_result = on_result

    @property
    def name(self) -> str:
        return self._gate.target.name

    @property
    def kind(self) -> str:
        return self._gate.target.kind

    @property
    def tags(self) -> tuple[str, ...]:
        return self._gate.target.tags

    @property
    def serial(self) -> str | None:
        """The serial to give to adb, or None for a device that has none.

        From its first use until the test ends, no other run gets the device. Later calls use this phone of a pool.
        """
        return self._gate.connection.hold().serial

    def measure(self, model: str | os.PathLike[str] | None = None, provider: str = "cpu", **keys: Any) -> Result:
        """Measures a model, or the subject that `keys` name, for the caller to judge. `keys` are an SLO file's.

        Raises CheckFailed for a crash, a wrong output or a provider that did not run, and HarnessError for a
        problem of the lab or the input, so the numbers that it returns are those of a working model.
        """
        __tracebackhide__ = True
        return self._run(model, provider, keys)

    def check(self, model: str | os.PathLike[str] | None = None, provider: str = "cpu", **keys: Any) -> Result:
        """Gives the verdict that an SLO file with these keys would. It returns on `pass` and `inconclusive`."""
        __tracebackhide__ = True
        return self._run(model, provider, keys)

    def run(
        self, model: str | os.PathLike[str], samples: Iterable[Mapping[str, Any]], provider: str = "cpu", **keys: Any
    ) -> Iterator[dict[str, Any]]:
        """Runs each sample on the device, and yields its outputs, so that the caller can compute any metric.

        A sample is a dict of arrays by input name, and so are its outputs. All samples have run by the time this
        returns. It leaves one record, and raises what `measure` does.
        """
        __tracebackhide__ = True
        from phonerack.subjects.model.dataset.runs import KeptOutputs  # here, because it needs numpy

        outputs = KeptOutputs()
        self._run(model, provider, keys, (samples, outputs))
        return outputs.each()

    def _run(
        self,
        model: str | os.PathLike[str] | None,
        provider: str,
        keys: dict[str, Any],
        run: tuple[Iterable[Mapping[str, Any]], KeptOutputs] | None = None,
    ) -> Result:
        __tracebackhide__ = True
        calls = len(self._gate.results)
        test_id, origin = self._id + (f"#{calls + 1}" if calls else ""), self._origin()
        with ExitStack() as files:
            try:
                _refuse_keys(keys, _NOT_FOR_CALLS, "is a key of SLO files only", origin)
                keys = with_files(keys, origin.where())
                if run:
                    _refuse_keys(keys, _NOT_FOR_RUN, "cannot be given to run()", origin)
                    keys["dataset"] = files.enter_context(as_dataset(run[0], origin.where()))
                case = self._case(keys if model is None else {"model": model, **keys}, provider, origin)
            except Exception as error:
                named = "" if model is None else str(provider)
                result = self._gate.refuse(test_id, self._case_name, named, as_harness_error(error), origin.folder)
            else:
                kind = ModelKind(run[1].keep) if run else kind_of(case)
                result = self._gate.run(test_id, case, kind, next(iter(case.providers(self.kind)), ""))
        if self._on_result:
            self._on_result(result)
        return raise_unless_sound(result)

    def _case(self, keys: dict[str, Any], provider: str, origin: Origin) -> Case:
        kind = claiming(all_keys(), keys)
        has_provider = "providers" in kind.model_fields or provider != "cpu"
        return checked_case(kind, self._case_name, keys | ({"providers": [provider]} if has_provider else {}), origin)


def _refuse_keys(keys: dict[str, Any], advice: dict[str, str], why: str, origin: Origin) -> None:
    if misplaced := advice.keys() & keys.keys():
        key = min(misplaced)
        raise InputError(f"{origin.where()}: '{key}' {why}. {advice[key]}")


def script_origin() -> Origin:
    return Origin("the call", Path.cwd())


class Rack:
    """The devices of `devices_file`, or of the nearest devices.yaml, and those that it discovers."""

    def __init__(self, devices_file: str | os.PathLike[str] | None = None, *, allow: Sequence[str] = ()) -> None:
        self._lab = Lab(Inventory.open(devices_file))
        self._options = Options(default_runtime(), allowed=allowed_problems(listed(allow), "Rack"))

    def select(self, selector: str = "all") -> list[str]:
        """Returns the names of the devices that `--devices selector` would use."""
        return [target.name for target in self._lab.inventory.select(selector, "Rack.select")]

    @contextmanager
    def open(self, name: str) -> Iterator[OnDevice]:
        """Paths in its calls are relative to the current directory."""
        target, *others = self._lab.inventory.select(name, "Rack.open")
        if others:
            raise InputError(f"Rack.open: '{name}' means {1 + len(others)} devices. Open each name of select().")
        with closing(Gate(self._lab, target, self._options)) as gate:
            gate.require()
            yield OnDevice(gate, f"script[{target.name}]", "script", script_origin)
