"""The check of how a model was timed: on which provider, on how many runs, and with what guesses."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace

from phonerack.errors import NotReady
from phonerack.interfaces.kind import ComparingCheck, Sides
from phonerack.measure.series import Series
from phonerack.spec.doubts import Doubt, Warn
from phonerack.spec.metrics import TIMES, Topic
from phonerack.spec.policy import Effort
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.launch.launcher import ModelLauncher
from phonerack.subjects.model.launch.placement import mostly_on_cpu, split_text
from phonerack.subjects.model.launch.plan import first_plan, thin_tails, too_few_runs
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.protocol.metrics import latency_ms
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import PROVIDER, Finding


class TimingCheck(ComparingCheck[ModelKeys, ModelLauncher]):
    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        test, draft, launcher = self.test, self.draft, main.launcher
        staged, placement = launcher.staged, launcher.placement
        if not (test.is_optional or test.case.keys.limits_the_split) and (text := mostly_on_cpu(placement, staged)):
            draft.add(PROVIDER, [Finding("fail", "fallback", text)])
        draft.warnings += thin_tails(main.effort)
        draft.doubts += [*staged.workload.doubts, *too_few_runs(main.effort, test.case.origin.where("runs"))]
        if placement and (stand_in := staged.stand_in) and stand_in.hardware == "simulator":
            text = f"{stand_in.warning} Judge them on a phone, with a line such as 'devices: android'."
            draft.doubts.append(Doubt("unavailable", text, metrics=TIMES))
        ratio_to_cpu = None
        try:
            yield
            ratio_to_cpu = self._ratio_to_cpu(main)
        finally:
            if placement and placement.cpu_nodes:
                draft.warnings.append(Warn.PARTIAL_FALLBACK.of(split_text(placement, staged, ratio_to_cpu)))
                draft.subject_details["placement"] = asdict(placement) | {"ratio_to_cpu": ratio_to_cpu}
        self._compare_with_unpaced(main)

    def explain(self, sides: Sides[ModelLauncher], failed: Collection[Topic]) -> None:
        self.draft.warnings += sides.old.launcher.setting_warnings()

    def _ratio_to_cpu(self, main: Series[ModelLauncher]) -> float | None:
        """A model that is split between providers is often slower than on the CPU alone, so one launch finds out."""
        launcher = main.launcher
        if not (launcher.placement and launcher.placement.cpu_nodes) or main.effort.is_quick:
            return None
        on_cpu = Session(threads=launcher.staged.subject.settings.threads or 0)
        cpu_ms = _median_ms(main, launcher.staged, launcher.request(launcher.plan, on_cpu) | {"captures": 0})
        return cpu_ms and main.metrics()["latency_p50_ms"] / cpu_ms

    def _compare_with_unpaced(self, main: Series[ModelLauncher]) -> None:
        """A model is slower after a sleep than back to back, as other tools time it. One launch says how much."""
        paced = main.launcher.staged
        if not paced.workload.period_ms:
            return
        staged = paced.with_work(replace(paced.workload, period_ms=None))
        plan = first_plan(Effort(timeout_s=main.effort.timeout_s), staged.workload)
        request = staged.request(staged.session, replace(plan, settle_s=main.launcher.settle_s))
        if unpaced_ms := _median_ms(main, staged, request):
            ratio = main.metrics()["latency_p50_ms"] / unpaced_ms
            how = "alone and unpaced" if staged.subject.others else "unpaced"
            self.draft.subject_details["unpaced_latency_p50_ms"] = unpaced_ms
            self.draft.notes.append(
                f"at this pace a call takes {ratio:.2f} times as long as in one launch {how} ({unpaced_ms:.3g} ms)"
            )


def _median_ms(main: Series[ModelLauncher], staged: StagedModel, request: Json) -> float | None:
    """Makes a launch that only adds a number to a remark, and so may fail."""
    with contextlib.suppress(LaunchFailed, NotReady):
        main.leased.watch.wait()
        return latency_ms(staged.launch(request).samples(), 50)
    return None
