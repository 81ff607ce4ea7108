"""An Android phone, as a device."""

from __future__ import annotations

import contextlib
import json
import re
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager

from harness.cache import file_sha256
from harness.devices.android.adb import Link
from harness.devices.android.apk.runner_apk import MIN_API_LEVEL, runner_apk
from harness.devices.android.crash import diagnose
from harness.devices.android.dumps import parse_battery, parse_free_mb, parse_getprop, parse_thermal
from harness.devices.android.files import ROOT, ensure_files
from harness.devices.android.install import ensure_installed
from harness.devices.android.instrument import parse_instrumentation
from harness.devices.android.java_types import uncarried
from harness.devices.android.performance import performance_mode
from harness.devices.base import GRACE_S, Device, Runner, Staged
from harness.devices.charging import Charger, running_on_battery
from harness.devices.counters import parse_counters
from harness.devices.cpuinfo import parse_cpuinfo
from harness.devices.protocol import Crash, Json, Transcript
from harness.devices.state import Battery, Info, State
from harness.errors import DeviceError, DeviceTimeout, HarnessError, Unavailable
from harness.model.workload import Workload
from harness.progress import Progress
from harness.spec.runtime import Runtime

_INSTRUMENTATION = "dev.phonerack.app.Runner"
_DIVIDER = "--phonerack--"


class Phone(Device):
    def __init__(
        self, find: Callable[[], Link], progress: Progress, charger: Charger | None, battery_cells: int
    ) -> None:
        """`find` gives the link anew, because a phone that was off the bus comes back with another id."""
        self._find, self._link, self._progress, self._charger = find, find(), progress, charger
        self.name, self.serial, self.battery_cells = self._link.name, self._link.phone.serial, battery_cells
        self.info = self._read_info()

    def _read_info(self) -> Info:
        getprop, cpuinfo = self._ask("describing itself", "getprop", "cat /proc/cpuinfo")
        props, cpu = parse_getprop(getprop), parse_cpuinfo(cpuinfo)
        api_level = props.get("ro.build.version.sdk", "")
        return Info(
            model=props.get("ro.product.model") or None,
            manufacturer=props.get("ro.product.manufacturer") or None,
            soc=props.get("ro.soc.model") or props.get("ro.board.platform") or cpu.hardware,
            os_build=props.get("ro.build.fingerprint") or None,
            api_level=int(api_level) if api_level.isdecimal() else None,
            abis=tuple(filter(None, props.get("ro.product.cpu.abilist", "").split(","))) or None,
            cpu_features=cpu.features or None,
            cores=cpu.cores or None,
        )

    def state(self) -> State:
        commands = (
            "dumpsys battery",
            "dumpsys thermalservice",
            "settings get global low_power",
            "df -k /data/local/tmp",
        )
        battery, thermal, saver, space = self._ask("reporting its state", *commands)
        is_saving = {"0": False, "null": False, "1": True}.get(saver.strip())
        return State(parse_battery(battery), parse_thermal(thermal), is_saving, parse_free_mb(space))

    def may_have_energy_counters(self) -> bool:
        dump = self._ask("looking for power rails", "dumpsys android.hardware.power.stats.IPowerStats/default")[0]
        return bool(parse_counters(dump))

    def on_battery(self) -> AbstractContextManager[str | None]:
        return running_on_battery(self._battery_now, self._charger, self._progress)

    def _battery_now(self) -> Battery:
        self._link = self._find()
        return self.state().battery

    def performance_mode(self, is_fixed: bool) -> AbstractContextManager[None]:
        return performance_mode(lambda: self._link, is_fixed)

    def runner(self, runtime: Runtime, workload: Workload) -> Runner:
        if value := uncarried(workload):
            raise Unavailable(
                f"{self.name}: {value}, which ONNX Runtime's Java API cannot carry, so no app could either."
                " Change the type in the model, or test it on host."
            )
        if (self.info.api_level or MIN_API_LEVEL) < MIN_API_LEVEL:
            raise DeviceError(
                f"{self.name} has API level {self.info.api_level}, and the runner needs {MIN_API_LEVEL} (Android 7)."
                " Use a newer phone."
            )
        apk = runner_apk(runtime, self._progress)
        abi = next((abi for abi in self.info.abis or () if abi in apk.library_bytes), None)
        if abi is None:
            raise DeviceError(
                f"{self.name} runs {', '.join(self.info.abis or ['an unknown ABI'])}, but the runtime has libraries"
                f" only for {', '.join(apk.library_bytes)}. Use an AAR that was built for this phone."
            )
        was_installed = ensure_installed(self._link, apk, self._progress)
        return Runner(apk.package, apk.library_bytes[abi], was_installed)

    def stage(self, workload: Workload) -> Staged:
        model = workload.model
        folder = f"{ROOT}/files/{model.sha256}"
        main, inputs = (
            f"{folder}/{model.sha256[:16]}.{model.facts.format}",
            f"{ROOT}/files/{file_sha256(workload.inputs)}",
        )
        sides = {f"{folder}/{name}": path for name, path in model.side_files.items()}
        pushed_bytes = ensure_files(self._link, {main: model.path, inputs: workload.inputs, **sides}, self._progress)
        return Staged(main, tuple(sides), inputs, pushed_bytes)

    def launch(self, runner: Runner, request: Json) -> Transcript:
        path = f"{ROOT}/request-{uuid.uuid4().hex}.json"
        script = (
            f"mkdir -p {ROOT} && cat >{path} && chmod 644 {path} &&"
            f" am instrument -w -r -e request {path} {runner.address}/{_INSTRUMENTATION}; rm -f {path}"
        )
        transcript = Transcript(self.name)
        timeout_s = request["deadline_ms"] / 1000 + GRACE_S
        try:
            output = self._link.shell(script, "running the model", timeout_s, json.dumps(request).encode())
        except BaseException as error:  # Ctrl-C too: the app outlives the shell that started it
            if self._stop(runner, path) and isinstance(error, DeviceTimeout):
                transcript.crash = Crash("hang", "it stopped answering, though the phone did not")
                return transcript
            raise
        run = parse_instrumentation(output.stdout + output.stderr)
        for _, status in run.statuses:
            if "phonerack" in status:
                transcript.feed(status["phonerack"].partition("\n")[0])
        if transcript.result is None and run.outcome == "crashed":
            said = run.result.get("longMsg") or run.result["shortMsg"]
            transcript.crash = self._why_it_died(transcript.pid, runner.address, said.strip())
        elif transcript.result is None:
            self._stop(runner, path)
            what = {"aborted": "Android itself crashed", "not_started": "the runner did not start"}
            raise DeviceError(
                f"{self.name}: {what.get(run.outcome, 'the launch gave no result')}. Check that the phone has"
                f" booted and was unlocked once since, then run again. It said:\n{output.text[-600:]}"
            )
        return transcript

    def log(self, transcript: Transcript) -> str:
        if transcript.pid is None:
            return ""
        log = self._ask("reading its log", f"logcat -d -v threadtime --pid={transcript.pid}")[0]
        return "\n".join(log.splitlines()[-40:])

    def _stop(self, runner: Runner, request_path: str) -> bool:
        with contextlib.suppress(HarnessError):
            self._link.shell(f"am force-stop {runner.address}; rm -f {request_path}", "stopping the runner", 5)
            return True
        return False

    def _why_it_died(self, pid: int | None, package: str, said: str) -> Crash:
        for wait_s in 0, 1:  # the system files its record a moment after `am` returns
            time.sleep(wait_s)
            dumps = self._ask(
                "reading its crash log",
                "logcat -b crash -d -v threadtime",
                f"dumpsys activity exit-info {package}",
                "logcat -d -v threadtime -t 2000",
            )
            crash = diagnose(pid, package, said, *dumps)
            if crash.kind != "unknown":
                break
        return crash

    def _ask(self, doing: str, *commands: str) -> list[str]:
        """Each command's output, in one round trip."""
        output = self._link.shell(f"; echo; echo {_DIVIDER}; ".join(commands), doing).stdout
        parts = re.split(rf"^{_DIVIDER}\r?\n", output, flags=re.MULTILINE)
        return (parts + [""] * len(commands))[: len(commands)]
