"""A GGUF model as a kind of subject."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from phonerack.history.sides import StoredFiles
from phonerack.interfaces.kind import Check, DeviceTest, Draft, Kind
from phonerack.measure.launcher import LeasedDevice
from phonerack.measure.series import Series
from phonerack.spec.doubts import Warn
from phonerack.spec.policy import Effort
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case, NamedFile
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.kind import ShellNote
from phonerack.subjects.gguf.keys import GgufKeys
from phonerack.subjects.gguf.launcher import GgufLauncher
from phonerack.subjects.gguf.models import find_gguf, later_parts
from phonerack.subjects.gguf.quality import QualityCheck
from phonerack.subjects.gguf.subject import Gguf
from phonerack.support.progress import Progress
from phonerack.verdict.evidence import PROVIDER, Finding


class MostlyOnProvider(Check[GgufKeys, GgufLauncher]):
    """A provider that is named must run most of the layers, unless a limit says how many it may leave."""

    @contextlib.contextmanager
    def around(self, main: Series[GgufLauncher]) -> Iterator[None]:
        launcher, test = main.launcher, self.test
        if left := int(launcher.metrics["cpu_fallback_nodes"]):
            text = f"{test.provider} on {test.target.name} leaves {left} of {len(launcher.layers)} layers on the CPU"
            if 2 * left <= len(launcher.layers) or test.is_optional or "cpu_fallback_nodes" in test.case.keys.max:
                self.draft.warnings.append(Warn.PARTIAL_FALLBACK.of(text))
            else:
                fix = f"If that is meant, add the limit 'max: {{cpu_fallback_nodes: {left}}}'."
                self.draft.add(PROVIDER, [Finding("fail", "fallback", f"{text}.\n{fix}")])
        yield


class GgufKind(Kind[GgufKeys, Gguf, GgufLauncher]):
    def prepare(self, case: Case[GgufKeys], provider: str, default_runtime: Runtime, progress: Progress) -> Gguf:
        return Gguf.of(case, provider, default_runtime, progress)

    def restore(self, stored: StoredFiles, origin: Origin) -> Gguf:
        return Gguf.restored(stored, origin)

    def set_up(self, subject: Gguf, leased: LeasedDevice, effort: Effort) -> GgufLauncher:
        return GgufLauncher(subject, leased, effort)

    def checks(self, test: DeviceTest[GgufKeys], subject: Gguf, draft: Draft) -> Sequence[Check[Any, Any]]:
        return [ShellNote(test, draft), MostlyOnProvider(test, draft), QualityCheck(test, subject, draft)]

    def side_files(self, path: Path) -> Collection[str]:
        return later_parts(path)

    def sha256_of(self, file: NamedFile, case: Case[Any]) -> str:
        return find_gguf(file.text, case.origin.where(*file.place), case.path).sha256
