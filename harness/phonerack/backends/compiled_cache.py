"""What a runtime keeps of a model's compilation, and what shows that a later load used it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CacheKind:
    title: str
    file_pattern: str
    """The runtime has written its cache only if a file that is not empty matches this."""
    is_mapped: bool = False
    """A process that uses it has that file in its memory."""
    log_text: str = ""
    """What the runtime logs when it uses it."""


class NoCache(Exception):
    """Says why there is no cached load to measure."""
