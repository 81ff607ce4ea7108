"""Says whose fault a wrong output is, and in which layer it begins."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from phonerack.subjects.model.outputs.judge import OutputJudge
from phonerack.subjects.model.outputs.layers import Truth, first_wrong_layer, has_searchable_layers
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


def why_wrong(judge: OutputJudge, older: Iterable[tuple[str, Workload]], details: Json) -> Iterator[str]:
    """Yields lines for the message, and adds `first_wrong_layer` to `details`.

    `older` has earlier versions of the model, by name. One that gives the right outputs can show the layer.
    """
    if judge.useless == judge.problems.keys():
        yield _USELESS
        return
    if judge.is_given and (instability := judge.instability(*judge.reference())):
        yield instability
        return
    yield _blame(judge)
    if not has_searchable_layers(judge.staged.workload):
        return
    truth = _truth(judge, older)
    if truth is None:
        yield _NO_TRUTH
        return
    judge.references.progress("looking for the first wrong layer")
    wrong = {name: judge.wrong.get(name) for name in judge.problems if name not in judge.useless}
    line, record = first_wrong_layer(judge.staged, truth, wrong, judge.expected(), judge.precision())
    if record:
        details["first_wrong_layer"] = record
    if line:
        yield line


def _blame(judge: OutputJudge) -> str:
    """Tells a provider's fault from a difference between this machine's CPU and the device's."""
    staged, session, expected = judge.staged, judge.staged.session, judge.expected()
    provider, own_cpu = session.provider, f"{staged.device.name}'s own CPU"
    plain = judge.wrong
    if provider != "cpu" or session.session_config:
        plain = staged.untimed(Session(), captures=1).outputs()
    if not judge.differences(plain, expected):
        return f"{own_cpu} gives the right outputs, so the fault is {provider}'s, or its settings'."
    if judge.differences(judge.wrong, plain):
        return f"{own_cpu} is off too, and {provider} differs from that as well."
    if judge.is_given and judge.differences(judge.reference()[0], expected):
        right = f"the outputs of {judge.source}" if judge.other_model else judge.source
        return f"this machine's CPU is off too, so the model itself does not give {right}."
    agrees = "" if provider == "cpu" else f" agrees with {provider}, and"
    return (
        f"{own_cpu}{agrees} differs from this machine's: that is platform drift, between two CPUs or two"
        " runtimes. If your app can bear it, widen 'tolerance'."
    )


def _truth(judge: OutputJudge, older: Iterable[tuple[str, Workload]]) -> Truth | None:
    workload = judge.staged.workload
    if other := judge.other_model:
        return Truth.computed(judge.source, judge.references, other) if has_searchable_layers(other) else None
    if not judge.expected_file:
        return Truth.computed(judge.source, judge.references, workload)
    candidates = [("this machine's CPU", workload)]
    candidates += [(name, replace(workload, model=old.model)) for name, old in older if has_searchable_layers(old)]
    for name, candidate in candidates:
        with contextlib.suppress(LaunchFailed):  # an older model may take other inputs
            if not judge.differences(judge.references.outputs(candidate)[0], judge.expected()):
                return Truth.computed(name, judge.references, candidate)
    sets = read_values(judge.expected_file)
    given = {name: value for values in sets for name, value in values.items()}
    return Truth("'expected'", given, lambda _: given) if len(given) > 1 else None
