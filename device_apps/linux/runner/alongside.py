"""Other models, which run on threads of their own while the main one is timed."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .model import Model
from .outputs import send_last, send_outputs, wants_outputs
from .pace import MAX_RECORDED_CALLS, Calls, Pace
from .protocol import Channel, Failure, Json

if TYPE_CHECKING:
    from concurrent.futures import Future


class _Other:
    """All that it does is done on its one thread, because some providers belong to the thread that made them."""

    def __init__(self, index: int, request: Json) -> None:
        from concurrent.futures import ThreadPoolExecutor  # here, because most launches need not pay for it

        self.index, self.thread = index, ThreadPoolExecutor(1)
        self.finish(self.thread.submit(self._load, request))

    def _load(self, request: Json) -> None:
        self.model = Model(request)
        self.model.prepare()
        self.model.load()
        self.model.run_first()

    def run_until(self, stop: threading.Event, is_timed: bool) -> None:
        workload, period_ns = self.model.workload, self.model.request.get("period_ns", 0)
        workload.rewind()
        pace = Pace(period_ns)
        calls = Calls(pace)
        while True:
            calls.make(workload.run, is_timed and len(calls.latencies_ns) < MAX_RECORDED_CALLS)
            pace.wait(stop.wait)
            if stop.is_set():
                break
        if is_timed:
            self.model.result["latencies_ns"] = calls.latencies_ns
            if period_ns:
                self.model.result["lags_ns"] = calls.lags_ns

    def send(self, channel: Channel) -> None:
        self.model.result["was_reset"] = self.model.workload.was_reset
        if wants_outputs(self.model.request):
            send_outputs(channel, f"outputs-{self.index}", self.model)

    def finish(self, task: Future[Any]) -> None:
        try:
            task.result()
        except MemoryError:
            raise
        except Exception as error:
            raise Failure("alongside", f"{self.index}: {error}") from None


class Others:
    def __init__(self, requests: list[Json]) -> None:
        """Loads them one after another."""
        self._others = [_Other(index, request) for index, request in enumerate(requests)]

    @contextlib.contextmanager
    def running(self, is_timed: bool = False) -> Iterator[None]:
        """Each makes at least one call, and goes on at its own pace for as long as this is entered."""
        stop = threading.Event()
        tasks = {other: other.thread.submit(other.run_until, stop, is_timed) for other in self._others}
        try:
            yield
        finally:
            stop.set()
        for other, task in tasks.items():
            other.finish(task)

    def send_last(self, channel: Channel, blob: str) -> None:
        for other in self._others:
            other.finish(other.thread.submit(send_last, channel, f"{blob}-{other.index}", other.model))

    def results(self, channel: Channel) -> list[Json]:
        """Sends their outputs, and returns what was measured of each."""
        for other in self._others:
            other.finish(other.thread.submit(other.send, channel))
        return [other.model.result for other in self._others]
