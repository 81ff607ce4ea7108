"""Where a series gets its timed launches from."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from dataclasses import replace

from phonerack.devices.state import State
from phonerack.measure.alongside import Alongside
from phonerack.measure.cached_load import CachedLoad
from phonerack.measure.failures import blaming
from phonerack.measure.last_outputs import require_finite
from phonerack.measure.launch import Launch
from phonerack.measure.outputs import OutputCheck
from phonerack.measure.rig import Rig
from phonerack.measure.setup import Setup
from phonerack.subjects.model.protocol.request import Plan
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json


class LaunchSource(ABC):
    follows_plan: bool
    """Whether each launch is made when it is asked for, so that a changed plan takes effect."""

    def __init__(
        self, setup: Setup, rig: Rig, outputs: OutputCheck | None, alongside: Alongside, cache: CachedLoad
    ) -> None:
        self.setup, self.rig, self.outputs, self.alongside = setup, rig, outputs, alongside
        self.cache = cache

    def next(self, plan: Plan, earlier: list[Launch], is_sustained: bool = False) -> Launch:
        """Returns one more launch, whose outputs have been checked. Raises Ended if it failed."""
        with blaming(self.setup, self.rig.references):
            launch, transcript = self._launch(plan, earlier, is_sustained)
        self.rig.watch.see(launch)
        if self.outputs:
            self.outputs.see(transcript)
            require_finite(self.outputs, transcript)
        self.alongside.see(transcript)
        for index, other in enumerate(self.alongside.others):
            if other.outputs:
                require_finite(other.outputs, transcript.of_other(index))
        if self.cache.is_proved and not is_sustained:
            return replace(launch, cached=self.cache.measure(self._watched_follow_up, plan.settle_s))
        return launch

    def _watched_follow_up(self, request: Json) -> tuple[Launch, Transcript]:
        launch, transcript = self._follow_up(request)
        self.rig.watch.see(launch)
        return launch, transcript

    @abstractmethod
    def _launch(self, plan: Plan, earlier: list[Launch], is_sustained: bool) -> tuple[Launch, Transcript]: ...

    @abstractmethod
    def _follow_up(self, request: Json) -> tuple[Launch, Transcript]:
        """Returns the next of the launches that belong to the last timed one."""


class Attached(LaunchSource):
    """Launches that are made one by one over the link, each once the device is ready."""

    follows_plan = True

    def _launch(self, plan: Plan, earlier: list[Launch], is_sustained: bool) -> tuple[Launch, Transcript]:
        setup, outputs = self.setup, self.outputs
        before = self.rig.watch.wait()
        self.rig.progress(f"{setup.workload.model.name} on {setup.subject.provider}: launch {len(earlier) + 1}")
        request = (
            setup.request(setup.session, plan, 1, outputs.known) if outputs else setup.request(setup.session, plan)
        )
        return self._made(self.alongside.added_to(request, plan), before)

    def _follow_up(self, request: Json) -> tuple[Launch, Transcript]:
        return self._made(request, self.rig.watch.wait())

    def _made(self, request: Json, before: State) -> tuple[Launch, Transcript]:
        setup, started = self.setup, time.monotonic()
        transcript = setup.launch(request)
        duration_s = time.monotonic() - started
        return Launch(transcript.samples(), before, setup.device.state(), duration_s), transcript
