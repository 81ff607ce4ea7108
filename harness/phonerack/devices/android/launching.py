"""One launch of the runner through `am instrument`."""

from __future__ import annotations

import contextlib
import json
import uuid
from collections.abc import Callable

from phonerack.devices.android import atrace, front
from phonerack.devices.android.crash import NOW, why_it_died
from phonerack.devices.android.instrument import parse_instrumentation
from phonerack.devices.base import GRACE_S
from phonerack.devices.remote.lease import Lease
from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.devices.runner import Runner
from phonerack.errors import DeviceFault, DeviceTimeout, HarnessError
from phonerack.subjects.model.protocol.transcript import Crash, LaunchFailed, Transcript
from phonerack.support.json_type import Json

INSTRUMENTATION = "dev.phonerack.app.Runner"


class Launcher:
    def __init__(self, link: Link, lease: Lease, root: str, on_no_start: Callable[[Runner], object]) -> None:
        self._link, self._lease, self._root, self._on_no_start = link, lease, root, on_no_start

    def launch(self, runner: Runner, request: Json) -> Transcript:
        root, name = self._root, self._link.name
        path, trace_path = f"{root}/request-{uuid.uuid4().hex}.json", f"{root}/trace"
        start = _instrument(runner, path)
        trace_property = runner.trace_property if request.get("profile") else None
        if trace_property:
            start = atrace.traced(start, trace_property, runner.address, trace_path)
        script = f"mkdir -p {root} && cat >{path} && chmod 644 {path} && {NOW} && {start}; rm -f {path}"
        transcript = Transcript(name)
        timeout_s = request["deadline_ms"] / 1000 + GRACE_S
        try:
            output = self._lease.guarded(script, "running the model", timeout_s, json.dumps(request).encode())
        except BaseException as error:  # Ctrl-C too: the app outlives the shell that started it
            if self._stop(runner, path) and isinstance(error, DeviceTimeout):
                transcript.crash = Crash("hang", "it stopped answering, though the phone did not")
                return transcript
            raise
        started, _, reported = output.stdout.partition("\n")
        run = parse_instrumentation(reported + output.stderr)
        for _, status in run.statuses:
            if "phonerack" in status:
                transcript.feed(status["phonerack"].partition("\n")[0])
        if transcript.result is None and run.outcome == "crashed":
            said = run.result.get("longMsg") or run.result["shortMsg"]
            transcript.crash = why_it_died(self._link, transcript.pid, runner.address, said.strip(), started)
        elif transcript.result is None:
            self._stop(runner, path)
            if run.outcome == "not_started":
                self._on_no_start(runner)
            what = {"aborted": "Android itself crashed", "not_started": "the runner did not start"}
            raise DeviceFault(
                f"{name}: {what.get(run.outcome, 'the launch gave no result')}. Check that the phone has"
                f" booted and was unlocked once since, then run again. It said:\n{output.text[-600:]}"
            )
        if LaunchFailed(transcript).kind == "front":
            raise front.refusal(self._link, runner.address)
        if trace_property:
            trace = f"grep tracing_mark_write {trace_path}; rm -f {trace_path}"
            texts = self._link.ask("reading its trace", trace, f"logcat -d -v threadtime --pid={transcript.pid}")
            transcript.blobs |= dict(zip(("profile", "log"), map(str.encode, texts), strict=True))
        return transcript

    def command(self, runner: Runner) -> str:
        path = f"{self._root}/request-by-hand.json"
        return self._link.command(f"cat >{path} && chmod 644 {path} && {_instrument(runner, path)}")

    def _stop(self, runner: Runner, request_path: str) -> bool:
        with contextlib.suppress(HarnessError):
            # Not once the lease is lost: the runner is then another run's.
            self._lease.guarded(
                f"am force-stop {runner.address}; rm -f {request_path}", "stopping the runner", PROBE_TIMEOUT_S, b""
            )
            return True
        return False


def _instrument(runner: Runner, request_path: str) -> str:
    command = f"am instrument -w -r -e request {request_path} {runner.address}/{INSTRUMENTATION}"
    return front.helped(command, runner.address)
