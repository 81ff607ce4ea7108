"""The runner APK on a phone, which is started by `am instrument` or by a detached job."""

from __future__ import annotations

import contextlib
import json
import uuid

from phonerack.devices.android import front
from phonerack.devices.android.install import ROOT, is_intact
from phonerack.devices.android.instrument import NOW, parse_instrumentation, why_it_died
from phonerack.devices.android.phone import Phone
from phonerack.devices.android.rails import RailRecorder
from phonerack.devices.base import GRACE_S, Marker
from phonerack.devices.remote.link import PROBE_TIMEOUT_S
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout, HarnessError, Unavailable
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.apk.build import MIN_API_LEVEL
from phonerack.subjects.model.apk.libraries import RELINK, aligned_below, large_page_warning, total_bytes
from phonerack.subjects.model.apk.runner_apk import runner_apk
from phonerack.subjects.model.backends.base import RunsOnPhones
from phonerack.subjects.model.custom_ops.in_apk import operator_libraries, require_in_apk
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.runners.runner import Runner
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.json_type import Json
from phonerack.support.process import Crash

INSTRUMENTATION = "dev.phonerack.app.Runner"
_LOG_LINES = 40
_BUFFER_KB = 8192


class PhoneRunner(Runner):
    def __init__(self, phone: Phone, runtime: Runtime, workload: Workload) -> None:
        """Builds and installs it if need be. Raises Unavailable if it could not carry the workload's values."""
        backend = RunsOnPhones.of(workload.backend)
        if problem := backend.uncarried(workload.model.facts, workload.inputs, workload.returned_outputs):
            raise Unavailable(f"{phone.name}: {problem}")
        if (phone.info.api_level or MIN_API_LEVEL) < MIN_API_LEVEL:
            raise DeviceError(
                f"{phone.name} has API level {phone.info.api_level}, and the runner needs {MIN_API_LEVEL} (Android 7)."
                " Use a newer phone."
            )
        operators = operator_libraries(workload.custom_ops, backend, runtime, phone.info.abis or (), phone.progress)
        apk = runner_apk(backend, runtime, phone.progress)
        self.refusal = apk.refusal
        if apk.package not in (marker.package for marker in phone.jobs.uncollected.values()):
            self.require_launchable()  # an older runner may still hand over the results of its job
        require_in_apk(operators, apk, workload.custom_ops.where)
        abi = next((abi for abi in phone.info.abis or () if abi in apk.libraries), None)
        if abi is None:
            raise DeviceError(
                f"{phone.name} runs {', '.join(phone.info.abis or ['an unknown ABI'])}, but the runtime has libraries"
                f" only for {', '.join(apk.libraries)}. Use an AAR that was built for this phone."
            )
        libraries, page_bytes = apk.libraries[abi], phone.info.page_bytes or 0
        if too_small := aligned_below(libraries, page_bytes):
            raise DeviceError(
                f"{phone.name} has {page_bytes // 1024} KB pages, and the runtime's {too_small}, so it was not"
                f" installed. {RELINK}"
            )
        self._phone, self.address, self.was_installed = phone, apk.package, phone.install(apk)
        self.runtime_size_bytes, self.warning = total_bytes(libraries), large_page_warning(abi, libraries)
        self.libraries = frozenset(library.name for library in libraries)
        self.operator_libraries = tuple(dict.fromkeys(library.name for library in operators))
        self._apk, self._trace_property = apk, backend.trace_property
        self._has_died_at_start = False
        if self._trace_property:
            phone.link.shell(_stop_any_trace(self._trace_property), "undoing an earlier run's settings")

    def launch(self, request: Json) -> Transcript:
        self.require_launchable()
        monitor = request.get("monitor") or {}
        if monitor.get("counters"):
            with RailRecorder(self._phone.lease, request["deadline_ms"], monitor["sample_ms"]) as rails:
                transcript = self._instrumented(request)
                if reported := (transcript.result or {}).get("monitor"):
                    reported |= rails.readings_during(reported)
        else:
            transcript = self._instrumented(request)
        self._has_died_at_start |= _died_at_start(transcript)
        return self._labelled(transcript)

    def command(self) -> str:
        path = f"{ROOT}/request-by-hand.json"
        return self._phone.link.command(f"cat >{path} && chmod 644 {path} && {self._start(path)}")

    def log(self, transcript: Transcript) -> str:
        return "\n".join(self._phone.log_of(transcript.pid).splitlines()[-_LOG_LINES:])

    def install(self) -> None:
        self._phone.install(self._apk)

    def remove_if_damaged(self) -> list[str]:
        damaged = ["the runner"] if self._discard_if_damaged() else []
        return [*damaged, "a file that the detached job used"] if self._phone.jobs.take_doubt() else damaged

    def collect(self, marker: Marker, index: int) -> Transcript | None:
        phone, transcript = self._phone, Transcript(self._phone.name)
        for line in phone.jobs.lines_of(marker, index):
            transcript.feed(line)
        if transcript.result is None:
            if transcript.pid is None or phone.jobs.clock()[1] != marker.boot:
                return None
            transcript.crash = why_it_died(phone.link, transcript.pid, marker.package, "its process ended")
            if transcript.crash.kind in ("stopped", "unknown"):  # the phone was in somebody's hands
                return None
        return self._labelled(transcript)

    def _instrumented(self, request: Json) -> Transcript:
        name = self._phone.name
        path, trace_path = f"{ROOT}/request-{uuid.uuid4().hex}.json", f"{ROOT}/trace"
        start = self._start(path)
        trace_property = self._trace_property if request.get("profile") else None
        if trace_property:
            start = _traced(start, trace_property, self.address, trace_path)
        script = f"mkdir -p {ROOT} && cat >{path} && chmod 644 {path} && {NOW} && {start}; rm -f {path}"
        transcript = Transcript(name)
        timeout_s = request["deadline_ms"] / 1000 + GRACE_S
        try:
            output = self._phone.lease.guarded(script, "running the model", timeout_s, json.dumps(request).encode())
        except BaseException as error:  # Ctrl-C too: the app outlives the shell that started it
            if self._stop(path) and isinstance(error, DeviceTimeout):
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
            transcript.crash = why_it_died(self._phone.link, transcript.pid, self.address, said.strip(), started)
        elif transcript.result is None:
            self._stop(path)
            if run.outcome == "not_started":
                self._discard_if_damaged()
            what = {"aborted": "Android itself crashed", "not_started": "the runner did not start"}
            raise DeviceFault(
                f"{name}: {what.get(run.outcome, 'the launch gave no result')}. Check that the phone has"
                f" booted and was unlocked once since, then run again. It said:\n{output.text[-600:]}"
            )
        if LaunchFailed(transcript).kind == "front":
            raise front.refusal(self._phone.link, self.address)
        if trace_property:
            trace = f"grep tracing_mark_write {trace_path}; rm -f {trace_path}"
            texts = self._phone.link.ask("reading its trace", trace, f"logcat -d -v threadtime --pid={transcript.pid}")
            transcript.blobs |= dict(zip(("profile", "log"), map(str.encode, texts), strict=True))
        return transcript

    def _start(self, request_path: str) -> str:
        command = f"am instrument -w -r -e request {request_path} {self.address}/{INSTRUMENTATION}"
        return front.helped(command, self.address)

    def _stop(self, request_path: str) -> bool:
        with contextlib.suppress(HarnessError):
            # Not once the lease is lost: the runner is then another run's.
            script = f"am force-stop {self.address}; rm -f {request_path}"
            self._phone.lease.guarded(script, "stopping the runner", PROBE_TIMEOUT_S, b"")
            return True
        return False

    def _discard_if_damaged(self) -> bool:
        # No checksum covers the code that Android compiles from an APK, so a runner that will not start is renewed too.
        is_stale, self._has_died_at_start = self._has_died_at_start and not self.was_installed, False
        if not is_stale and is_intact(self._phone.link, self.address):
            return False
        self._phone.discard(self.address)
        return True

    def _labelled(self, transcript: Transcript) -> Transcript:
        """The runtime in some AARs reports another version than that of their release."""
        if self._apk.release and "version" in transcript.runtime:
            transcript.runtime |= {"version": self._apk.release, "reported_version": transcript.runtime["version"]}
        return transcript


def _died_at_start(transcript: Transcript) -> bool:
    if transcript.stage != "start":
        return False
    if transcript.crash:
        return transcript.crash.kind in ("native", "java", "unknown")
    return LaunchFailed(transcript).kind in ("exception", "runtime")


def _stop_any_trace(switch: str) -> str:
    """The trace's events slow every operator, so a run that was killed must not leave them on for the next."""
    return f'[ "$(getprop {switch})" != 1 ] || {{ setprop {switch} 0; atrace --async_stop >/dev/null; }}'


def _traced(script: str, switch: str, package: str, target: str) -> str:
    """An app cannot read its own trace events, so the shell records them. The property `switch` turns them on."""
    start = f"setprop {switch} 1; atrace --async_start -b {_BUFFER_KB} -a {package} >/dev/null 2>&1"
    return f"{{ {start}; {script}; setprop {switch} 0; atrace --async_stop >{target} 2>&1; }}"
