"""Launches a measurement until its limits are judged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from phonerack.measure.launch import Launch
from phonerack.measure.measurement import Measurement
from phonerack.spec.effort import Effort
from phonerack.spec.metrics import METRICS, Sampling
from phonerack.spec.policy import Limit
from phonerack.verdict.evidence import CouldNotCheck
from phonerack.verdict.limits import LOOKS, JudgedLimit, vote
from phonerack.verdict.numbers import beside
from phonerack.verdict.votes import Ballot

USUAL_LAUNCHES = 3  # when no limit needs a vote


def most_launches(effort: Effort, limits: Sequence[Limit]) -> int:
    """Returns the most launches that the limits and a history's night can need."""
    has_vote = any(METRICS[limit.metric].sampling is Sampling.PER_LAUNCH for limit in limits)
    return effort.launches or (LOOKS[-1] if has_vote else USUAL_LAUNCHES)


class _BrokenWhenSustained(JudgedLimit):
    def __str__(self) -> str:
        limit, value = self.limit, beside(self.judgement.value, self.limit.value)
        bound = "minimum" if limit.is_minimum else "limit"
        return f"{limit.metric} is {value} in the sustained launch, {bound} {limit.value:.15g}"


class Voting:
    """Judges each limit as soon as it is decided. Those on metrics that are unavailable are left out."""

    def __init__(
        self, main: Measurement, limits: Sequence[Limit], keep: Callable[[JudgedLimit], None], at_least: int
    ) -> None:
        """Makes the first launch, which shows which metrics there are. A history's night needs `at_least` launches."""
        self._main, self._keep = main, keep
        first = main.series.values(0)
        exact = [limit for limit in limits if METRICS[limit.metric].sampling is Sampling.EXACT]
        voted = [limit for limit in limits if limit.metric in first and limit not in exact]
        self._last = [limit for limit in limits if limit not in exact + voted]
        self._keep_all(on_one_value(main, exact))
        self._ballot = Ballot(voted, main.effort.launches)
        usual = 1 if voted or _is_hopeless(main, limits) else USUAL_LAUNCHES
        self._least = max(main.effort.launches or usual, at_least)
        self._is_finished = False
        self._undecided_lateness: list[JudgedLimit] = []
        """Limits that the vote did not fail, and that the sustained launch still can."""
        self._count_next()

    @property
    def can_share_launches(self) -> bool:
        """A detached job's launches are made already, and a comparison may need the sustained run that follows them."""
        return not (self._main.effort.is_detached or self._main.effort.sustain_s)

    def offer(self, launch: Launch) -> None:
        """Lets a launch of the same subject vote, though it was made for an A/B."""
        if self._needs_more and self._main.series.adopt(launch):
            self._count_next()

    def finish(self) -> None:
        """Makes the launches that are still needed. A second call does nothing."""
        if self._is_finished:
            return
        while self._needs_more:
            self._count_next()
        self._main.series.sustain()
        self._is_finished = True
        self._keep_all(map(self._with_sustained_run, self._undecided_lateness))
        self._keep_all(on_one_value(self._main, self._last))

    @property
    def _needs_more(self) -> bool:
        return bool(self._ballot.undecided) or len(self._ballot.seen) < self._least

    def _count_next(self) -> None:
        for judged in self._ballot.add(self._main.series.values(len(self._ballot.seen))):
            if self._main.series.needs_sustained_run(judged.limit.metric) and judged.judgement.verdict != "fail":
                self._undecided_lateness.append(judged)
            else:
                self._keep(judged)

    def _with_sustained_run(self, voted: JudgedLimit) -> JudgedLimit:
        limit, value = voted.limit, self._main.series.sustained[voted.limit.metric]
        if (alone := vote([value], limit.value, limit.is_minimum)).verdict == "fail":
            return _BrokenWhenSustained(limit, alone)
        return JudgedLimit(limit, replace(voted.judgement, value=max(voted.judgement.value, value)))

    def _keep_all(self, judged: Iterable[JudgedLimit]) -> None:
        for one in judged:
            self._keep(one)


def on_one_value(main: Measurement, limits: Sequence[Limit]) -> Iterator[JudgedLimit]:
    metrics = main.metrics()
    for limit in limits:
        if limit.metric in metrics:
            yield JudgedLimit(limit, vote([metrics[limit.metric]], limit.value, limit.is_minimum))


def _is_hopeless(main: Measurement, limits: Sequence[Limit]) -> bool:
    """Whether the first launch has already shown that the test cannot pass."""
    lacking = {name for name in main.unavailable() if METRICS[name].needs != "sustain_s"}
    return bool(main.outputs and main.outputs.problems) or any(limit.metric in lacking for limit in limits)


def unmeasured(main: Measurement, limit: Limit) -> CouldNotCheck:
    reason, device = main.unavailable()[limit.metric], main.setup.device.name
    return CouldNotCheck("unavailable", f"{limit.metric} has a limit, but is unavailable on {device}: {reason}")
