"""A run of a dataset's samples. It has a file of its own, so that tests without a dataset need not import numpy."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Chunk:
    path: Path
    """A values file with one set of inputs for each sample."""
    start: int
    count: int
