"""The two sides of an A/B in one process, where they take turns of a few milliseconds.

The side that loads first is alone until then, so it makes an ordinary launch on the way.
"""

from __future__ import annotations

import contextlib
import math
import operator
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Self

from phonerack.measure.launch import Launch, Plan
from phonerack.measure.launcher import EarlyVerdict, FailedInTurns, NoTurns, TakesTurns
from phonerack.spec.metrics import BYTES_PER_MB, METRICS, PROMPT_RATE
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.launcher import ModelLauncher
from phonerack.subjects.model.launch.plan import first_plan
from phonerack.subjects.model.protocol.metrics import latency_metrics
from phonerack.subjects.model.protocol.request import Phase
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Samples
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.cache import file_sha256
from phonerack.support.json_type import Json

_TURN = Phase(1, 100, 10)
_ALL_TURNS_MS, _MAX_CALLS, _LEAST_CALLS = 400, 2000, 4
_ALONE_ON_HOST_MS = 100
_MAX_UNTIMED = 4
"""A cache that keeps what is used again takes about this many calls to hold the other side."""
_COMPARED_CALLS = 30
_PER_CALL: dict[str, Callable[[Json], list[int]]] = {
    "latency_p50_ms": lambda turn: turn["latencies_ns"],
    "first_token_ms": lambda turn: turn["first_tokens_ns"],
    "tokens_per_s": lambda turn: list(map(operator.sub, turn["latencies_ns"], turn["first_tokens_ns"])),
}
"""For each metric that is a median: the times of a turn's calls that it follows from."""
_SWAPPED_BYTES = 16 * BYTES_PER_MB
_NO_ROOM = "the two do not fit in memory together"


class TurnTakingLauncher(ModelLauncher, TakesTurns):
    def why_no_turns(self, other: Self, is_asked: bool) -> str | None:
        own, others = self.staged.subject, other.staged.subject
        if own.longest_period_ms or others.longest_period_ms:
            return "turns cannot keep the pace of 'period_ms'"
        if own.others or others.others:
            return "the models of 'alongside' would run beside both sides"
        if _libraries(own.workload) != _libraries(others.workload):
            return "their 'custom_ops' differ"
        if (
            self.staged.runner.command() != other.staged.runner.command()
            or own.workload.backend.row is not others.workload.backend.row
        ):
            return "their runtimes differ"
        mine, theirs = ({"provider": one.provider} | asdict(one.settings) for one in (own, others))
        differing = [key for key in mine if mine[key] != theirs[key]]
        if differing and not is_asked:
            return f"they differ in {' and '.join(differing)}, whose effect turns can hide. 'turns: true' asks for them"
        return None

    def launch_with(self, second: Self, plan: Plan) -> Launch:
        runs = replace(self.plan, monitor=plan.energy)
        if self.leased.device.kind == "host":  # more launches tell more there than longer ones do
            runs = replace(runs, timed=replace(runs.timed, budget_ms=min(runs.timed.budget_ms, _ALONE_ON_HOST_MS)))
        least_calls = first_plan(self.effort, self.staged.workload).timed.min_runs
        request = with_turns(self.request(runs), second.request(replace(second.plan, settle_s=0)), least_calls)
        with blaming(self.staged, self.references), self._blaming_turns(second):
            launch, transcript = self.run(request)
        launch, samples = self.completed(launch, transcript), transcript.samples()
        with _laid_on(second):
            for feature in second.features:
                feature.see(transcript.of_second())
        if reason := why_unfair(samples):
            raise NoTurns(reason)
        values = values_in_turns(samples, self.staged.workload, second.staged.workload)
        raw = launch.reading.raw | {"turns": dict(zip(("first", "second"), values, strict=True))}
        clocks = launch.reading.clocks | {"turns": samples.turns["clocks"]}
        return replace(launch, reading=replace(launch.reading, turns=values, raw=raw, clocks=clocks))

    @contextlib.contextmanager
    def _blaming_turns(self, second: Self) -> Iterator[None]:
        """Lets a failure pass that came while the first side was alone."""
        try:
            yield
        except LaunchFailed as failure:
            transcript = failure.transcript
            if transcript.side is None:
                raise
            if (transcript.crash.kind if transcript.crash else failure.kind) in ("low-memory", "heap", "unknown"):
                raise NoTurns(f"{_NO_ROOM}, it seems: {failure.summary}") from None
            if not transcript.crash and failure.kind != "timeout" and transcript.stage in ("load", "first-inference"):
                raise NoTurns(f"one did not load beside the other: {failure.summary}") from None
            side = (self, second)[transcript.side]
            with _laid_on(side), blaming(side.staged, side.references):
                raise


def with_turns(first: Json, second: Json, least_calls: int) -> Json:
    """Returns the request of a launch of `first`, after which `second` is loaded and the two take turns."""
    least_calls = max(least_calls, _LEAST_CALLS, *(_stream_calls(request) for request in (first, second)))
    total = Phase(least_calls, max(least_calls, _MAX_CALLS), _ALL_TURNS_MS)
    return first | {
        "turns": {"second": second, "turn": asdict(_TURN), "total": asdict(total), "max_untimed": _MAX_UNTIMED},
        "side_files": [*first["side_files"], second["model"], second["inputs"], *second["side_files"]],
        # Either side makes each call of its turns at most twice, and the first its own launch as well.
        "deadline_ms": 3 * first["deadline_ms"] + 2 * second["deadline_ms"],
    }


def values_in_turns(samples: Samples, first: Workload, second: Workload) -> tuple[dict[str, float], dict[str, float]]:
    """Returns each side's metrics over its turns."""
    own_turns, others_turns = samples.turns["turns"]
    own, others = _metrics(own_turns, first), _metrics(others_turns, second)
    shared, first_token_ms = own.keys() & others.keys(), others.get("first_token_ms", 0)
    for name in shared & _PER_CALL.keys():
        ratio = _typical_ratio(list(map(_PER_CALL[name], own_turns)), list(map(_PER_CALL[name], others_turns)))
        if name == "tokens_per_s":  # the two may generate different numbers of tokens
            ratio = (second.run_size.steps - 1) / (first.run_size.steps - 1) / ratio
        others[name] = own[name] * ratio
    if PROMPT_RATE in shared:
        others[PROMPT_RATE] *= first_token_ms / others["first_token_ms"]
    return {name: own[name] for name in shared}, {name: others[name] for name in shared}


def _typical_ratio(own: Sequence[Sequence[int]], others: Sequence[Sequence[int]]) -> float:
    """Sets each call against the other side's calls of the same four turns, and returns the median of all the ratios.

    So it does not matter how the machine's speed moved meanwhile, nor that it interrupted some of the calls.
    """
    ratios: list[float] = []
    for start in range(0, len(own), 2):
        before, after = ([*side[start], *side[start + 1]] for side in (own, others))
        step = math.ceil(len(before) / _COMPARED_CALLS)
        ratios += (max(two, 1) / max(one, 1) for one in before[::step] for two in after[::step])
    return math.exp(statistics.median(map(math.log, ratios)))


def _metrics(turns: Sequence[Json], workload: Workload) -> dict[str, float]:
    latencies_ns = [max(time_ns, 1) for turn in turns for time_ns in turn["latencies_ns"]]
    first_tokens_ns = [time_ns for turn in turns for time_ns in turn.get("first_tokens_ns", ())]
    samples = Samples(latencies_ns, 0, 0, first_tokens_ns=first_tokens_ns)
    values = latency_metrics(samples) | workload.metrics(samples)
    return {name: value for name, value in values.items() if METRICS[name].takes_turns}


def _stream_calls(request: Json) -> int:
    """A state that grows must get as long in turns as it does alone."""
    return max(request["state"]["restart_after"], request["timed"]["min_runs"]) if request.get("state") else 0


def why_unfair(samples: Samples) -> str | None:
    if samples.turns.get("never_slept"):
        return "the threads of the resting side never went to sleep"
    alone = max((reading.get("swap_bytes", 0) for reading in samples.memory), default=0)
    has_swapped = samples.turns["memory"].get("swap_bytes", 0) - alone > _SWAPPED_BYTES
    return f"{_NO_ROOM}, so the device swapped" if has_swapped else None


def _libraries(workload: Workload) -> list[str]:
    return list(map(file_sha256, workload.custom_ops.libraries))


@contextlib.contextmanager
def _laid_on(side: ModelLauncher) -> Iterator[None]:
    try:
        yield
    except EarlyVerdict as end:
        raise FailedInTurns(side, end) from None
