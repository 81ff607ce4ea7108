"""Does one piece of work on several devices at the same time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from phonerack.devices.targets import Target
from phonerack.support.progress import Progress

_TIDYING_S = 20
T = TypeVar("T")


def at_once(
    targets: Sequence[Target], work: Callable[[Target, Progress], T], progress_of: Callable[[str], Progress]
) -> list[T]:
    """Returns the results in the order of `targets`. Ctrl-C ends each device's work when it next reports progress."""
    if len(targets) == 1:
        return [work(targets[0], progress_of(targets[0].name))]
    stop = threading.Event()

    def run(target: Target, outcome: Future[T]) -> None:
        try:
            outcome.set_result(work(target, _ending_at(stop, progress_of(target.name))))
        except BaseException as error:
            outcome.set_exception(error)

    outcomes: list[Future[T]] = [Future() for _ in targets]
    try:
        for target, outcome in zip(targets, outcomes, strict=True):
            threading.Thread(target=run, args=(target, outcome), daemon=True).start()
        # Each call to a device has a deadline. An unbroken wait would miss a signal to another thread.
        while wait(outcomes, 0.1).not_done:
            pass
    except KeyboardInterrupt:
        stop.set()
        wait(outcomes, _TIDYING_S)
        raise
    return [outcome.result() for outcome in outcomes]


def _ending_at(stop: threading.Event, progress: Progress) -> Progress:
    has_raised = False

    def report(message: str) -> None:
        nonlocal has_raised
        if stop.is_set() and not has_raised:  # only once, so that putting the device back is not interrupted too
            has_raised = True
            raise KeyboardInterrupt
        progress(message)

    return report
