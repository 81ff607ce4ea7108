"""Chooses the workload that a test's keys ask for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from phonerack.subjects.model.backends.models import find_model, with_signature
from phonerack.subjects.model.keys.test import ModelCase
from phonerack.subjects.model.workloads.base import StoredWork, Workload
from phonerack.subjects.model.workloads.generate.generation import Generation
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.subjects.model.workloads.stream import Stream
from phonerack.support.progress import Progress, silent

_CHOSEN_BY_KEY: tuple[type[Workload], ...] = (Generation, Stream)


def _kind_for(given_keys: Collection[str]) -> type[Workload]:
    return next((kind for kind in _CHOSEN_BY_KEY if kind.key in given_keys), SingleInference)


def prepare(case: ModelCase, progress: Progress = silent) -> Workload:
    model = find_model(case.keys.model or "", case.origin.where("model"), case.path, progress)
    model = with_signature(model, case.keys.signature, case.origin.where("signature"))
    workload = _kind_for([key for key, value in case.keys if value]).prepare(case, model)
    return replace(workload, period_ms=case.keys.period_ms)


def restore(stored: StoredWork) -> Workload:
    return replace(_kind_for(stored.identity).restore(stored), period_ms=stored.identity.get("period_ms"))
