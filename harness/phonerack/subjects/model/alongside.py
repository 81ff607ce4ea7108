"""The key `alongside`: models that run beside the main one. Each is proved and checked as the main one is."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from phonerack.interfaces.kind import Check, DeviceTest, Draft
from phonerack.measure.launch import Launch
from phonerack.measure.launcher import EarlyVerdict
from phonerack.measure.series import Series
from phonerack.spec.doubts import Warn, Warned, about
from phonerack.spec.metrics import LATE
from phonerack.subjects.model.backends.models import model_warnings
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.keys.test import ModelKeys, cases_alongside
from phonerack.subjects.model.keys.work import Tolerance
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.launcher import Feature, ModelLauncher
from phonerack.subjects.model.launch.placement import mostly_on_cpu, proven_placement, split_text
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.outputs.judge import OutputJudge, Right
from phonerack.subjects.model.protocol.metrics import latency_metrics, paced_metrics
from phonerack.subjects.model.protocol.request import RunPlan
from phonerack.subjects.model.protocol.transcript import Samples, Transcript
from phonerack.subjects.model.subject import ModelSubject
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import PROVIDER, Finding

_NOTABLE_LATE_PERCENT = 1


@dataclass
class Other:
    """One model of `alongside`, with what its launches have shown."""

    staged: StagedModel
    outputs: OutputJudge | None = None
    placement: Placement | None = None

    @property
    def label(self) -> str:
        return f"{self.staged.workload.model.name}, which runs alongside"

    def prove(self, references: References) -> None:
        """Launches the model alone, so that one which cannot run is not taken for the main model."""
        try:
            if self.staged.subject.provider != "cpu":
                self.placement = proven_placement(self.staged, references)
            else:
                with blaming(self.staged, references):
                    self.staged.untimed(self.staged.session)
        except EarlyVerdict as end:  # its provider was named, so this is never a skip
            finding = replace(end.finding, message=f"{self.label}: {end.finding.message}")
            raise EarlyVerdict(finding, end.crash, end.stage) from None

    def judge_outputs(self, references: References, tolerance: Tolerance, right: Right) -> None:
        """Has every timed launch check this model's outputs from now on."""
        own = replace(references, settings=self.staged.subject.settings)
        self.outputs = OutputJudge(self.staged, own, tolerance, right)


class Alongside(Feature):
    def __init__(self, staged: Iterable[StagedModel]) -> None:
        self.others = list(map(Other, staged))

    def prove(self, launcher: ModelLauncher) -> None:
        for other in self.others:
            other.prove(launcher.references)

    def added_to(self, request: Json, plan: RunPlan, is_for_job: bool) -> Json:
        requests = []
        for other in self.others:
            own = other.staged.request(other.staged.session, plan)
            requests.append(other.outputs.added_to(own, plan, is_for_job) if other.outputs else own)
        files = [path for one in requests for path in (one["model"], one["inputs"], *one["side_files"])]
        return request | {"alongside": requests, "side_files": [*request["side_files"], *files]}

    def see(self, transcript: Transcript) -> None:
        for index, other in enumerate(self.others):
            own = transcript.of_other(index)
            own.samples()  # a launch in which it was not measured does not count
            if other.outputs:
                other.outputs.see(own)

    def faults(self) -> list[Finding]:
        return [
            Finding("fail", "output", "\n".join(f"{other.label}: {line}" for line in other.outputs.problem_lines()))
            for other in self.others
            if other.outputs and other.outputs.problems
        ]

    def details(self, launches: Sequence[Launch]) -> ModelDetails:
        counted = [sent for launch in launches if not launch.left_out and (sent := launch.reading.raw.get("alongside"))]
        others = enumerate(self.others)
        return {"alongside": [_record(other, [Samples.of(sent[index]) for sent in counted]) for index, other in others]}

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        found = []
        for other, record in zip(self.others, self.details(launches)["alongside"], strict=True):
            own = list(map(Warn.NOT_FOR_OTHER_DEVICES.of, model_warnings(other.staged.workload.model)))
            own += other.outputs.warnings(launches) if other.outputs else []
            if other.placement and other.placement.cpu_nodes:
                own.append(Warn.PARTIAL_FALLBACK.of(split_text(other.placement, other.staged, None)))
            if (late_percent := record["metrics"].get(LATE, 0)) >= _NOTABLE_LATE_PERCENT:
                text = (
                    f"{late_percent:.0f} % of its calls were late, so it did less work than its 'period_ms' asks. To"
                    " limit that, give it a case of its own, with this test's model alongside."
                )
                own.append(Warn.LATE_ALONGSIDE.of(text))
            found += [about(other.label, warning) for warning in own]
        return found


class AlongsideCheck(Check[ModelKeys, ModelLauncher]):
    """Fails a test if a model alongside gives a wrong output, or has a provider that hardly runs it."""

    names = ("the check of the models alongside",)

    def __init__(self, test: DeviceTest[ModelKeys], subject: ModelSubject, draft: Draft) -> None:
        super().__init__(test, draft)
        self._expected = [
            other.workload.read_expected(own.path(own.keys.expected), own.origin.where("expected"))
            if own.keys.expected
            else None
            for own, other in zip(cases_alongside(test.case), subject.others, strict=True)
        ]

    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        alongside, draft = main.launcher.feature(Alongside), self.draft
        assert alongside is not None
        for keys, other, expected in zip(self.test.case.keys.alongside, alongside.others, self._expected, strict=True):
            if keys.check_outputs:
                other.judge_outputs(main.launcher.references, keys.tolerance, Right(expected))
            if not self.test.case.keys.limits_the_split and (text := mostly_on_cpu(other.placement, other.staged)):
                draft.add(PROVIDER, [Finding("fail", "fallback", f"{other.label}: {text}")])
        try:
            yield
        finally:
            if alongside.faults() or main.launches:  # there is no evidence until they have run beside the main model
                draft.add(self.names[0], alongside.faults())
        for other in alongside.others:
            doubts = *other.staged.workload.doubts, *(other.outputs.doubts if other.outputs else ())
            draft.doubts += [doubt.about(other.label) for doubt in doubts]


def _record(other: Other, launches: list[Samples]) -> Json:
    subject, period_ms = other.staged.subject, other.staged.workload.period_ms
    each = [latency_metrics(one) | (paced_metrics(one, period_ms) if period_ms else {}) for one in launches]
    return {
        "model": {"name": subject.name, "sha256": subject.sha256},
        "provider": subject.provider,
        "period_ms": period_ms,
        "metrics": {name: statistics.median(values[name] for values in each) for name in (each[0] if each else ())},
        "placement": other.placement and asdict(other.placement),
    }
