"""Profiles a test that asks for it, and one that failed a limit or a comparison. This never changes a verdict."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace

from phonerack.errors import HarnessError
from phonerack.interfaces.kind import ComparingCheck, DeviceTest, Draft, Sides
from phonerack.measure.series import Series
from phonerack.spec.doubts import Warn
from phonerack.spec.metrics import Topic
from phonerack.subjects.model.backends.base import TakesProfiles
from phonerack.subjects.model.backends.models import read_graph
from phonerack.subjects.model.backends.profile import Inference, NodeRun, Profiled, ProfileSource
from phonerack.subjects.model.details import ModelDetails
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.launch.differences import MODEL, RUNTIME
from phonerack.subjects.model.launch.launcher import ModelLauncher
from phonerack.subjects.model.launch.plan import profile_plan
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.profile.operators import CHANGES, Profile, operator_changes, summarise
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.generate.generation import Generation
from phonerack.support.json_type import Json
from phonerack.verdict.numbers import number_text

_NAMED = 3
_MAX_STEPS = 8


class ProfileCheck(ComparingCheck[ModelKeys, ModelLauncher]):
    def __init__(self, test: DeviceTest[ModelKeys], draft: Draft) -> None:
        super().__init__(test, draft)
        self._slowdowns: list[Sides[ModelLauncher]] = []
        """The A/Bs that the old side won. Operators explain only those in which the model or the runtime changed."""

    def explain(self, sides: Sides[ModelLauncher], failed: Collection[Topic]) -> None:
        if {Topic.INFERENCE, Topic.PLACEMENT} & set(failed) and {MODEL, RUNTIME} & sides.differences.keys():
            self._slowdowns.append(sides)

    @contextlib.contextmanager
    def around(self, main: Series[ModelLauncher]) -> Iterator[None]:
        yield
        draft = self.draft
        broken = {one.limit.metric.topic for one in draft.limits if one.judgement.verdict == "fail"}
        if not (main.effort.wants_profile or broken - {Topic.SIZE, Topic.ACCURACY} or self._slowdowns):
            return
        with draft.explaining():
            try:
                own = _profiles_of(main)
                self._add_own(own, names_slowest=Topic.INFERENCE in broken)
                for sides in self._slowdowns:
                    changes = sides.record["operators"] = _changes(sides, _profiles_of(sides.old), own)
                    lines = sides.record["explanation"] = [f"against {sides.old_name}, {changes_text(changes)}"]
                    draft.explanation += lines
            except NoProfile as reason:
                text = f"{main.leased.device.name} gave no operator profile: {reason}"
                draft.warnings.append(Warn.NOT_SHOWN.of(text))

    def _add_own(self, profiles: Profiles, names_slowest: bool) -> None:
        draft, phases = self.draft, profiles.phases
        draft.notes += profiles.notes
        draft.subject_details |= ModelDetails(
            profile=[entry for phase, profile in phases.items() for entry in profile.entries(phase)],
            profile_totals={phase: profile.totals() for phase, profile in phases.items()},
        )
        if names_slowest:
            draft.explanation.append(slowest_text(phases))
        else:
            draft.notes += _submission_notes(phases)


def _profiles_of(series: Series[ModelLauncher]) -> Profiles:
    series.leased.progress(f"profiling {series.launcher.label}")
    return take_profiles(series.launcher.staged)


def _changes(sides: Sides[ModelLauncher], before: Profiles, after: Profiles) -> list[Json]:
    """Returns the operators that changed. For a decoder, they are those of the phase that grew the most."""
    old, new, phases = sides.old, sides.new, sorted(before.phases.keys() & after.phases.keys())
    if not phases:
        raise NoProfile("only one of the two sides generates tokens")
    phase = max(phases, key=lambda phase: _time_ms(new, phase) / _time_ms(old, phase))
    hidden = before.labels if old.launcher.staged.subject.provider != "cpu" else frozenset()
    times_ms = _time_ms(old, phase), _time_ms(new, phase)
    found = operator_changes(before.phases[phase], after.phases[phase], *times_ms, hidden, after.labels)
    return [asdict(change) | {"phase": phase} for change in found]


def _time_ms(series: Series[ModelLauncher], phase: str) -> float:
    """Returns the time of one inference of that phase, as the timed launches measured it."""
    metrics = series.metrics()
    if phase == "decode":
        return 1000 / metrics["tokens_per_s"]
    return metrics["first_token_ms" if phase == "prefill" else "latency_p50_ms"]


def slowest_text(phases: dict[str, Profile]) -> str:
    lines = []
    for phase, profile in phases.items():
        whole_ms = sum(operator.time_ms for operator in profile.operators) + profile.unattributed_ms or 1
        parts = [
            f"{operator} {number_text(operator.time_ms)} ms, {operator.time_ms / whole_ms:.0%}"
            for operator in profile.operators[:_NAMED]
        ]
        parts.append(f"in no node {profile.unattributed_ms / whole_ms:.0%}")
        lines.append(f"slowest operators{_in(phase)}: {'; '.join(parts)}")
    return "\n".join([*lines, *_submission_notes(phases)])


def _submission_notes(phases: dict[str, Profile]) -> list[str]:
    operators = [operator for profile in phases.values() for operator in profile.operators]
    queued = {operator.provider for operator in operators if operator.time_is == "submission"}
    return [
        f"{provider} gave no kernel times, so its nodes' times are only submission, and its real work is in no node"
        for provider in sorted(queued - {operator.provider for operator in operators if operator.time_is == "kernel"})
    ]


def changes_text(records: list[Json]) -> str:
    """Each kind of change has its own place in the text, so that many of one kind never hide another."""
    if not records:
        return "no one operator stands out: the time is spread over all"
    parts = []
    for change in CHANGES:
        alike = [one for one in records if one["change"] == change]
        names = [f"{one['node']} ({one['op']})" for one in alike]
        if len(alike) > _NAMED:
            parts.append(f"{len(alike)} nodes {_what_became_of(alike)} in all, led by {', '.join(names[:_NAMED])}")
        else:
            parts += [f"{name} {_what_became_of([one])}" for name, one in zip(names, alike, strict=True)]
    return f"operators{_in(records[0]['phase'])}: {'; '.join(parts)}"


def _what_became_of(alike: list[Json]) -> str:
    old, new = (number_text(sum(one[side] for one in alike)) for side in ("old_ms", "new_ms"))
    words = {
        "appeared": f"appeared, at {new} ms",
        "removed": f"disappeared, saving {old} ms",
        "moved": f"moved to the CPU, at {new} ms",
        "grew": f"grew from {old} to {new} ms",
    }
    return words[alike[0]["change"]]


def _in(phase: str) -> str:
    return "" if phase == "inference" else f" in {phase}"


class NoProfile(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Profiles:
    phases: dict[str, Profile]
    labels: frozenset[str]
    """The labels of all the model's nodes, whether or not the profile shows them."""
    notes: list[str]


def take_profiles(whole: StagedModel) -> Profiles:
    staged = whole.shortened(_MAX_STEPS)
    launched: list[Transcript] = []
    source, encoder = _source(staged, launched), staged.workload.encoder
    try:
        backend = TakesProfiles.of(staged.workload.backend)
        profiled = backend.profile(source)
        inferences = _by_phase(staged.workload, profiled.inferences, profiled.runs)
        if encoder:  # the same launch recorded it
            recorded = replace(source, model=encoder, launch=lambda _: launched[-1].of_encoder())
            inferences["prefill"] = _with_encoder(inferences["prefill"], backend.profile(recorded))
    except LaunchFailed as failure:
        raise NoProfile(failure.summary) from None
    except (HarnessError, ValueError) as error:
        raise NoProfile(str(error)) from None
    phases = {phase: summarise(of_phase) for phase, of_phase in inferences.items()}
    if profiled.new_renamer:
        phases = {phase: profile.renamed(profiled.new_renamer()) for phase, profile in phases.items()}
    model = staged.workload.model
    labels = frozenset(node.label for node in read_graph(model.path, model.signature).nodes)
    if encoder:
        labels |= {_encoder_label(node.label) for node in read_graph(encoder.path).nodes}
    return Profiles(phases, labels, profiled.notes)


def _by_phase(workload: Workload, inferences: list[Inference], runs: int) -> dict[str, list[Inference]]:
    """Sorts the inferences of the last `runs` runs. A token loop is one prefill, and then its decode steps."""
    if not isinstance(workload, Generation):
        return {"inference": inferences[-runs:]}
    steps = workload.new_tokens
    timed = inferences[-runs * steps :]
    if len(timed) < runs * steps or len(inferences) % steps:
        raise ValueError("it was cut off before the last token")
    return {"prefill": timed[::steps], "decode": [one for index, one in enumerate(timed) if index % steps]}


def _source(staged: StagedModel, launched: list[Transcript]) -> ProfileSource:
    """The transcript of each launch that it makes is added to `launched`."""
    plan = profile_plan(staged.workload, staged.timeout_s)

    def launch(session: Session) -> Transcript:
        launched.append(staged.launch(staged.request(session, plan)))
        return launched[-1]

    return ProfileSource(
        model=staged.workload.model,
        model_path_on_device=staged.paths.model,
        input_shapes=staged.workload.shapes.by_input,
        session=staged.session,
        runtime=staged.subject.runtime,
        is_android=staged.device.kind == "android",
        launch=launch,
        run_tool=lambda program, arguments: staged.device.run_tool(program, arguments, plan.deadline_s),
    )


def _encoder_label(node: str) -> str:
    """The two models may have nodes of the same name."""
    return f"encoder:{node}"


def _with_encoder(prefills: list[Inference], encoder: Profiled) -> list[Inference]:
    """Raises ValueError if the encoder's profile lacks some of the runs."""
    if len(encoder.inferences) < len(prefills):
        raise ValueError("it was cut off before the encoder's last run")
    rename = functools.cache(encoder.new_renamer() if encoder.new_renamer else lambda node, op: (node, op))

    def labelled(run: NodeRun) -> NodeRun:
        node, op = rename(run.node, run.op)
        return replace(run, node=_encoder_label(node), op=op)

    joined = []
    for first, second in zip(encoder.inferences[-len(prefills) :], prefills, strict=True):
        later = [replace(run, start_ms=run.start_ms + first.time_ms) for run in second.nodes]
        nodes, kernels = [*map(labelled, first.nodes), *later], [*map(labelled, first.kernels), *second.kernels]
        joined.append(Inference(first.time_ms + second.time_ms, nodes, kernels))
    return joined
