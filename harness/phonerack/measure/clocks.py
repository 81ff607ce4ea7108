"""Finds throttling in the limits of a phone's clocks, which a phone lowers well before its thermal status rises."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from phonerack.devices.state import State
from phonerack.support.json_type import Json

CAPPED_BELOW = 0.85
_WARM_SKIN_C = 35.0  # no phone that we know of caps its clocks for its skin's heat below this
_HOT_DIE_C = 60.0  # a die can be far over this under a cool skin


@dataclass(frozen=True)
class Cap:
    core: str
    limit_khz: int
    full_khz: int

    def __str__(self) -> str:
        return f"its {self.core} was capped at {self.limit_khz // 1000} of {self.full_khz // 1000} MHz"

    @property
    def share(self) -> float:
        return self.limit_khz / self.full_khz


def deepest(caps: Iterable[Cap]) -> Cap | None:
    """Returns None unless one of them is deep enough to count as a cap."""
    real = (cap for cap in caps if cap.limit_khz < CAPPED_BELOW * cap.full_khz)
    return min(real, key=lambda cap: cap.share, default=None)


def cap_against_top(readings: Iterable[Json]) -> Cap | None:
    """Measures against the highest clock that each core's hardware has. A reading has the clocks of every core."""
    clocks = (pair for reading in readings for pair in reading.items())
    return deepest(Cap(core, clock["limit_khz"], clock.get("max_khz", 0)) for core, clock in clocks)


@dataclass
class BestClocks:
    """The highest limit that each core of one phone has shown in this run."""

    limits_khz: dict[str, int] = field(default_factory=dict)
    was_seen_cool: bool = False

    def learn(self, readings: Iterable[Json], state: State) -> None:
        for reading in readings:
            for core, clock in reading.items():
                self.limits_khz[core] = max(self.limits_khz.get(core, 0), clock["limit_khz"])
        self.was_seen_cool |= not _is_warm(state)

    def cap_in(self, *readings: Json) -> Cap | None:
        """Some phones never allow a core its highest clock, so that is the measure only until a phone is seen cool."""
        clocks = (pair for reading in readings for pair in reading.items())
        return deepest(Cap(core, clock["limit_khz"], self._full_khz(core, clock)) for core, clock in clocks)

    def _full_khz(self, core: str, clock: Json) -> int:
        return max(self.limits_khz.get(core, 0), 0 if self.was_seen_cool else int(clock.get("max_khz", 0)))


def _is_warm(state: State) -> bool:
    skin_c = state.thermal.skin_c or state.thermal.battery_c or state.battery.temperature_c or 0
    return skin_c >= _WARM_SKIN_C or (state.thermal.cpu_c or 0) >= _HOT_DIE_C
