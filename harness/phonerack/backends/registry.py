"""Finds the backend of a model. A backend's code is loaded only when one of its models is used."""

from __future__ import annotations

import functools
import importlib

from phonerack.backends.base import Backend
from phonerack.model.source import Model
from phonerack.spec.backends import BackendRow, row_for_format


@functools.cache
def backend_for(row: BackendRow) -> Backend:
    """Each backend's folder has a module `backend`, which names its class as `IMPLEMENTATION`."""
    backend: Backend = importlib.import_module(f"phonerack.backends.{row.name}.backend").IMPLEMENTATION(row)
    return backend


def backend_of(model: Model) -> Backend:
    return backend_for(row_for_format(model.facts.format))
