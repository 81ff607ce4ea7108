"""Lets a process that is told to end stop its runners, free its phones and resume their charging."""

from __future__ import annotations

import _thread
import atexit
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

# The signals that end a process at once, unless it handles them. Windows has only the first.
_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
_ALARM = getattr(signal, "SIGUSR2", None) or signal.Signals["SIGBREAK"]  # pytest-timeout uses SIGALRM
_last_tasks: list[Callable[[], None]] = []


@contextmanager
def interruptible(even_if_ignored: Iterable[signal.Signals] = ()) -> Iterator[None]:
    """Makes the signals that end a process raise KeyboardInterrupt, as Ctrl-C does.

    A signal that has another program's handler, or that is ignored, as under `nohup`, is left alone.
    """
    numbers = [number for number in _ENDING if signal.getsignal(number) in (signal.SIG_DFL, _end_after_last_tasks)]
    numbers += [number for number in even_if_ignored if signal.getsignal(number) == signal.SIG_IGN]
    try:
        with _handled_by(signal.default_int_handler, numbers):
            yield
    finally:
        _guard_last_tasks()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and the signals that end a process, until the block is over."""
    received: list[int] = []
    try:
        with _handled_by(lambda number, _: received.append(number), [signal.SIGINT, _ALARM, *_ENDING]):
            yield
    finally:
        for number in dict.fromkeys(received):
            signal.raise_signal(number)


@contextmanager
def alarm(seconds: float, error: BaseException) -> Iterator[None]:
    """Raises the error in the main thread if the block takes longer. On Windows a wait for a process ends first."""
    is_armed = _is_main_thread()

    def ring(number: int, _frame: object) -> None:
        if is_armed:
            raise error

    def wake() -> None:
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, _ALARM)
        else:
            _thread.interrupt_main(_ALARM)

    timer = threading.Timer(max(seconds, 0), wake if is_armed else bool)
    with _handled_by(ring, [_ALARM]):
        try:
            timer.start()
            yield
        finally:
            is_armed = False
            timer.cancel()
            timer.join()


def before_exit(task: Callable[[], None]) -> None:
    """Runs the task as this process ends, whether it exits or a signal ends it. SIGKILL leaves no time for that."""
    if not _last_tasks:
        atexit.register(_run_last_tasks)
    if task not in _last_tasks:
        _last_tasks.append(task)
    _guard_last_tasks()


def _guard_last_tasks() -> None:
    for number in _ENDING:
        if _last_tasks and _is_main_thread() and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _end_after_last_tasks)


def _run_last_tasks() -> None:
    with suppress(KeyboardInterrupt), uninterrupted():  # the process is ending anyway
        while _last_tasks:
            _last_tasks.pop(0)()


def _end_after_last_tasks(number: int, _frame: object) -> None:
    """The process still dies of the signal, so a script that uses us ends as it would without us."""
    try:
        _run_last_tasks()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


@contextmanager
def _handled_by(handler: Callable[[int, Any], object], numbers: Iterable[signal.Signals]) -> Iterator[None]:
    with ExitStack() as undo:
        for number in numbers:
            if _is_main_thread() and signal.getsignal(number) is not None:  # None is a handler outside Python
                undo.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _is_main_thread() -> bool:
    """Only the main thread may set a handler, and only it is ever interrupted."""
    return threading.current_thread() is threading.main_thread()
