"""The launches of the two sides of an A/B, in which they take turns where they can. `tune` uses this too."""

from __future__ import annotations

from collections.abc import Sequence

from phonerack.measure.launcher import FailedInTurns, NoTurns, TakesTurns
from phonerack.measure.series import Series
from phonerack.spec.metrics import Metric
from phonerack.verdict.alternation import Sample


class TwoSides:
    def __init__(self, old: Series, new: Series, metrics: Sequence[Metric], turns: bool | None) -> None:
        """`metrics` are those that will be judged, and `turns` is the value of the key of that name."""
        self.old, self.new, self._metrics = old, new, metrics
        self.why_apart: str | None = None
        """Why they do not take turns, or no longer do, unless nobody would expect them to."""
        self._takes_turns = False
        if isinstance(new.launcher, TakesTurns) and turns is not False and any(one.takes_turns for one in metrics):
            self.why_apart = new.launcher.why_no_turns(old.launcher, is_asked=bool(turns))
            self._takes_turns = self.why_apart is None

    def sample(self, side: Series, wants_turns: bool) -> Sample:
        """Makes the next launch of one side. Raises EarlyVerdict if that fails alone, or else FailedInTurns."""
        other = self.new if side is self.old else self.old
        side.second = other.launcher if wants_turns and self._takes_turns else None
        was_asked = side.second is not None
        try:
            alone = side.sample(side.counted, self._metrics)
        except NoTurns as reason:
            self._stop(str(reason))
            return self.sample(side, wants_turns=False)
        except FailedInTurns as failure:
            self._stop(f"one of them failed in its turns: {str(failure.end).splitlines()[0]}")
            raise
        finally:
            side.second = None
        reading = side.last_counted.reading
        if was_asked and not reading.turns:
            self._stop("the device throttled while they took turns")
        elif was_asked and (cap := side.leased.watch.notes.best_clocks.cap_in(reading.clocks.get("turns", {}))):
            self._stop(f"{cap} while they took turns, which slows both alike")
        return Sample(alone, *(reading.turns if reading.turns and self._takes_turns else ()))

    def _stop(self, reason: str) -> None:
        self._takes_turns, self.why_apart = False, reason
