"""An Android phone, as a device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from phonerack.devices.android import apps, rails
from phonerack.devices.android.dumps import (
    CLOCK_FILES,
    cpufreq_command,
    parse_battery,
    parse_clocks,
    parse_getprop,
    parse_thermal,
)
from phonerack.devices.android.install import (
    ROOT,
    App,
    discard,
    each_runner,
    ensure_installed,
    spare_runners,
    uninstall_all,
)
from phonerack.devices.android.jobs import PhoneJobs
from phonerack.devices.base import StoredFile
from phonerack.devices.charging import Charger, running_on_battery
from phonerack.devices.remote.device import Remote
from phonerack.devices.remote.link import PROBE_TIMEOUT_S, Link
from phonerack.devices.remote.storage import Spare, parse_free_mb
from phonerack.devices.state import Info, State, parse_cpuinfo
from phonerack.errors import DeviceError, HarnessError
from phonerack.spec.devices import DevicesFile
from phonerack.support.progress import Progress

_SET_PERFORMANCE = "cmd power set-fixed-performance-mode-enabled"
_FIXED_MARKER = f"{ROOT}/fixed-performance"
_PUT_BACK = f"[ ! -e {_FIXED_MARKER} ] || {{ {_SET_PERFORMANCE} false; rm -f {_FIXED_MARKER}; }}"


class Phone(Remote):
    kind = "android"

    def __init__(
        self, link: Link, file: DevicesFile, token: str, progress: Progress, charger: Charger | None, battery_cells: int
    ) -> None:
        super().__init__(link, ROOT, file, token, progress)
        self._charger, self.battery_cells = charger, battery_cells
        self._apps_in_use: set[str] = set()
        self.info = self._read_info()
        self.jobs: PhoneJobs = PhoneJobs(link, self.lease, self.info.api_level or 0, charger, progress)

    @contextmanager
    def leased(self) -> Iterator[None]:
        with super().leased(), _performance_mode(self.link, self._file.readiness.fixed_performance):
            yield

    def clean(self) -> None:
        if titles := ", ".join(marker.title for marker in self.jobs.uncollected.values()):
            raise DeviceError(
                f"{self.name} was not cleaned, because it has the results of a detached job: {titles}. Run that test"
                f" again to collect them, or give them up: adb shell rm -r {self.jobs.folder}"
            )
        self.link.shell(f"{_PUT_BACK}; {rails.discard_trace()}; {apps.REMOVE_OURS}", "being cleaned", 300)
        uninstall_all(self.link)
        super().clean()

    def remove_damaged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        damaged = super().remove_damaged(files)
        self.jobs.doubt(files=[self.storage.path(file.name) for file in damaged])
        return damaged

    def install(self, app: App) -> bool:
        """Installs an app of ours, unless the phone has it. Returns whether it had to."""
        self._apps_in_use.add(app.package)
        return ensure_installed(self.link, self.storage, app, self._packages_with_jobs(), self.progress)

    def release_files(self) -> None:
        super().release_files()
        self._apps_in_use.clear()

    def discard(self, package: str) -> None:
        """Sees to it that the next test installs this app again."""
        self.jobs.doubt(package=package)
        discard(self.link, package, self._packages_with_jobs())

    def _packages_with_jobs(self) -> set[str]:
        return {marker.package for marker in self.jobs.uncollected.values()}

    def _spares(self) -> list[Spare]:
        return super()._spares() + spare_runners(self.link, self._apps_in_use | self._packages_with_jobs())

    def _await_jobs(self) -> None:
        self.jobs.look()
        self.storage.keep(path for marker in self.jobs.uncollected.values() for path in marker.files)

    def _stop_runners(self) -> str:
        return f"{each_runner('am force-stop')}; {rails.discard_trace()}; {apps.REMOVE_OURS}"

    def _read_info(self) -> Info:
        # Phones that are too old for getconf all have 4 KB pages.
        getprop, cpuinfo, page = self.link.ask("describing itself", "getprop", "cat /proc/cpuinfo", "getconf PAGE_SIZE")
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
            cpufreq_command(*CLOCK_FILES),
        )
        battery, thermal, saver, space, clocks = self.link.ask("reporting its state", *commands)
        is_saving = {"0": False, "null": False, "1": True}.get(saver.strip())
        return State(
            parse_battery(battery), parse_thermal(thermal), is_saving, parse_free_mb(space), parse_clocks(clocks)
        )

    def power_rails(self) -> list[str]:
        """Returns the names of the rails that Perfetto can read on this phone. Most phones have none."""
        return rails.rail_names(self.link) if (self.info.api_level or 0) >= rails.MIN_API_LEVEL else []

    def may_have_energy_counters(self) -> bool:
        return bool(self.power_rails())

    def on_battery(self) -> AbstractContextManager[str | None]:
        return running_on_battery(lambda: self.state().battery, self._charger, self.progress)

    def log_of(self, pid: int | None) -> str:
        return self.link.ask("reading its log", f"logcat -d -v threadtime --pid={pid}")[0] if pid else ""


@contextmanager
def _performance_mode(link: Link, is_fixed: bool) -> Iterator[None]:
    """Fixes a phone's performance for a while. A marker is written first, so the next run can undo a killed one's."""
    if not is_fixed:
        link.shell(_PUT_BACK, "undoing an earlier run's settings")
        yield
        return
    try:
        said = link.shell(f"mkdir -p {ROOT} && : >{_FIXED_MARKER} && {_SET_PERFORMANCE} true", "fixing its performance")
        if said.status or said.text:
            raise DeviceError(
                f"{link.name} has no fixed-performance mode, which needs Android 11 (it said: {said.text[:200]})."
                " Remove 'fixed_performance' from devices.yaml."
            )
        yield
    finally:
        with suppress(HarnessError):  # the marker stays for the next run
            link.shell(_PUT_BACK, "ending fixed-performance mode", PROBE_TIMEOUT_S)
