"""A second model in the same process, which takes turns with the first. A change in the machine then slows both."""

from __future__ import annotations

import contextlib
import threading
import time
from pathlib import Path

from .model import Model
from .outputs import send_last, send_outputs, wants_outputs
from .protocol import Channel, Json
from .system import clocks, present_memory
from .timing import run_phase

_THREADS = Path("/proc/self/task")
_MAX_WAIT_S, _POLL_S, _BLIND_WAIT_S = 2.0, 0.001, 0.05


class _NeverSlept(Exception):
    """A thread went on running, and so would slow the other side."""


class Turns:
    """The first model has made its own launch by now, and the second is loaded here."""

    def __init__(self, channel: Channel, first: Model) -> None:
        self._channel, self._plan, self._side = channel, first.request["turns"], 1
        channel.send("side", index=1)
        channel.send("stage", stage="load")
        second = Model(self._plan["second"])
        second.prepare()
        second.load()
        channel.send("stage", stage="first-inference")
        second.run_first()
        channel.send("stage", stage="timing")
        run_phase(second.workload.run, **second.request["warmup"])
        self._models = first, second
        self._turns: tuple[list[Json], list[Json]] = [], []
        self._calls, self._timed_ns, self._untimed = 0, 0, 1

    def take(self) -> Json:
        """Returns the result's field `turns`."""
        second, total = self._models[1], self._plan["total"]
        for model in self._models:
            model.workload.rewind()
        result: Json = {"turns": self._turns, "second": second.result}
        try:
            while self._calls < total["min_runs"] or (
                self._calls < total["max_runs"] and self._timed_ns < total["budget_ms"] * 1_000_000
            ):
                self._round(0, 1)
                self._round(1, 0)
        except _NeverSlept:
            result["never_slept"] = True
        result.update(clocks=clocks(), memory=present_memory())
        self._channel.send("side", index=1)
        send_last(self._channel, "last-timed-second", second)
        if wants_outputs(second.request):
            self._channel.send("stage", stage="outputs")
            send_outputs(self._channel, "outputs-second", second)
        self._channel.send("side", index=0)
        return result

    def _round(self, leader: int, follower: int) -> None:
        """Both make as many calls, so that a state which grows is as long on either side."""
        calls = self._turn(leader, **self._plan["turn"])
        self._turn(follower, calls, calls, 0)
        self._calls += calls
        self._untimed = min(calls, self._plan["max_untimed"])

    def _turn(self, side: int, min_runs: int, max_runs: int, budget_ms: int) -> int:
        workload = self._models[side].workload
        if side != self._side:
            _wait_until_other_threads_sleep(self._models[self._side].request)
            self._channel.send("side", index=side)
            self._side = side
            run_phase(workload.run, self._untimed, self._untimed, 0)  # the other side has emptied the caches
        workload.resume_facts()
        latencies_ns = list(run_phase(workload.run, min_runs, max_runs, budget_ms))
        self._turns[side].append({"latencies_ns": latencies_ns, **workload.facts(len(latencies_ns))})
        self._timed_ns += sum(latencies_ns)
        return len(latencies_ns)


def _wait_until_other_threads_sleep(resting: Json) -> None:
    """A runtime's threads spin for a while after a call. Telling them not to would change what is timed."""
    if not _THREADS.is_dir():
        time.sleep(0 if resting["threads"] == 1 and resting["provider"] == "cpu" else _BLIND_WAIT_S)
        return
    own, give_up_at = str(threading.get_native_id()), time.monotonic() + _MAX_WAIT_S
    while any(_is_running(thread) for thread in _THREADS.iterdir() if thread.name != own):
        if time.monotonic() > give_up_at:
            raise _NeverSlept
        time.sleep(_POLL_S)


def _is_running(thread: Path) -> bool:
    with contextlib.suppress(OSError):  # it has ended
        return (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return False
