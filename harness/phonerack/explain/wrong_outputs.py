"""Says whose fault a wrong output is, and in which layer it begins."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from phonerack.explain.layers import Truth, first_wrong_layer
from phonerack.measure.outputs import OutputCheck
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.protocol.values import read_values
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.json_type import Json

_NO_TRUTH = (
    "to find the first wrong layer, give a right model as 'baseline', or its intermediate tensors in 'expected'."
)
_USELESS = (
    "look in the model for weights that are NaN, an overflow or a division by 0, and check the scale of its inputs."
    " If the output is meant to be so, set 'check_outputs: false'."
)


def why_wrong(check: OutputCheck, older: Iterable[tuple[str, Workload]], details: Json) -> Iterator[str]:
    """Yields lines for the message, and adds `first_wrong_layer` to `details`.

    `older` has earlier versions of the model, by name. One that gives the right outputs can show the layer.
    """
    if check.useless == check.problems.keys():
        yield _USELESS
        return
    if check.is_given and (instability := check.instability(*check.reference())):
        yield instability
        return
    yield _blame(check)
    if not check.setup.workload.has_searchable_layers:
        return
    truth = _truth(check, older)
    if truth is None:
        yield _NO_TRUTH
        return
    check.references.progress("looking for the first wrong layer")
    wrong = {name: check.wrong.get(name) for name in check.problems if name not in check.useless}
    line, record = first_wrong_layer(check.setup, truth, wrong, check.expected(), check.precision())
    if record:
        details["first_wrong_layer"] = record
    if line:
        yield line


def _blame(check: OutputCheck) -> str:
    """Tells a provider's fault from a difference between this machine's CPU and the device's."""
    setup, session, expected = check.setup, check.setup.session, check.expected()
    provider, own_cpu = session.provider, f"{setup.device.name}'s own CPU"
    plain = check.wrong
    if provider != "cpu" or session.session_config:
        plain = setup.untimed(Session(), captures=1).outputs()
    if not check.differences(plain, expected):
        return f"{own_cpu} gives the right outputs, so the fault is {provider}'s, or its settings'."
    if check.differences(check.wrong, plain):
        return f"{own_cpu} is off too, and {provider} differs from that as well."
    if check.is_given and check.differences(check.reference()[0], expected):
        right = f"the outputs of {check.source}" if check.other_model else check.source
        return f"this machine's CPU is off too, so the model itself does not give {right}."
    agrees = "" if provider == "cpu" else f" agrees with {provider}, and"
    return (
        f"{own_cpu}{agrees} differs from this machine's: that is platform drift, between two CPUs or two"
        " runtimes. If your app can bear it, widen 'tolerance'."
    )


def _truth(check: OutputCheck, older: Iterable[tuple[str, Workload]]) -> Truth | None:
    workload = check.setup.workload
    if other := check.other_model:
        return Truth.computed(check.source, check.references, other) if other.has_searchable_layers else None
    if not check.expected_file:
        return Truth.computed(check.source, check.references, workload)
    candidates = [("this machine's CPU", workload)]
    candidates += [(name, replace(workload, model=old.model)) for name, old in older if old.has_searchable_layers]
    for name, candidate in candidates:
        with contextlib.suppress(LaunchFailed):  # an older model may take other inputs
            if not check.differences(check.references.outputs(candidate)[0], check.expected()):
                return Truth.computed(name, check.references, candidate)
    sets = read_values(check.expected_file)
    given = {name: value for values in sets for name, value in values.items()}
    return Truth("'expected'", given, lambda _: given) if len(given) > 1 else None
