"""Launches a series until its limits are judged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from phonerack.measure.launch import Launch
from phonerack.measure.series import Series
from phonerack.spec.metrics import Sampling
from phonerack.spec.policy import Effort, Limit
from phonerack.support.progress import Interim
from phonerack.verdict.limits import LOOKS, Ballot, JudgedLimit, on_one_value, vote
from phonerack.verdict.numbers import beside, number_text

USUAL_LAUNCHES = 3  # when no limit needs a vote


def most_launches(effort: Effort, limits: Sequence[Limit]) -> int:
    """Returns the most launches that the limits and a history's night can need."""
    has_vote = any(limit.metric.sampling is Sampling.PER_LAUNCH for limit in limits)
    return effort.launches or (LOOKS[-1] if has_vote else USUAL_LAUNCHES)


class _BrokenWhenSustained(JudgedLimit):
    def __str__(self) -> str:
        limit, value = self.limit, beside(self.judgement.value, self.limit.value)
        bound = "minimum" if limit.is_minimum else "limit"
        return f"{limit.metric} is {value} in the sustained launch, {bound} {limit.value:.15g}"


class Voting:
    """Judges each limit as soon as it is decided. Those on metrics that are unavailable are left out."""

    def __init__(
        self, series: Series[Any], limits: Sequence[Limit], keep: Callable[[JudgedLimit], None], at_least: int
    ) -> None:
        """Makes the first launch, which shows which metrics there are. A history's night needs `at_least` launches."""
        self._series, self._keep = series, keep
        first = series.values(0)
        exact = [limit for limit in limits if limit.metric.is_exact]
        voted = [limit for limit in limits if limit.metric.name in first and limit not in exact]
        self._last = [limit for limit in limits if limit not in exact + voted]
        self._keep_all(on_one_value(exact, series.metrics()))
        self._ballot = Ballot(voted, series.effort.launches)
        usual = 1 if voted or self._is_hopeless(limits) else USUAL_LAUNCHES
        self._least = max(series.effort.launches or usual, at_least)
        self._is_finished = False
        self._awaiting_sustained: list[JudgedLimit] = []
        """Limits that the vote did not fail, and that the sustained launch still can."""
        self._count_next()

    @property
    def can_share_launches(self) -> bool:
        """A detached job's launches are made already, and a comparison may need the sustained run that follows them."""
        return not (self._series.effort.is_detached or self._series.effort.sustain_s)

    def offer(self, launch: Launch) -> None:
        """Lets a launch of the same subject vote, though it was made for an A/B."""
        if self._needs_more and self._series.adopt(launch):
            self._count_next()

    def finish(self) -> None:
        """Makes the launches that are still needed. A second call does nothing."""
        if self._is_finished:
            return
        while self._needs_more:
            self._count_next()
        self._series.sustain()
        self._is_finished = True
        self._keep_all(map(self._with_sustained_run, self._awaiting_sustained))
        self._keep_all(on_one_value(self._last, self._series.metrics()))

    @property
    def _needs_more(self) -> bool:
        return bool(self._ballot.undecided) or len(self._ballot.seen) < self._least

    def _is_hopeless(self, limits: Sequence[Limit]) -> bool:
        """Whether the first launch has already shown that the test cannot pass."""
        due = {limit.metric.name for limit in limits if limit.metric.needs != "sustain_s"}
        return bool(self._series.launcher.faults() or due & self._series.unavailable().keys())

    def _count_next(self) -> None:
        for judged in map(self._with_uncertainty, self._ballot.add(self._series.values(len(self._ballot.seen)))):
            if self._series.needs_sustained_run(judged.limit.metric) and judged.judgement.verdict != "fail":
                self._awaiting_sustained.append(judged)
            else:
                self._keep(judged)
        for limit in self._ballot.undecided[:1]:
            value = number_text(self._series.metrics()[limit.metric.name])
            self._series.leased.progress(Interim(f"{limit.metric} {value}, limit {limit.value:g}"))

    def _with_uncertainty(self, voted: JudgedLimit) -> JudgedLimit:
        """Launches can agree on a value that their sensor cannot tell from the limit."""
        uncertainty = self._series.energy.uncertainties().get(voted.limit.metric.name)
        if uncertainty is None:
            return voted
        is_open = abs(voted.judgement.value - voted.limit.value) <= uncertainty
        judgement = replace(voted.judgement, verdict="inconclusive") if is_open else voted.judgement
        return JudgedLimit(voted.limit, judgement, uncertainty)

    def _with_sustained_run(self, voted: JudgedLimit) -> JudgedLimit:
        limit, value = voted.limit, self._series.sustained[voted.limit.metric.name]
        if (alone := vote([value], limit.value, limit.is_minimum)).verdict == "fail":
            return _BrokenWhenSustained(limit, alone)
        return JudgedLimit(limit, replace(voted.judgement, value=max(voted.judgement.value, value)))

    def _keep_all(self, judged: Iterable[JudgedLimit]) -> None:
        for one in judged:
            self._keep(one)
