"""Takes an operator profile, in a launch of its own after the verdict."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from phonerack.errors import HarnessError
from phonerack.subjects.model.backends.base import TakesProfiles
from phonerack.subjects.model.backends.models import read_graph
from phonerack.subjects.model.backends.profile import Inference, NodeRun, Profiled, ProfileSource
from phonerack.subjects.model.launch.plan import profile_plan
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.profile.operators import Profile, summarise
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript
from phonerack.subjects.model.workloads.base import Workload
from phonerack.subjects.model.workloads.generate.generation import Generation

_MAX_STEPS = 8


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
            inferences["prefill"] = with_encoder(inferences["prefill"], backend.profile(recorded))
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
        labels |= {encoder_label(node.label) for node in read_graph(encoder.path).nodes}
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


def encoder_label(node: str) -> str:
    """The two models may have nodes of the same name."""
    return f"encoder:{node}"


def with_encoder(prefills: list[Inference], encoder: Profiled) -> list[Inference]:
    """Raises ValueError if the encoder's profile lacks some of the runs."""
    if len(encoder.inferences) < len(prefills):
        raise ValueError("it was cut off before the encoder's last run")
    rename = functools.cache(encoder.new_renamer() if encoder.new_renamer else lambda node, op: (node, op))

    def labelled(run: NodeRun) -> NodeRun:
        node, op = rename(run.node, run.op)
        return replace(run, node=encoder_label(node), op=op)

    joined = []
    for first, second in zip(encoder.inferences[-len(prefills) :], prefills, strict=True):
        later = [replace(run, start_ms=run.start_ms + first.time_ms) for run in second.nodes]
        nodes, kernels = [*map(labelled, first.nodes), *later], [*map(labelled, first.kernels), *second.kernels]
        joined.append(Inference(first.time_ms + second.time_ms, nodes, kernels))
    return joined
