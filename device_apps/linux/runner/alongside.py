"""Other models, which run on threads of their own while the main one is timed."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .backends import backend_for
from .outputs import captured, send_last, send_outputs, wants_outputs
from .pace import MAX_RECORDED_CALLS, Calls, Pace
from .protocol import Channel, Failure, Json
from .values import ValuesReader
from .workloads import workload_for

if TYPE_CHECKING:
    from concurrent.futures import Future


class _Other:
    """All that it does is done on its one thread, because some providers belong to the thread that made them."""

    def __init__(self, index: int, request: Json) -> None:
        from concurrent.futures import ThreadPoolExecutor  # here, because most launches need not pay for it

        self.index, self._request, self.thread = index, request, ThreadPoolExecutor(1)
        self.result: Json = {}

    def load(self) -> None:
        backend = self._backend = backend_for(self._request)
        with Path(self._request["inputs"]).open("rb") as file:
            feeds = ValuesReader(file, backend.other_tensor).read_set()
        load = backend.loader(feeds)
        start = time.perf_counter_ns()
        loaded = load()
        self.result["load_ns"] = time.perf_counter_ns() - start
        backend.use(loaded)
        self._workload = workload_for(self._request, backend, feeds)
        self.result["load_ns"] += self._workload.load_ns
        start = time.perf_counter_ns()
        self._workload.run()
        self.result["first_inference_ns"] = time.perf_counter_ns() - start

    def run_until(self, stop: threading.Event, is_timed: bool) -> None:
        self._workload.rewind()
        period_ns = self._request.get("period_ns", 0)
        pace = Pace(period_ns)
        calls = Calls(pace)
        while True:
            calls.make(self._workload.run, is_timed and len(calls.latencies_ns) < MAX_RECORDED_CALLS)
            pace.wait(stop.wait)
            if stop.is_set():
                break
        if is_timed:
            self.result["latencies_ns"] = calls.latencies_ns
            if period_ns:
                self.result["lags_ns"] = calls.lags_ns

    def send_last(self, channel: Channel, blob: str) -> None:
        send_last(channel, f"{blob}-{self.index}", self._request, self._workload)

    def send(self, channel: Channel) -> None:
        self.result["was_reset"] = self._workload.was_reset
        if wants_outputs(self._request):
            writer = captured(self._request, self._backend, self._workload)
            self.result["outputs_sha256"] = send_outputs(channel, f"outputs-{self.index}", self._request, writer)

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
        for other in self._others:
            other.finish(other.thread.submit(other.load))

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
            other.finish(other.thread.submit(other.send_last, channel, blob))

    def results(self, channel: Channel) -> list[Json]:
        """Sends their outputs, and returns what was measured of each."""
        for other in self._others:
            other.finish(other.thread.submit(other.send, channel))
        return [other.result for other in self._others]
