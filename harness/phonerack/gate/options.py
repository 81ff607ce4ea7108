"""What a run asks of every test, and one test as the gate sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from phonerack.devices.slots import Slot
from phonerack.errors import InputError
from phonerack.history.git import MergeBase
from phonerack.history.git_state import GitStates
from phonerack.history.store import History
from phonerack.measure.sample_runs import OutputSink
from phonerack.spec.doubts import known_waiver
from phonerack.spec.effort import Effort
from phonerack.spec.policy import Policy
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case


@dataclass(frozen=True)
class Options:
    """The flags of a run."""

    runtime: Runtime
    quick: bool = False
    allowed: frozenset[str] = frozenset()
    baseline_runtime: Runtime = field(default_factory=Runtime)
    against: Callable[[Path], MergeBase] | None = None
    """Finds the merge base in the repository that holds a folder."""
    history: History | None = None
    accept: bool = False
    accept_reason: str | None = None
    git: GitStates = field(default_factory=GitStates)
    named_runtime: Runtime = field(default_factory=Runtime)
    """The part of `runtime` that --slo-runtime or its ini key names. The rest belongs to this machine."""
    old_named_runtime: Runtime = field(default_factory=Runtime)
    """The same with pytest's settings as they were at the merge base."""
    is_runtime_typed: bool = False
    """Whether the command line names it, and not the project's own files."""
    collected_ids: set[str] = field(default_factory=set)
    """The tests that pytest has found, whether or not they are selected."""
    only_warns: bool = False
    """For a command that gives no verdict on a model. It makes a warning of made-up inputs."""

    @property
    def writes_history(self) -> bool:
        return self.history is not None and self.against is None and not self.quick


def allowed_problems(texts: Iterable[str], source: str) -> frozenset[str]:
    """Reads the IDs to waive, which may be joined by commas."""
    try:
        return frozenset(known_waiver(word.strip()) for text in texts for word in text.split(","))
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


@dataclass(frozen=True)
class DeviceTest:
    """One case on one device with one provider. Its subject is made later, because that reads files and can fail."""

    id: str
    case: Case
    slot: Slot
    provider: str
    effort: Effort
    policy: Policy
    options: Options
    sink: OutputSink | None = None
    """For a call of `run`: where the outputs of its samples go."""

    @classmethod
    def of(
        cls, test_id: str, case: Case, slot: Slot, provider: str, options: Options, sink: OutputSink | None = None
    ) -> DeviceTest:
        asked = {
            "baseline": case.baseline is not None or options.baseline_runtime.touches(slot.kind),
            "against": options.against is not None,
            "history": options.history is not None,
        }
        sources = tuple(source for source, is_asked in asked.items() if is_asked)
        policy = Policy.of(case.keys, sources)
        effort = Effort.of(case.keys, policy, slot.kind, options.quick)
        return cls(test_id, case, slot, provider, effort, policy, options, sink)

    @property
    def allowed(self) -> frozenset[str]:
        return self.options.allowed | set(self.case.keys.allow)

    @property
    def is_optional(self) -> bool:
        """Nobody asked for this provider by name, so a device that cannot use it skips it."""
        return self.case.keys.providers is None and self.provider != "cpu"
