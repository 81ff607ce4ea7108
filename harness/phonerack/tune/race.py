"""The race between settings. It touches no device, so a simulation can drive it."""

from __future__ import annotations

import random
import statistics
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, DEFAULT_THRESHOLD_POINTS, Metric
from phonerack.spec.policy import Threshold
from phonerack.verdict.alternation import Alternation, Sample
from phonerack.verdict.regression import GLARING_PERCENT, RegressionJudgement, worsening

FIRST_LAUNCHES, FINALISTS, FINALIST_LAUNCHES = 3, 4, 8
MAX_PAIRS = 24
_STAYS_WITHIN = 1 / 3  # of the threshold: a change for less than this is not worth making
_CLEAR_SHARE = 0.8  # with eight launches each, this is where the 95 % interval leaves zero

S = TypeVar("S", bound=Hashable)


class Dropped(Exception):
    """Takes a setting out of the race."""

    def __init__(self, setting: Hashable) -> None:
        self.setting = setting


class Launches(ABC, Generic[S]):
    """Launches the settings of a race. Either method may raise Dropped."""

    @abstractmethod
    def value(self, setting: S) -> float:
        """Makes one launch, and returns the goal's metric."""

    def alternation(self, new: S, old: S, metric: str) -> Alternation:
        """Returns the launches of an A/B. These take no turns."""
        return Alternation(lambda _: Sample({metric: self.value(new)}), lambda _: Sample({metric: self.value(old)}))


@dataclass(frozen=True)
class Goal:
    """The metric to make best."""

    metric: Metric

    @property
    def threshold(self) -> Threshold:
        """The smallest gap that is more than a tie."""
        gap = DEFAULT_THRESHOLD_POINTS if self.metric.difference_unit else DEFAULT_THRESHOLD_PERCENT
        return Threshold(self.metric, 0 if self.metric.is_exact else gap)

    def cost(self, value: float) -> float:
        """Returns a key by which to sort values, with the best first."""
        return -value if self.metric.higher_is_better else value

    def worsening(self, change: float) -> float:
        """Returns how much worse a change in the metric is, in the threshold's unit."""
        return worsening(change, self.metric.higher_is_better, bool(self.metric.difference_unit))

    def is_behind(self, values: Sequence[float], best: Sequence[float]) -> bool:
        """Whether a setting's launches are worse than those of the best, by more than a tie and more than noise."""
        own, leading = (self.metric.amount(statistics.median(side)) for side in (values, best))
        if self.metric.difference_unit:
            gap = self.worsening(own - leading)
        else:
            gap = self.worsening(100 * ((own - leading) / max(leading, 1e-12)))
            if gap > GLARING_PERCENT:
                return True
        losses = sum(self.cost(one) > self.cost(other) for one in values for other in best)
        return gap >= self.threshold.percent and losses >= _CLEAR_SHARE * len(values) * len(best)


@dataclass(frozen=True)
class Standings(Generic[S]):
    """The outcome of a race."""

    values: Mapping[S, Sequence[float]]
    """The race's launches of each setting that was not dropped. The leader comes first."""
    best: S | None
    ties: Sequence[S] = ()
    challenger: S | None = None
    """The winner of the race, if it met the file's own setting in an A/B."""
    confirmation: RegressionJudgement | None = None
    """How the file's own setting differed from the challenger there. `fail` means that it was worse."""

    def value(self, setting: S) -> float:
        return statistics.median(self.values[setting])

    def wins_or_ties(self, setting: S) -> bool:
        return setting == self.best or setting in self.ties


class Race(Generic[S]):
    """Launches every setting a few times, and the finalists some more."""

    def __init__(self, settings: Sequence[S], launches: Launches[S], goal: Goal, chance: random.Random) -> None:
        self._launches, self._goal, self._chance = launches, goal, chance
        self._values: dict[S, list[float]] = {setting: [] for setting in settings}
        self._dropped: set[Hashable] = set()
        self._judged: dict[tuple[S, S], RegressionJudgement] = {}

    def run(self) -> S | None:
        """Returns the winner. Each round is in a new order, so that a phone's drift favours no setting."""
        for launches in range(1, FIRST_LAUNCHES + 1):
            self._round([one for one, values in self._values.items() if len(values) < launches])
        finalists = self._ranked()[:FINALISTS]
        while waiting := [one for one in finalists if len(self._values[one]) < FINALIST_LAUNCHES]:
            self._round(waiting)
            finalists = [one for one in finalists if one in self._values]
            finalists += [one for one in self._ranked() if one not in finalists][: FINALISTS - len(finalists)]
        return min(finalists, key=self._cost, default=None)

    def confirmed(self, own: S | None) -> Standings[S]:
        """Runs the race, and then an A/B of its winner and `own`, because a winner's own numbers flatter it.

        `own` stays the best if the A/B finds it as good. It may be a setting that is not in the race, and so cannot
        be chosen.
        """
        while (winner := self.run()) is not None:
            try:
                if own is None or own == winner or own in self._dropped or self._goal.metric.is_exact:
                    may_stay = own is not None and own in self._values and not self._is_beaten(own, winner)
                    return self._standings(own if own is not None and may_stay else winner)
                return self._after_ab(own, winner, self._ab(own, winner))
            except Dropped as dropped:
                self._drop(dropped)
        return Standings({}, None)

    def _ab(self, new: S, old: S) -> RegressionJudgement:
        if (new, old) not in self._judged:
            sides = self._launches.alternation(new, old, self._goal.metric.name)
            _, self._judged[new, old] = next(sides.judge([self._goal.threshold], MAX_PAIRS))
        return self._judged[new, old]

    def _after_ab(self, own: S, winner: S, judged: RegressionJudgement) -> Standings[S]:
        """Ranks the file's own setting and the winner by their A/B alone."""
        goal, may_stay = self._goal, own in self._values
        own_gap, threshold = goal.worsening(judged.change_percent), goal.threshold.percent
        best = own if may_stay and own_gap < _STAYS_WITHIN * threshold else winner
        has_winner_lost = -own_gap >= threshold and max(map(goal.worsening, judged.interval_percent or (0,))) < 0
        standings = self._standings(best, judged_already=(own, winner))
        ties = list(standings.ties)
        if may_stay and judged.verdict != "fail" and not has_winner_lost:
            ties.insert(0, winner if best == own else own)
        return replace(standings, ties=ties, challenger=winner, confirmation=judged)

    def _standings(self, best: S, judged_already: Sequence[S] = ()) -> Standings[S]:
        order = sorted(self._ranked(), key=lambda one: one != best)
        others = [one for one in order[1:] if one not in judged_already]
        ties = [one for one in others if not self._is_beaten(one, best)]
        return Standings({one: self._values[one] for one in order}, best, ties)

    def _is_beaten(self, setting: S, best: S) -> bool:
        """Where a finalist seems to be behind, but some of its launches were not, fresh pairs decide."""
        values, leading, cost = self._values[setting], self._values[best], self._goal.cost
        if not self._goal.is_behind(values, leading):
            return False
        is_plain = len(values) < FINALIST_LAUNCHES or min(map(cost, values)) > max(map(cost, leading))
        return is_plain or self._ab(setting, best).verdict == "fail"

    def _round(self, settings: Sequence[S]) -> None:
        for setting in self._chance.sample(settings, len(settings)):
            try:
                self._values[setting].append(self._launches.value(setting))
            except Dropped as dropped:
                self._drop(dropped)

    def _drop(self, dropped: Dropped) -> None:
        self._values = {setting: values for setting, values in self._values.items() if setting != dropped.setting}
        self._dropped.add(dropped.setting)

    def _ranked(self) -> list[S]:
        return sorted(self._values, key=self._cost)

    def _cost(self, setting: S) -> float:
        return self._goal.cost(statistics.median(self._values[setting]))


def best_everywhere(devices: Sequence[Standings[S]], goal: Goal) -> S | None:
    """Of the settings that finished on every device, returns the one whose worst device is best.

    One that wins or ties on every device comes first, so that noise on the slowest device cannot decide against it.
    """

    def costs(setting: S) -> tuple[float, int]:
        # A device's best may have been chosen by the A/B, which counts for more than its place in the race.
        worst = max(
            min(goal.cost(one.value(other)) for other in (one.values if setting == one.best else [setting]))
            for one in devices
        )
        return worst, sum(setting != one.best for one in devices)

    finished = [setting for setting in devices[0].values if all(setting in one.values for one in devices)]
    unbeaten = [setting for setting in finished if all(one.wins_or_ties(setting) for one in devices)]
    return min(unbeaten or finished, key=costs, default=None)
