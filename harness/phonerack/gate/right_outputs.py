"""Reads what a test says its outputs should be: `expected`, or the model that is its `reference`."""

from __future__ import annotations

from dataclasses import replace

from phonerack.errors import InputError
from phonerack.gate.options import DeviceTest
from phonerack.measure.outputs import Right
from phonerack.measure.reference import References
from phonerack.subjects.model.backends.models import find_model
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.progress import Progress


def reference_of(test: DeviceTest, workload: Workload, progress: Progress) -> Workload | None:
    """Returns the same work for the `reference` model, if the test names one. Raises InputError."""
    case = test.case
    if case.keys.reference is None:
        return None
    where = case.origin.where("reference")
    model = find_model(case.keys.reference, where, case.path, progress)
    return replace(workload.counterpart(model, case, where), custom_ops=workload.custom_ops)


def right_outputs(
    test: DeviceTest, workload: Workload, reference: Workload | None, references: References, scored: set[str] | None
) -> Right:
    """`scored` are the outputs that the dataset judges, if it has been read. The reference is for the other ones."""
    case = test.case
    if not test.policy.checks_outputs:
        return Right()
    if case.keys.expected:
        return Right(file=workload.read_expected(case.path(case.keys.expected), case.origin.where("expected")))
    if case.keys.dataset and scored is None:  # a pool's second phone does not run it
        scored = set(workload.outputs)
    if reference is None or (scored or set()) >= set(workload.outputs):
        return Right(scored=frozenset(scored or ()))
    try:
        references.outputs(reference.for_reference())
    except LaunchFailed as failure:
        raise InputError(
            f"{case.origin.where('reference')}: this machine cannot run {reference.model.name}: {failure.summary}\n"
            "Name a model that it can run, or give 'inputs' and 'expected'."
        ) from None
    return Right(model=reference, scored=frozenset(scored or ()))
