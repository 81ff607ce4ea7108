"""The timed loop, and the monitored load that energy is measured over."""

from __future__ import annotations

import threading
import time
from array import array
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from .memory import Memory
from .pace import Pace, run_paced
from .protocol import Json
from .steady import is_steady
from .system import battery_sample, energy_counters


def run_phase(infer: Callable[[], Any], min_runs: int, max_runs: int, budget_ms: int) -> array[int]:
    """The timed loop. Its array is allocated up front."""
    latencies_ns = array("q", bytes(8 * max(min_runs, max_runs)))
    clock = time.perf_counter_ns
    end = clock()
    stop_at = end + budget_ms * 1_000_000
    for done in range(len(latencies_ns)):
        if done >= min_runs and end >= stop_at:
            return latencies_ns[:done]
        start = clock()
        outputs = infer()
        end = clock()
        del outputs
        latencies_ns[done] = end - start
    return latencies_ns


def run_until_steady(infer: Callable[[], Any], steady: Json, min_runs: int, max_runs: int, budget_ms: int) -> Json:
    """The timed loop in stretches, with a look at the times after each."""
    stop_at_ns = time.perf_counter_ns() + budget_ms * 1_000_000
    latencies_ns = run_phase(infer, min_runs, max_runs, min(steady["every_ms"], budget_ms))
    while not (was_steady := is_steady(latencies_ns, steady["percentiles"], steady["within_percent"])):
        left_ms = (stop_at_ns - time.perf_counter_ns()) // 1_000_000
        if left_ms <= 0 or len(latencies_ns) >= max_runs:
            break
        latencies_ns += run_phase(infer, 1, max_runs - len(latencies_ns), min(steady["every_ms"], left_ms))
    return {"latencies_ns": list(latencies_ns), "was_steady": was_steady}


def time_calls(infer: Callable[[], Any], period_ns: int, phase: Json, steady: Json | None = None) -> Json:
    """Runs one phase, at a pace if there is a period, and returns its fields of the result."""
    if period_ns:
        return run_paced(infer, period_ns, **phase)
    if steady:
        return run_until_steady(infer, steady, **phase)
    return {"latencies_ns": run_phase(infer, **phase)}


def run_monitor(infer: Callable[[], Any], period_ns: int, alongside: AbstractContextManager[None], plan: Json) -> Json:
    """An idle window and then one of load, while another thread samples the battery.

    `alongside` is entered for as long as the load lasts.
    """
    origin_ns, done = time.perf_counter_ns(), threading.Event()
    samples: list[Json] = []
    marks: list[Json] = []
    progress = (0, 0, 0)  # runs, when the last ended, and their time: replaced whole, so that they belong together

    def now_ns() -> int:
        return time.perf_counter_ns() - origin_ns

    def sample_until_done() -> None:
        while not done.is_set():
            battery, (runs, end_ns, busy_ns) = battery_sample(), progress
            samples.append({**battery, "t_ns": now_ns(), "runs": runs, "last_run_end_ns": end_ns, "busy_ns": busy_ns})
            done.wait(plan["sample_ms"] / 1000)

    def mark() -> None:
        if plan["counters"]:
            marks.append({"t_ns": now_ns(), "counters": energy_counters()})

    sampler = threading.Thread(target=sample_until_done, daemon=True)
    sampler.start()
    for share in 1 / 3, 2 / 3:  # the first third is left for the device to calm down in
        time.sleep(share * plan["idle_ms"] / 1000)
        mark()
    memory = Memory(plan.get("memory_steps", 0), plan["load_ms"] * 1_000_000)
    memory.begin()
    with alongside:
        start_ns = end_ns = now_ns()
        pace, overruns, dropped = Pace(period_ns), 0, 0
        while not progress[0] or end_ns - start_ns < plan["load_ms"] * 1_000_000:
            began_ns = now_ns()
            infer()
            end_ns = now_ns()
            progress = (progress[0] + 1, end_ns, progress[2] + end_ns - began_ns)
            if missed := pace.ended(origin_ns + end_ns):
                overruns, dropped = overruns + 1, dropped + missed
            if memory.passed(end_ns - start_ns, progress[0]):
                pace.catch_up()
            if period_ns:  # the load ends with a whole period, or its last call would count for too much
                pace.wait()
                end_ns = now_ns()
        memory.end(end_ns - start_ns, progress[0])
    mark()
    done.set()
    sampler.join()
    return {
        "load_start_ns": start_ns,
        "load_end_ns": end_ns,
        "runs": progress[0],
        "overruns": overruns,
        "dropped": dropped,
        "samples": samples,
        "marks": marks,
        "memory": memory.readings,
    }
