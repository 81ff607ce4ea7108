"""Takes an operator profile, in a launch of its own after the verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace

from phonerack.errors import HarnessError
from phonerack.explain.encoder_profile import encoder_label, with_encoder
from phonerack.explain.operators import Profile, summarise
from phonerack.measure.plan import profile_plan
from phonerack.measure.setup import Setup
from phonerack.subjects.model.backends.models import read_graph
from phonerack.subjects.model.backends.profile import ProfileSource
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.protocol.transcript import LaunchFailed, Transcript

_MAX_STEPS = 8


class NoProfile(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Profiles:
    phases: dict[str, Profile]
    labels: frozenset[str]
    """The labels of all the model's nodes, whether or not the profile shows them."""
    notes: list[str]


def take_profiles(whole: Setup) -> Profiles:
    setup = whole.shortened(_MAX_STEPS)
    launched: list[Transcript] = []
    source, encoder = _source(setup, launched), setup.workload.encoder
    try:
        profiled = setup.workload.backend.profile(source)
        inferences = setup.workload.phases(profiled.inferences, profiled.runs)
        if encoder:  # the same launch recorded it
            recorded = replace(source, model=encoder, launch=lambda _: launched[-1].of_encoder())
            inferences["prefill"] = with_encoder(inferences["prefill"], setup.workload.backend.profile(recorded))
    except LaunchFailed as failure:
        raise NoProfile(failure.summary) from None
    except (HarnessError, ValueError) as error:
        raise NoProfile(str(error)) from None
    phases = {phase: summarise(of_phase) for phase, of_phase in inferences.items()}
    if profiled.new_renamer:
        phases = {phase: profile.renamed(profiled.new_renamer()) for phase, profile in phases.items()}
    model = setup.workload.model
    labels = frozenset(node.label for node in read_graph(model.path, model.signature).nodes)
    if encoder:
        labels |= {encoder_label(node.label) for node in read_graph(encoder.path).nodes}
    return Profiles(phases, labels, profiled.notes)


def _source(setup: Setup, launched: list[Transcript]) -> ProfileSource:
    """The transcript of each launch that it makes is added to `launched`."""
    plan = profile_plan(setup.workload, setup.timeout_s)

    def launch(session: Session) -> Transcript:
        launched.append(setup.launch(setup.request(session, plan)))
        return launched[-1]

    return ProfileSource(
        model=setup.workload.model,
        model_path_on_device=setup.staged.model,
        input_shapes=setup.workload.shapes.by_input,
        session=setup.session,
        runtime=setup.subject.runtime,
        is_android=setup.device.kind == "android",
        launch=launch,
        run_tool=lambda program, arguments: setup.device.run_tool(program, arguments, plan.deadline_s),
    )
