"""What does a provider's work when its accelerator does not."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class StandIn:
    hardware: str
    """The word that a result's record has for it, such as `simulator`."""
    warning: str
