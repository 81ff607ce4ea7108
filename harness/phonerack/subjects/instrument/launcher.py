"""One launch of an app's benchmark: its APKs are installed, run and removed, so no launch sees another's data."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from shlex import join, quote
from typing import Self

from phonerack.devices.android import apps
from phonerack.devices.android.install import parse_install, refusal
from phonerack.devices.android.instrument import NOW, Instrumentation, parse_instrumentation, why_it_died
from phonerack.devices.android.phone import Phone
from phonerack.devices.base import StoredFile
from phonerack.devices.remote.link import CALL_TIMEOUT_S
from phonerack.errors import DeviceFault, HarnessError, InputError, Unavailable
from phonerack.history.sides import Description
from phonerack.interfaces.kind import Subject
from phonerack.measure.launch import Launch, Plan, Reading
from phonerack.measure.launcher import EarlyVerdict, Launcher, LeasedDevice
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.spec.policy import Effort
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.builds import Builds, changes_text
from phonerack.subjects.command.programs import ByHand, Programs
from phonerack.subjects.command.readers import Readout, read_patterns
from phonerack.subjects.command.script import MAX_OUTPUT_MB, Invocation
from phonerack.subjects.instrument import androidx
from phonerack.subjects.instrument.apks import Apps
from phonerack.subjects.instrument.keys import OUTPUT_ARGUMENT
from phonerack.support.cache import digest, file_sha256
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding

DEFAULT_TIMEOUT_S = 3600
_PM_TIMEOUT_S = 300
_LABS_FAULTS = ("INSTALL_FAILED_INSUFFICIENT_STORAGE", "INSTALL_FAILED_INTERNAL_ERROR", None)


@dataclass(frozen=True)
class Benchmark(Subject):
    settings: Json
    """The instrumentation's `arguments`, and the regular expressions of `read`."""
    builds: Builds
    origin: Origin
    is_old_side: bool = False
    provider = ""

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(name.rpartition("/")[2] for name in self.builds.paths))

    @property
    def sha256(self) -> str:
        return digest(self.settings["arguments"], Description({}, self.builds.paths).digests)

    def describe(self, device_kind: str) -> Description:
        return Description(self.settings, self.builds.for_kind(device_kind))


class BenchmarkLauncher(Launcher):
    def __init__(self, benchmark: Benchmark, leased: LeasedDevice, effort: Effort) -> None:
        super().__init__(leased, effort, benchmark.name)
        self.benchmark, self._where = benchmark, benchmark.origin.where("instrument")
        if not isinstance(leased.device, Phone):
            raise InputError(f"{self._where}: only a phone can run APKs, and {leased.device.name} is none.")
        self._phone, self.tree = leased.device, benchmark.builds.tree_for(leased.device, self._where)
        self._apps = Apps.of(self.tree, self._where)
        self._require_absent()
        files = [StoredFile(f"{file_sha256(path)}/app.apk", path, name) for name, path in self.tree.items()]
        paths = dict(zip(self.tree, leased.files.put(files), strict=True))
        self._paths = {package: [paths[name] for name in names] for package, names in self._apps.apks.items()}
        self._programs = Programs(self._phone, self._where, effort.timeout_s or DEFAULT_TIMEOUT_S, leased.launched)
        self.left_out: set[str] = set()
        """The tests that JUnit ignored or skipped."""

    def launch(self, plan: Plan) -> Launch:
        folder = f"/sdcard/Android/media/{self._apps.test_package}/phonerack-{uuid.uuid4().hex}"
        with self._installed():
            start = self.leased.await_ready()
            output = self._instrument(folder)
            launch, results = self.leased.launch_since(start, Reading({})), self._results(folder)
        readout = Readout()
        read_patterns(readout, self.benchmark.settings["read"], output)
        if results.strip():
            androidx.read_benchmarks(readout, results)
        if not (readout.values or readout.problems):
            readout.problems[""] = (
                "no benchmark wrote a result. Check 'class', and that the tests use androidx.benchmark"
            )
        return readout.into(launch, self, self.benchmark.is_old_side, said="")

    def differences(self, old: Self) -> dict[str, str]:
        before, after = old.benchmark.settings, self.benchmark.settings
        found = {f"'{key}'": f"'{key}' has changed" for key in after if before[key] != after[key]}
        return ({"the app": text} if (text := changes_text(old.tree, self.tree)) else {}) | found

    def _require_absent(self) -> None:
        """Removes what a killed run has left. Raises Unavailable if the phone has one of the apps even so."""
        phone, script = self._phone, f"{apps.REMOVE_OURS}; {apps.LISTING}"
        listed = re.findall(
            r"^package:(\S+)", phone.shell(script, "listing its apps", _PM_TIMEOUT_S).stdout, re.MULTILINE
        )
        if "android" not in listed:  # every phone has that, so nothing else shows that the list is whole
            raise DeviceFault(f"{phone.name} did not list its apps. Check that it has booted, and run again.")
        if theirs := [package for package in self._apps.apks if package in listed]:
            raise Unavailable(
                f"{phone.name} has the app {theirs[0]} already, and phonerack did not install it, so it was left as it"
                f" is. Give the benchmark's build another application id. Or, if that app's data may go, run:"
                f" {phone.by_hand(f'pm uninstall {theirs[0]}')}"
            )

    @contextlib.contextmanager
    def _installed(self) -> Iterator[None]:
        phone, noted = self._phone, []
        self._require_absent()
        try:
            for package, paths in self._paths.items():
                noted.append(apps.noting(package))
                said = phone.shell(apps.installing(package, paths), f"installing {package}", _PM_TIMEOUT_S).text
                self._require_installed(package, said)
            yield
        finally:
            # They are noted again, because a Macrobenchmark reinstalls its target. The next run removes what is left.
            with contextlib.suppress(HarnessError):
                phone.shell("; ".join([*noted, apps.REMOVE_OURS]), "removing the APKs", _PM_TIMEOUT_S)

    def _require_installed(self, package: str, said: str) -> None:
        outcome, name = parse_install(said), self._phone.name
        if outcome.ok:
            return
        if refused := refusal(name, package, said):
            raise refused
        if outcome.code in _LABS_FAULTS:
            raise DeviceFault(f"{name} could not install {package}: {said[:600]}\nCheck its free space.")
        raise InputError(f"{self._where}: {name} refused {package}: {said[:600]}\nBuild and sign it for this phone.")

    def _instrument(self, folder: str) -> str:
        """Returns all that the instrumentation printed. Raises EarlyVerdict unless each of its tests has passed."""
        phone, found = self._phone, self._apps
        arguments = self.benchmark.settings["arguments"] | {OUTPUT_ARGUMENT: folder}
        extras = [word for pair in arguments.items() for word in ("-e", *pair)]
        argv = ["am", "instrument", "-w", "-r", *extras, f"{found.test_package}/{found.runner}"]
        clear = f"rm -f {join(self._results_files(folder))}; mkdir -p {quote(folder)}; {NOW}"
        started = phone.shell(clear, "clearing old results", CALL_TIMEOUT_S).stdout.strip()
        try:
            output = self._programs.run(Invocation(argv)).output
            self._require_passed(parse_instrumentation(output), output, started)
        except EarlyVerdict as end:
            installs = [apps.installing(package, paths) for package, paths in self._paths.items()]
            script = (
                f"{apps.REMOVE_OURS}; {apps.unless_present(list(self._paths))}; {'; '.join(installs)}; {join(argv)}"
            )
            self.leased.launched.last_failed = ByHand(phone.by_hand(script), str(end))
            if "INSTRUMENTATION_FAILED" in str(end):
                raise DeviceFault(f"{end}\nCheck that the phone has booted, and was unlocked once since.") from None
            raise
        return output

    def _require_passed(self, run: Instrumentation, output: str, started: str) -> None:
        phone = self._phone
        failed, crash = androidx.failures(run, phone.name, self._where), None
        if run.outcome == "crashed":
            said = run.result.get("longMsg") or run.result["shortMsg"]
            crash = why_it_died(phone.link, None, self._apps.target_package, said.strip(), started)
            failed.append(f"{androidx.unfinished_test(run) or 'the app'} crashed: {crash.summary}\n{crash.log}".strip())
        elif run.outcome != "finished" or androidx.unfinished_test(run):
            raise DeviceFault(f"{phone.name}: the instrumentation was cut off. Run again. It said:\n{output[-600:]}")
        if failed:
            raise EarlyVerdict(Finding("fail", "crash", f"{phone.name}: " + "\n".join(failed[:5])), crash)
        self.left_out |= set(androidx.left_out(run))

    def _results_files(self, folder: str) -> list[str]:
        """A release of androidx that ignores our folder writes to one of the others."""
        packages = dict.fromkeys([self._apps.target_package, self._apps.test_package])
        usual = [f"/sdcard/Android/{place % name}" for name in packages for place in ("media/%s", "data/%s/cache")]
        return [f"{place}/{name}-benchmarkData.json" for place in (folder, *usual) for name in packages]

    def _results(self, folder: str) -> str:
        send = f'if [ $(wc -c <"$file") -le {MAX_OUTPUT_MB * BYTES_PER_MB} ]; then cat "$file"; else echo large; fi'
        script = f'for file in {join(self._results_files(folder))}; do [ -e "$file" ] || continue; {send}; break; done'
        text = self._phone.shell(f"{script}; rm -rf {quote(folder)}", "sending the results", _PM_TIMEOUT_S).stdout
        if text.strip() == "large":
            raise InputError(f"{self._where}: its results have over {MAX_OUTPUT_MB} MB. Run fewer with 'class'.")
        return text
