"""One launch, from the request to the last message."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import os
import stat
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

from .alongside import Others
from .cache import close_cache, open_cache
from .model import Model
from .outputs import send_last, send_outputs, wants_outputs
from .protocol import PROTOCOL, Channel, Failure, Json, read_request
from .system import clocks, present_memory, process_facts
from .timing import run_monitor, time_calls
from .turns import Turns


def start_watchdog(channel: Channel, deadline_ms: int) -> None:
    message = f"the launch passed its deadline of {deadline_ms} ms"
    threading.Timer(deadline_ms / 1000, channel.fail, ["timeout", message]).start()
    # A load holds the interpreter's lock, which the timer needs and this does not.
    faulthandler.dump_traceback_later(deadline_ms / 1000 + 1, exit=True)


def start_watching_host() -> None:
    """Ends this process when the host closes stdin.

    On Windows, a library that looks at stdin as it loads, as numpy's does, waits for any pending read of it. So this
    is called after the imports, and it moves the pipe out of the way of libraries that the runtime loads later.
    """
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    threading.Thread(target=exit_at_end_of, args=[pipe], daemon=True).start()


def exit_at_end_of(pipe: int) -> None:
    while os.read(pipe, 4096):
        pass
    os._exit(1)


def measure(channel: Channel, request: Json) -> Json:
    for path in request["model"], request["inputs"], *request["side_files"], *request.get("samples", ()):
        try:
            Path(path).open("rb").close()
        except OSError as error:
            raise Failure("unreadable", error) from None
    model = Model(request)
    backend, result = model.backend, model.result
    with contextlib.suppress(ImportError):  # the runtime needs it too, and will say that it is missing
        importlib.import_module("numpy")  # first, so that its memory does not count as the model's
    clocks_at_start = clocks()
    memory = [present_memory()]  # the kernel keeps no peak of swapped memory, so that is read between the phases
    # Where only the peak is shown, it is the same as the present RSS until the runtime is loaded.
    result["rss_before_runtime_bytes"] = memory[0].get("rss_bytes") or process_facts().get("peak_rss_bytes")
    start = time.perf_counter_ns()
    described = backend.start()
    library_ns = time.perf_counter_ns() - start
    channel.send("runtime", name=backend.name, **described, providers=backend.providers())
    if request["provider"] not in backend.providers():  # ONNX Runtime itself would only warn
        raise Failure("provider", f"this build of the runtime has only [{', '.join(backend.providers())}]")
    if request.get("cache"):
        open_cache(request)
    result["runtime_start_ns"] = library_ns + model.prepare()
    start_watching_host()  # only now are numpy and the runtime's native modules all imported
    gc.disable()

    channel.send("stage", stage="load")
    model.load()
    workload = model.workload
    memory.append(present_memory())

    try:
        channel.send("stage", stage="first-inference")
        model.run_first()
        others, period_ns = Others(request.get("alongside", [])), request.get("period_ns", 0)
        memory.append(present_memory())
        clocks_before = clocks()
        channel.send("stage", stage="timing")
        with others.running():
            result["warmup_runs"] = len(time_calls(workload.run, period_ns, request["warmup"])["latencies_ns"])
        memory.append(present_memory())
        workload.rewind()
        with others.running(is_timed=True):
            timed = time_calls(workload.run, period_ns, request["timed"], request.get("steady"))
        result["clocks"] = {"start": clocks_at_start, "before": clocks_before, "after": clocks()}
        result.update(process_facts(), memory=[*memory, present_memory()])
        result.update(timed, latencies_ns=list(timed["latencies_ns"]))
        result.update(backend.facts(), **workload.facts(len(result["latencies_ns"])))
        send_last(channel, "last-timed", model)
        others.send_last(channel, "last-timed")
        if request.get("monitor"):
            workload.rewind()
            result["monitor"] = run_monitor(workload.run, period_ns, others.running(), request["monitor"])
            result["clocks"]["end"] = clocks()
            send_last(channel, "last-monitor", model)
            others.send_last(channel, "last-monitor")
        result["was_reset"] = workload.was_reset
        if request.get("turns"):
            result["turns"] = Turns(channel, model).take()
        if request.get("profile"):
            for name, path in (backend.end_profile() | workload.end_profile()).items():
                if path.exists():
                    channel.blob(name, path.read_bytes())
                    path.unlink()
    except (Failure, MemoryError):
        raise
    except Exception as error:
        raise Failure("run", error) from None

    if wants_outputs(request):
        channel.send("stage", stage="outputs")
        send_outputs(channel, "outputs", model)
    if request.get("alongside"):
        result["alongside"] = others.results(channel)
    if request.get("cache"):
        result["cache"] = close_cache(request)
    return result


def main() -> NoReturn:
    # numpy's own threads have nothing to do here, and would spin while the model loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    channel = Channel()
    faulthandler.enable()
    channel.send("hello", protocol=PROTOCOL, pid=os.getpid())
    try:
        request = read_request(sys.stdin.buffer.readline())
        if stat.S_ISREG(os.fstat(0).st_mode):  # somebody repeats a launch by hand, so there is no host to end with
            os.dup2(os.pipe()[0], 0)
        start_watchdog(channel, request["deadline_ms"])
        channel.end(measure(channel, request))
    except Failure as failure:
        channel.fail(failure.kind, str(failure))
    except MemoryError:
        channel.fail("heap", "Python ran out of memory")
    except Exception:
        channel.fail("exception", traceback.format_exc())
