"""What several subcommands of `phonerack` share."""

from __future__ import annotations

import errno
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target
from phonerack.errors import InputError, MachineError
from phonerack.support.printable import printable
from phonerack.support.progress import Progress

if TYPE_CHECKING:
    from phonerack.devices.inventory import Inventory
    from phonerack.devices.targets import Target

_TIDYING_S = 20
T = TypeVar("T")


def say(message: str) -> None:
    """Prints progress. It goes to stderr, so that stdout can be piped."""
    _write_line(message, sys.stderr)


def show(text: str) -> None:
    """Prints a command's output."""
    _write_line(text, sys.stdout)


def _write_line(text: str, stream: TextIO) -> None:
    try:
        print(printable(text), file=stream, flush=True)
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # The reader may leave, as `head` does, or the terminal close. The command still has its work to finish.
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EIO):
            raise MachineError(f"cannot write this command's output: {error.strerror}. Send it elsewhere.") from None


def parse_shapes(settings: list[str], where: str) -> dict[str, Any]:
    """Reads words such as `frames=98` and `image=1x3x224x224`, as an SLO file's `shapes`."""
    shapes = {}
    for setting in settings:
        name, _, size = setting.rpartition("=")
        if not name:
            raise InputError(f"{where}: write NAME=SIZE, such as sequence_length=128, not '{setting}'.")
        shapes[name] = re.split("[x,]", size) if re.search("[x,]", size) else size
    return shapes


def chosen_targets(
    inventory: Inventory,
    selector: str | None,
    only_host_message: str = "no phone was found, so this machine is measured",
) -> list[Target]:
    """Returns the devices of `--devices`. Without that flag they are all, or this machine if there is no other."""
    if selector is None and not any(target.is_in_all for target in inventory.everything()):
        say(only_host_message)
        selector = "host"
    targets = inventory.select("all" if selector is None else selector)
    for note in inventory.notes:
        say(f"note: {note}")
    return targets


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
