"""The models that run beside the main one in its timed launches. Each is proved and checked as the main one is."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from phonerack.measure.failures import Ended, blaming
from phonerack.measure.launch import Launch
from phonerack.measure.outputs import OutputCheck
from phonerack.measure.proof import mostly_on_cpu, proven_placement, split_text
from phonerack.measure.rig import Rig
from phonerack.measure.setup import Setup
from phonerack.spec.doubts import Doubt
from phonerack.spec.metrics import LATE
from phonerack.spec.warnings import Warn, Warned, about
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.protocol.metrics import latency_metrics, paced_metrics
from phonerack.subjects.model.protocol.request import Plan
from phonerack.subjects.model.protocol.transcript import Samples, Transcript
from phonerack.support.json_type import Json

_NOTABLE_LATE_PERCENT = 1


@dataclass
class Other:
    setup: Setup
    outputs: OutputCheck | None = None
    placement: Placement | None = None

    @property
    def label(self) -> str:
        return f"{self.setup.workload.model.name}, which runs alongside"


class Alongside:
    def __init__(self, main: Setup, rig: Rig) -> None:
        self._rig = rig
        self.others = [Other(rig.set_up(subject, main.timeout_s)) for subject in main.subject.others]

    def prove(self) -> None:
        """Launches each alone, so that one which cannot run is not taken for the main model. Raises Ended."""
        references = self._rig.references
        for other in self.others:
            try:
                if other.setup.subject.provider != "cpu":
                    other.placement = proven_placement(other.setup, references)
                else:
                    with blaming(other.setup, references):
                        other.setup.untimed(other.setup.session)
            except Ended as end:  # its provider was named, so this is never a skip
                finding = replace(end.finding, message=f"{other.label}: {end.finding.message}")
                raise Ended(finding, end.crash, end.stage) from None

    def added_to(self, request: Json, plan: Plan) -> Json:
        if not self.others:
            return request
        requests = [
            other.setup.request(other.setup.session, plan, 1, other.outputs.known)
            if other.outputs
            else other.setup.request(other.setup.session, plan)
            for other in self.others
        ]
        features = [*request["requires"], "alongside", *(name for one in requests for name in one["requires"])]
        files = [path for one in requests for path in (one["model"], one["inputs"], *one["side_files"])]
        return request | {
            "alongside": requests,
            "requires": list(dict.fromkeys(features)),
            "side_files": [*request["side_files"], *files],
        }

    def see(self, transcript: Transcript) -> None:
        for index, other in enumerate(self.others):
            own = transcript.of_other(index)
            own.samples()  # a launch in which it was not measured does not count
            if other.outputs:
                other.outputs.see(own)

    def mostly_on_cpu(self) -> list[str]:
        return [
            f"{other.label}: {text}" for other in self.others if (text := mostly_on_cpu(other.placement, other.setup))
        ]

    def doubts(self) -> list[Doubt]:
        return [
            doubt.about(other.label)
            for other in self.others
            for doubt in (*other.setup.workload.doubts, *(other.outputs.doubts if other.outputs else ()))
        ]

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        found = []
        for other, record in zip(self.others, self.details(launches).get("alongside", ()), strict=True):
            workload = other.setup.workload
            own = list(map(Warn.NOT_FOR_OTHER_DEVICES.of, workload.backend.model_warnings(workload.model)))
            own += other.outputs.warnings if other.outputs else []
            if other.placement and other.placement.cpu_nodes:
                own.append(Warn.PARTIAL_FALLBACK.of(split_text(other.placement, other.setup, None)))
            if (late_percent := record["metrics"].get(LATE, 0)) >= _NOTABLE_LATE_PERCENT:
                text = (
                    f"{late_percent:.0f} % of its calls were late, so it did less work than its 'period_ms' asks. To"
                    " limit that, give it a case of its own, with this test's model alongside."
                )
                own.append(Warn.LATE_ALONGSIDE.of(text))
            found += [about(other.label, warning) for warning in own]
        return found

    def details(self, launches: Sequence[Launch]) -> Json:
        counted = [launch for launch in launches if not launch.left_out and launch.samples.alongside]
        records = [
            _record(other, [Samples.of(launch.samples.alongside[index]) for launch in counted])
            for index, other in enumerate(self.others)
        ]
        return {"alongside": records} if records else {}


def _record(other: Other, launches: list[Samples]) -> Json:
    model, period_ms = other.setup.workload.model, other.setup.workload.period_ms
    each = [latency_metrics(one) | (paced_metrics(one, period_ms) if period_ms else {}) for one in launches]
    return {
        "model": {"name": model.name, "sha256": model.original_sha256 or model.sha256},
        "provider": other.setup.subject.provider,
        "period_ms": period_ms,
        "metrics": {name: statistics.median(values[name] for values in each) for name in (each[0] if each else ())},
        "placement": other.placement and asdict(other.placement),
    }
