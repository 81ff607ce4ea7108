"""The timed launches of one model on one device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol, Self, TypeVar

from phonerack.errors import InputError
from phonerack.history.sides import is_copy_of
from phonerack.measure.launch import Launch, Plan, Reading
from phonerack.measure.launcher import LeasedDevice, MakesJobs
from phonerack.spec.doubts import Warn, Warned
from phonerack.spec.metrics import BYTES_PER_MB, METRICS
from phonerack.spec.policy import Effort
from phonerack.subjects.model.backends.base import HasSessionConfig, WarnsOfModels, WritesAppCode
from phonerack.subjects.model.backends.models import model_warnings
from phonerack.subjects.model.backends.profile import Placement
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.launch.differences import differences
from phonerack.subjects.model.launch.failures import blaming
from phonerack.subjects.model.launch.placement import proven_placement
from phonerack.subjects.model.launch.plan import (
    adapted,
    first_cheap_launch,
    first_plan,
    for_cheap_launches,
    longer_warmup,
    slowed_percent,
)
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.launch.sustain import points_of, sustained_metrics, sustained_plan, why_growth_is_hidden
from phonerack.subjects.model.protocol.metrics import sample_metrics
from phonerack.subjects.model.protocol.request import RunPlan, Session
from phonerack.subjects.model.protocol.transcript import Samples, Transcript
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding


class Feature:
    """The share that a feature, such as `alongside`, has in a model's timed launches. Every method is optional."""

    def prove(self, launcher: ModelLauncher) -> None:
        """Raises EarlyVerdict if its part cannot run."""

    def added_to(self, request: Json, plan: RunPlan, is_for_job: bool) -> Json:
        """Returns the request of a timed launch with its own fields. A job's must not rely on what was seen before."""
        return request

    def see(self, transcript: Transcript) -> None:
        """Sees each timed launch. Raises EarlyVerdict."""

    def follow_up_requests(self, launcher: ModelLauncher) -> list[Json]:
        """Returns the launches that `followed_up` will make, so that a detached job can make them ahead."""
        return []

    def followed_up(self, launcher: ModelLauncher, launch: Launch) -> Launch:
        return launch

    def faults(self) -> list[Finding]:
        return []

    def details(self, launches: Sequence[Launch]) -> ModelDetails:
        return {}

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        return []


F = TypeVar("F", bound=Feature)


class StoredLaunches(Protocol):
    """Launches that a device makes by itself, ahead of time."""

    def timed(self, plan: RunPlan, is_sustained: bool) -> tuple[Launch, Transcript]: ...

    def follow_up(self, request: Json) -> tuple[Launch, Transcript]: ...

    def control(self, plan: RunPlan) -> Launch:
        """Returns the launch whose calls had no pause."""


class ModelLauncher(MakesJobs):
    plan: RunPlan
    """The run counts of its next timed launch."""
    _is_settled: bool

    def __init__(self, staged: StagedModel, leased: LeasedDevice, effort: Effort, features: Iterable[Feature]) -> None:
        subject, device = staged.subject, leased.device
        super().__init__(leased, effort, f"{subject.name} on {subject.provider}")
        self.staged, self.features = staged, list(features)
        self.references = References(
            leased.host, effort.timeout_s, leased.progress, subject.settings, device.info.is_arm
        )
        self.settle_s, self.period_ms = leased.watch.settle_s, subject.longest_period_ms
        self.placement: Placement | None = None
        self.metrics["model_size_mb"] = subject.workload.size_bytes / BYTES_PER_MB
        self.why_missing |= {name: metric.why_missing for name, metric in METRICS.items()}
        self._points: list[Json] = []
        self._job: StoredLaunches | None = None
        self.guests: list[ModelLauncher] = []
        """The launcher of each launch that its job makes for an A/B, after its own."""
        self._start_afresh()

    def feature(self, kind: type[F]) -> F | None:
        return next((feature for feature in self.features if isinstance(feature, kind)), None)

    def add(self, feature: Feature) -> None:
        """The feature sees each launch before those that were there already."""
        self.features.insert(0, feature)

    def add_metrics(self, values: dict[str, float], why_missing: dict[str, str]) -> None:
        """Takes metrics that do not come from the timed launches, and the reason to give for each that is missing."""
        self.metrics |= values
        self.why_missing |= why_missing

    def collect_from(self, job: StoredLaunches) -> None:
        self._job, self.is_live = job, False

    def require_one_job(self, other: Self) -> None:
        if other.staged.runner.address != self.staged.runner.address:
            raise InputError(
                f"{self.staged.subject.origin.where('detached')}: the two sides need different runners, as two runtimes"
                " do, and one detached job has only one. Compare their energy without 'detached', on a phone that has"
                " power rails, a switchable hub or adb over Wi-Fi."
            )

    def add_to_job(self, launchers: Sequence[Self]) -> None:
        self.guests = [*self.guests, *launchers]
        for launcher in launchers:
            launcher.is_live = False

    def prove(self) -> None:
        if self.staged.subject.provider != "cpu":  # the CPU needs no proof
            placement = self.placement = proven_placement(self.staged, self.references)
            self.metrics |= {"cpu_fallback_nodes": placement.cpu_nodes, "partitions": placement.partitions}
        for feature in self.features:
            feature.prove(self)

    def try_once(self) -> None:
        with blaming(self.staged, self.references):
            self.staged.untimed(self.staged.session)

    def launch(self, plan: Plan) -> Launch:
        if plan.sustain_s:
            runs = sustained_plan(self.plan, plan.sustain_s, plan.reads_rails)
        else:
            runs = replace(self.plan, monitor=plan.energy)
        with blaming(self.staged, self.references):
            if plan.without_pause:
                return self._job.control(runs) if self._job else self.run(self.request_without_pause(runs))[0]
            launch, transcript = (
                self._job.timed(runs, bool(plan.sustain_s)) if self._job else self.run(self.request(runs))
            )
        if plan.sustain_s:
            return launch.with_metrics(self._sustained_metrics(self._seen(transcript), plan.reads_rails))
        return self.completed(launch, transcript)

    def completed(self, launch: Launch, transcript: Transcript) -> Launch:
        """Returns a launch that `run` made with its metrics, after each feature has seen it."""
        samples = self._seen(transcript)
        for feature in self.features:
            launch = feature.followed_up(self, launch)
        return launch.with_metrics(sample_metrics(samples) | self.staged.workload.metrics(samples))

    def request(self, plan: RunPlan, session: Session | None = None) -> Json:
        """Returns the request of a timed launch."""
        request = self.staged.request(session or self.staged.session, plan)
        for feature in self.features:
            request = feature.added_to(request, plan, is_for_job=not self.is_live)
        return request

    def request_without_pause(self, plan: RunPlan) -> Json:
        return self.request(plan) | {"period_ns": 0, "captures": 0}

    def run(self, request: Json) -> tuple[Launch, Transcript]:
        """Makes a launch once the device is ready, or takes the next from the job. Raises LaunchFailed."""
        if self._job:
            return self._job.follow_up(request)
        start = self.leased.await_ready()
        transcript = self.staged.launch(request)
        return self.leased.launch_since(start, reading_of(transcript.samples())), transcript

    def adapt(self, launch: Launch) -> str | None:
        if self._is_settled:
            return None
        effort, subject, latencies_ns = self.effort, self.staged.subject, launch.reading.raw["latencies_ns"]
        if self.is_live and not effort.launches and (longer := longer_warmup(self.plan, effort, latencies_ns)):
            self.plan = longer
            return "it was still warming up"
        self.plan = adapted(self.plan, effort, latencies_ns, launch.duration_s, subject.workload.period_ms)
        if self.leased.device.kind == "host":
            self.plan = for_cheap_launches(self.plan, effort, subject.provider)
        self._is_settled = True
        return None

    def follow(self, other: Self) -> None:
        deadline_s = max(self.plan.deadline_s, other.plan.deadline_s)
        self.plan, self._is_settled = replace(other.plan, deadline_s=deadline_s), True
        # A history keeps a copy of this machine's runtime. While that is still installed, both sides use it.
        kept, (_, installed) = self.staged.subject.runtime.packages, other.installed_runtime()
        is_same_python = self.staged.runner.address == other.staged.runner.address
        if kept and installed and is_same_python and is_copy_of(Path(kept), installed):
            self.staged.runner = other.staged.runner

    def again(self, effort: Effort) -> Self:
        twin = super().again(effort)
        twin._start_afresh()
        return twin

    def differences(self, old: Self) -> dict[str, str]:
        sizes_mb = old.metrics.get("runtime_size_mb"), self.metrics.get("runtime_size_mb")
        return differences(old.staged, self.staged, sizes_mb)

    def as_fair_to(self, others: Sequence[Self]) -> bool:
        """An accelerator gets fixed dimensions. Those make the CPU faster too, so beside one it must get them."""
        if self.staged.session.dimensions or not any(other.staged.session.dimensions for other in others):
            return True
        self.staged = replace(self.staged, fixes_dimensions=True)
        return not self.staged.session.dimensions

    def app_code(self) -> str | None:
        if not isinstance(backend := self.staged.workload.backend, WritesAppCode):
            return None
        return "\n".join(backend.app_code(self.staged.session, self.staged.runner.libraries)) or None

    def faults(self) -> list[Finding]:
        return [finding for feature in self.features for finding in feature.faults()]

    def installed_runtime(self) -> tuple[str | None, Path | None]:
        reported = self.staged.reported_runtime
        is_here = self.leased.device.kind == "host" and reported.get("folder")
        return reported.get("version"), Path(reported["folder"]) if is_here else None

    def details(self, launches: Sequence[Launch]) -> ModelDetails:
        staged = self.staged
        details = staged.workload.details(None) | {
            "installed": staged.runner.was_installed,
            "runtime": staged.reported_runtime | {"runner": staged.runner.address},
            "session": asdict(staged.session) | ({"hardware": staged.stand_in.hardware} if staged.stand_in else {}),
        }
        if staged.workload.period_ms:
            details |= {"period_ms": staged.workload.period_ms, "unpaced_latency_p50_ms": None}
        if self.placement:
            details["placement"] = asdict(self.placement) | {"ratio_to_cpu": None}
        if self._points:
            details["sustained"] = self._points
        for feature in self.features:
            details |= feature.details(launches)
        return details

    def warnings(self, launches: Sequence[Launch]) -> list[Warned]:
        staged, device, backend = self.staged, self.leased.device, self.staged.workload.backend
        elsewhere = [text for model in staged.workload.models for text in model_warnings(model)]
        found = list(map(Warn.NOT_FOR_OTHER_DEVICES.of, filter(None, [*elsewhere, staged.runner.warning])))
        if isinstance(backend, WarnsOfModels):
            found += map(Warn.AS_IN_THE_APP.of, backend.session_warnings(staged.workload.model, staged.session))
        found += self.setting_warnings()
        found += [warning for feature in self.features for warning in feature.warnings(launches)]
        threads = staged.subject.settings.threads or 0
        cores = min(filter(None, (launch.reading.allowed_cores for launch in launches)), default=device.info.cores)
        if cores and threads > cores:
            text = f"{threads} threads share {cores} cores on {device.name}, which wrecks the slow percentiles"
            found.append(Warn.AS_IN_THE_APP.of(text))
        return found

    def setting_warnings(self) -> list[Warned]:
        staged, device, found = self.staged, self.leased.device, []
        if isinstance(backend := staged.workload.backend, HasSessionConfig):
            found += backend.setting_warnings(staged.subject.settings, device.name, device.info.cpu_features)
        if self.placement and (stand_in := staged.stand_in) and stand_in.hardware != "simulator":
            found.append(Warn.AS_IN_THE_APP.of(stand_in.warning))
        return found

    def _start_afresh(self) -> None:
        """Forgets any job and the run counts, so that the next launches are made over the link and choose their own."""
        subject = self.staged.subject
        self.plan = replace(first_plan(self.effort, subject.workload), settle_s=self.settle_s)
        if self.leased.device.kind == "host" and subject.provider == "cpu":
            self.plan = first_cheap_launch(self.plan, self.effort, subject.workload)
        self._is_settled, self._job, self.is_live = False, None, True

    def _seen(self, transcript: Transcript) -> Samples:
        """Shows a launch to the features, and takes what it shows of the whole test."""
        for feature in self.features:
            feature.see(transcript)
        samples = transcript.samples()
        if size_bytes := self.staged.runner.runtime_size_bytes or self.staged.reported_runtime.get("size_bytes"):
            self.metrics["runtime_size_mb"] = size_bytes / BYTES_PER_MB
        if self.placement is None:  # the CPU provider has nothing to fall back to
            self.metrics |= {"cpu_fallback_nodes": 0, "partitions": 1}
        if samples.first_timed_ns is None:  # only a phone's runner waits, and that of a stored job may not have
            self.settle_s = 0
        return samples

    def _sustained_metrics(self, samples: Samples, reads_rails: bool) -> dict[str, float]:
        self._points = points_of(samples.monitor or {}, self.leased.device, reads_rails)
        if reason := why_growth_is_hidden(samples, self.staged.subject):
            self.why_missing["memory_growth_mb"] = reason
        return sustained_metrics(samples, self._points, self.staged.subject)


def reading_of(samples: Samples) -> Reading:
    """Returns a reading that has no metrics yet."""
    return Reading(
        {},
        samples.as_sent,
        samples.monitor,
        samples.in_front,
        samples.worst_thermal_status,
        samples.clocks,
        samples.cpuset,
        samples.cpus_allowed,
        slowed_percent(samples.latencies_ns),
    )
