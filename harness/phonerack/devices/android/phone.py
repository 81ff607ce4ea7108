"""An Android phone, as a device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from phonerack.devices.android import atrace, rails
from phonerack.devices.android.apk.libraries import RELINK, aligned_below, large_page_warning, total_bytes
from phonerack.devices.android.apk.runner_apk import MIN_API_LEVEL, runner_apk
from phonerack.devices.android.custom_ops import operator_libraries, require_in_apk
from phonerack.devices.android.dumps import CLOCKS, parse_battery, parse_clocks, parse_getprop, parse_thermal
from phonerack.devices.android.install import (
    discard,
    each_runner,
    ensure_installed,
    is_intact,
    spare_runners,
    uninstall_all,
)
from phonerack.devices.android.jobs import PhoneJobs
from phonerack.devices.android.launching import Launcher
from phonerack.devices.charging import Charger, running_on_battery
from phonerack.devices.remote.device import Remote
from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.devices.remote.storage import Spare, files_of, parse_free_mb
from phonerack.devices.runner import Runner
from phonerack.devices.state import Info, State, parse_cpuinfo
from phonerack.errors import DeviceError, HarnessError, Unavailable
from phonerack.spec.devices import DevicesFile
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress

ROOT = "/data/local/tmp/phonerack"


def _died_at_start(transcript: Transcript) -> bool:
    if transcript.stage != "start":
        return False
    if transcript.crash:
        return transcript.crash.kind in ("native", "java", "unknown")
    return LaunchFailed(transcript).kind in ("exception", "runtime")


class Phone(Remote):
    kind = "android"

    def __init__(
        self, link: Link, file: DevicesFile, token: str, progress: Progress, charger: Charger | None, battery_cells: int
    ) -> None:
        super().__init__(link, ROOT, file, token, progress)
        self._charger, self.battery_cells = charger, battery_cells
        self._runners_in_use: set[str] = set()
        self._died_at_start: set[Runner] = set()
        self.info = self._read_info()
        self._launcher = Launcher(link, self._lease, ROOT, self._discard_if_damaged)
        self._rails = rails.RailRecorder(self._lease)
        self.jobs: PhoneJobs = PhoneJobs(link, self._lease, ROOT, self.info.api_level or 0, charger, progress)

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        with super().leased(), performance_mode(self._link, ROOT, self._file.readiness.fixed_performance):
            yield

    def clean(self) -> None:
        if titles := ", ".join(marker.title for marker in self.jobs.uncollected.values()):
            raise DeviceError(
                f"{self.name} was not cleaned, because it has the results of a detached job: {titles}. Run that test"
                f" again to collect them, or give them up: adb shell rm -r {self.jobs.folder}"
            )
        self._link.shell(f"{put_back(ROOT)}; {rails.discard_trace()}", "being cleaned")
        uninstall_all(self._link)
        super().clean()

    def remove_damaged(self, runner: Runner, workload: Workload) -> list[str]:
        files = self._storage.remove_damaged(files_of(workload))
        self.jobs.doubt(files=[self._storage.path(file.name) for file in files])
        damaged = [file.words for file in files]
        if self._discard_if_damaged(runner):
            damaged.append("the runner")
        if self.jobs.take_doubt():
            damaged.append("a file that the detached job used")
        return damaged

    def release_files(self) -> None:
        super().release_files()
        self._runners_in_use.clear()

    def _discard_if_damaged(self, runner: Runner) -> bool:
        # No checksum covers the code that Android compiles from an APK, so a runner that will not start is renewed too.
        is_stale = runner in self._died_at_start and not runner.was_installed
        self._died_at_start.discard(runner)
        if not is_stale and is_intact(self._link, ROOT, runner.address):
            return False
        self.jobs.doubt(package=runner.address)
        discard(self._link, ROOT, runner.address, self._packages_with_jobs())
        return True

    def _packages_with_jobs(self) -> set[str]:
        return {marker.package for marker in self.jobs.uncollected.values()}

    def _spares(self) -> list[Spare]:
        return super()._spares() + spare_runners(self._link, ROOT, self._runners_in_use | self._packages_with_jobs())

    def _await_jobs(self) -> None:
        self.jobs.look()
        self._storage.keep(path for marker in self.jobs.uncollected.values() for path in marker.files)

    def _stop_runners(self) -> str:
        return f"{each_runner('am force-stop')}; {rails.discard_trace()}"

    def _read_info(self) -> Info:
        # Phones that are too old for getconf all have 4 KB pages.
        getprop, cpuinfo, page = self._link.ask(
            "describing itself", "getprop", "cat /proc/cpuinfo", "getconf PAGE_SIZE"
        )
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
            page_bytes=int(page) if page.strip().isdecimal() else None,
        )

    def state(self) -> State:
        commands = (
            "dumpsys battery",
            "dumpsys thermalservice",
            "settings get global low_power",
            "df -k /data/local/tmp",
            CLOCKS,
        )
        battery, thermal, saver, space, clocks = self._link.ask("reporting its state", *commands)
        is_saving = {"0": False, "null": False, "1": True}.get(saver.strip())
        return State(
            parse_battery(battery), parse_thermal(thermal), is_saving, parse_free_mb(space), parse_clocks(clocks)
        )

    def power_rails(self) -> list[str]:
        """Returns the names of the rails that Perfetto can read on this phone. Most phones have none."""
        return rails.rail_names(self._link) if (self.info.api_level or 0) >= rails.MIN_API_LEVEL else []

    def may_have_energy_counters(self) -> bool:
        return bool(self.power_rails())

    def on_battery(self) -> AbstractContextManager[str | None]:
        return running_on_battery(lambda: self.state().battery, self._charger, self._progress)

    def runner(self, runtime: Runtime, workload: Workload) -> Runner:
        backend = workload.backend
        if problem := backend.uncarried(workload.model.facts, workload.inputs, workload.returned_outputs):
            raise Unavailable(f"{self.name}: {problem}")
        if (self.info.api_level or MIN_API_LEVEL) < MIN_API_LEVEL:
            raise DeviceError(
                f"{self.name} has API level {self.info.api_level}, and the runner needs {MIN_API_LEVEL} (Android 7)."
                " Use a newer phone."
            )
        operators = operator_libraries(workload, runtime, self.info.abis or (), self._progress)
        apk = runner_apk(backend, runtime, self._progress)
        require_in_apk(operators, apk, workload.custom_ops.where)
        abi = next((abi for abi in self.info.abis or () if abi in apk.libraries), None)
        if abi is None:
            raise DeviceError(
                f"{self.name} runs {', '.join(self.info.abis or ['an unknown ABI'])}, but the runtime has libraries"
                f" only for {', '.join(apk.libraries)}. Use an AAR that was built for this phone."
            )
        libraries, page_bytes = apk.libraries[abi], self.info.page_bytes or 0
        if too_small := aligned_below(libraries, page_bytes):
            raise DeviceError(
                f"{self.name} has {page_bytes // 1024} KB pages, and the runtime's {too_small}, so it was not"
                f" installed. {RELINK}"
            )
        self._runners_in_use.add(apk.package)
        was_installed = ensure_installed(self._link, self._storage, apk, self._packages_with_jobs(), self._progress)
        if backend.trace_property:
            self._link.shell(atrace.stop_any(backend.trace_property), "undoing an earlier run's settings")
        return Runner(
            apk.package,
            total_bytes(libraries),
            was_installed,
            warning=large_page_warning(abi, libraries),
            release=apk.release,
            trace_property=backend.trace_property,
            operator_libraries=tuple(dict.fromkeys(library.name for library in operators)),
        )

    def launch(self, runner: Runner, request: Json) -> Transcript:
        transcript = self._rails.around(partial(self._launcher.launch, runner), request)
        if _died_at_start(transcript):
            self._died_at_start.add(runner)
        return runner.labelled(transcript)

    def launch_command(self, runner: Runner) -> str:
        return self._launcher.command(runner)

    def log(self, transcript: Transcript) -> str:
        if transcript.pid is None:
            return ""
        log = self._link.ask("reading its log", f"logcat -d -v threadtime --pid={transcript.pid}")[0]
        return "\n".join(log.splitlines()[-40:])


_SET = "cmd power set-fixed-performance-mode-enabled"


def put_back(root: str) -> str:
    return f"[ ! -e {root}/fixed-performance ] || {{ {_SET} false; rm -f {root}/fixed-performance; }}"


@contextmanager
def performance_mode(link: Link, root: str, is_fixed: bool) -> Iterator[None]:
    """The marker is written before the change, so that the next run can undo what a killed one did."""
    if not is_fixed:
        link.shell(put_back(root), "undoing an earlier run's settings")
        yield
        return
    try:
        said = link.shell(f"mkdir -p {root} && : >{root}/fixed-performance && {_SET} true", "fixing its performance")
        if said.status or said.text:
            raise DeviceError(
                f"{link.name} has no fixed-performance mode, which needs Android 11 (it said: {said.text[:200]})."
                " Remove 'fixed_performance' from devices.yaml."
            )
        yield
    finally:
        with suppress(HarnessError):  # the marker stays for the next run
            link.shell(put_back(root), "ending fixed-performance mode", PROBE_TIMEOUT_S)
