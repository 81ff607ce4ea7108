"""An app's own benchmark as a kind of subject."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from phonerack.history.sides import StoredFiles
from phonerack.interfaces.kind import Check, DeviceTest, Draft, Kind
from phonerack.measure.launcher import LeasedDevice
from phonerack.measure.series import Series
from phonerack.spec.policy import Effort
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.builds import Builds, found_for_abis
from phonerack.subjects.command.keys import expressions
from phonerack.subjects.command.kind import LenientToOldSides
from phonerack.subjects.instrument.apks import Apps
from phonerack.subjects.instrument.keys import InstrumentKeys
from phonerack.subjects.instrument.launcher import Benchmark, BenchmarkLauncher
from phonerack.support.files import check_file
from phonerack.support.progress import Progress


class LeftOutNote(Check[InstrumentKeys, BenchmarkLauncher]):
    @contextlib.contextmanager
    def around(self, main: Series[BenchmarkLauncher]) -> Iterator[None]:
        yield
        if main.launcher.left_out:
            self.draft.notes.append(f"JUnit ignored or skipped {', '.join(sorted(main.launcher.left_out))}")


class InstrumentKind(Kind[InstrumentKeys, Benchmark, BenchmarkLauncher]):
    def prepare(
        self, case: Case[InstrumentKeys], provider: str, default_runtime: Runtime, progress: Progress
    ) -> Benchmark:
        assert case.keys.instrument is not None
        parts = []
        for index, text in enumerate(case.keys.instrument.apks):
            where = case.origin.where("instrument", "apks", index)
            paths = found_for_abis(case, text, where)
            for path in paths.values():
                check_file(path, f"{where}: the APK", "Build it again.")
            # Gradle gives the same name to the APKs of different modules.
            parts.append({abi: {f"{index}/{PurePath(text).name}": path} for abi, path in paths.items()})
        builds = Builds.of(parts)
        for abi in builds.abis if builds.is_by_abi else [""]:
            Apps.of(builds.tree(abi), case.origin.where("instrument"))
        settings = {"arguments": case.keys.instrument.all_arguments(), "read": expressions(case.keys.read or {})}
        return Benchmark(settings, builds, case.origin)

    def restore(self, stored: StoredFiles, origin: Origin) -> Benchmark:
        return Benchmark(stored.side.fields, Builds.restored(stored), origin)

    def set_up(self, subject: Benchmark, leased: LeasedDevice, effort: Effort) -> BenchmarkLauncher:
        return BenchmarkLauncher(subject, leased, effort)

    def checks(self, test: DeviceTest[InstrumentKeys], subject: Benchmark, draft: Draft) -> Sequence[Check[Any, Any]]:
        return [LenientToOldSides(test, draft), LeftOutNote(test, draft)]
