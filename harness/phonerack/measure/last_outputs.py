"""Checks that a model's outputs are still finite at the end of a launch. A state can blow up after a good start."""

from __future__ import annotations

from phonerack.measure.failures import Ended
from phonerack.measure.outputs import OutputCheck
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.protocol.values import by_step, decode
from phonerack.verdict.evidence import Finding

_PHASES = {"last-timed": "its timed calls", "last-monitor": "its long run of calls"}


def require_finite(check: OutputCheck, transcript: Transcript) -> None:
    """Raises Ended for a NaN or an infinity that the checked outputs do not have too."""
    sent = [blob for blob in _PHASES if blob in transcript.blobs]  # a runner leaves out what the host already has
    if not sent or check.last is None or check.problems:
        return
    from phonerack.subjects.model.tolerance.content import newly_non_finite  # here, because it needs numpy

    workload, steps = check.setup.workload, by_step(check.last).values()
    fix = "Give real 'inputs' if the seeded ones cause that." if workload.is_seeded else "Check the model and 'inputs'."
    for blob in sent:
        (last,) = decode(transcript.blobs[blob])
        for name in workload.outputs:
            if kind := newly_non_finite(last[name], [outputs[name] for outputs in steps]):
                message = (
                    f"{check.setup.device.name}: output '{name}' of {workload.model.name} has {kind} at the end of"
                    f" {_PHASES[blob]}, which it did not have at the start. Its state blows up. {fix}"
                )
                raise Ended(Finding("fail", "output", message))
