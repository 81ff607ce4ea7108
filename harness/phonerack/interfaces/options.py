"""What a run asks of every test."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from phonerack.errors import InputError
from phonerack.history.git import MergeBase
from phonerack.history.git_state import GitStates
from phonerack.history.store import History
from phonerack.spec.doubts import known_waiver
from phonerack.spec.runtime import Runtime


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
    is_over_share: Callable[[], bool] = bool
    """Whether the test has had its share of the run's budget, so that an A/B which is still open must end."""

    @property
    def writes_history(self) -> bool:
        return self.history is not None and self.against is None and not self.quick


def allowed_problems(texts: Iterable[str], source: str) -> frozenset[str]:
    """Reads the IDs to waive, which may be joined by commas."""
    try:
        return frozenset(known_waiver(word.strip()) for text in texts for word in text.split(","))
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
