"""Starts a run that has devices, and registers the plugin's parts in it."""

from __future__ import annotations

import signal
import sys
from collections.abc import Generator
from contextlib import ExitStack, suppress

import pytest

from phonerack.compare.which_commit import SKIP_COMMIT
from phonerack.devices.charging import resume_abandoned
from phonerack.errors import as_harness_error
from phonerack.plugin.collection import DeviceCollection
from phonerack.plugin.flags import with_ini_sources
from phonerack.plugin.no_start import report_unless_it_starts
from phonerack.plugin.outcomes import Outcomes
from phonerack.plugin.recorder import Recorder
from phonerack.plugin.run import Run, start_run
from phonerack.plugin.stash import NO_START, RUN
from phonerack.plugin.timekeeping.durations import Durations
from phonerack.plugin.timekeeping.forecast import Forecast
from phonerack.plugin.timekeeping.progress import Announcer, Presenter, Terminal
from phonerack.support.printable import printable
from phonerack.support.signals import interruptible, uninterrupted

_TERMINAL: pytest.StashKey[Terminal] = pytest.StashKey()
_START_ERROR: pytest.StashKey[pytest.UsageError] = pytest.StashKey()


def run_main(config: pytest.Config) -> Generator[None, object, object]:
    """Wraps `pytest_cmdline_main`."""
    if config.option.slo_error_exit is None or hasattr(config, "workerinput"):
        start(config)
        return (yield)
    error_exit = ErrorExit(config.option.slo_error_exit)
    config.pluginmanager.register(error_exit)
    try:
        start(config)
    except pytest.UsageError as error:  # a wrapper can choose the exit code only after it has yielded
        config.stash[_START_ERROR] = error
    return (yield from error_exit.around_the_run())


def start(config: pytest.Config) -> None:
    report_unless_it_starts(config, config.option)
    try:
        if config.option.slo_budget:  # so that a bad one is refused before any device is looked for
            from phonerack.plugin.timekeeping.budget import Budget

            Budget.parse(config.option.slo_budget)
        terminal = config.stash[_TERMINAL] = Terminal(config)
        config.stash[RUN] = start_run(config, terminal.say, terminal.progress_of)
    except Exception as error:
        message = config.stash[NO_START] = printable(with_ini_sources(config, str(as_harness_error(error))))
        raise pytest.UsageError(message) from None


def activate(config: pytest.Config) -> None:
    if _START_ERROR in config.stash:
        raise config.stash[_START_ERROR]
    if RUN not in config.stash:  # the plugin was loaded too late for pytest_cmdline_main
        start(config)
    run = config.stash[RUN]
    exits = ExitStack()
    config.add_cleanup(exits.close)
    is_worker = hasattr(config, "workerinput")
    # xdist stops a busy worker with SIGINT, which a shell has told its background jobs to ignore.
    exits.enter_context(interruptible(even_if_ignored=[signal.SIGINT] if is_worker else []))
    config.pluginmanager.register(run)
    config.pluginmanager.register(DeviceCollection(config, run))
    if config.option.slo_changed:
        from phonerack.plugin.changed import OnlyChanged

        config.pluginmanager.register(OnlyChanged(config, run))
    config.pluginmanager.register(Outcomes(config.option.slo_strict, config.option.slo_error_exit == SKIP_COMMIT))
    if not is_worker:
        config.pluginmanager.register(Recorder(config, run, exits))
        if run.lab.inventory.chargers():
            config.pluginmanager.register(_WorkersChargers(run))
    _keep_time(config, run, is_worker)


def _keep_time(config: pytest.Config, run: Run, is_worker: bool) -> None:
    register, durations = config.pluginmanager.register, Durations(run.lab.inventory.folder, run.options.quick)
    forecast = Forecast(run.options, run.lab.inventory.file, durations)
    if config.option.slo_budget:
        from phonerack.plugin.timekeeping.budget import Budget, WithinBudget

        register(WithinBudget(Budget.parse(config.option.slo_budget), run, forecast))
    if config.option.slo_plan:
        from phonerack.plugin.timekeeping.plan import PlanOnly

        register(PlanOnly(forecast))
        return
    if not is_worker:
        run.listeners.append(durations.see)
        config.add_cleanup(durations.save)
    if config.option.verbose < 0 or run.spool is None:
        return
    terminal = config.stash[_TERMINAL]
    register(Announcer(forecast, terminal))
    if is_worker:
        terminal.send_through(run.spool.folder)
    else:
        register(presenter := Presenter(terminal.view, run.spool.folder))
        terminal.send = presenter.take
        run.listeners.append(presenter.see)


class _WorkersChargers:
    """Sees to it that no xdist worker leaves a phone off its charger."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:  # now, or the phone could run flat during the other tests
            self._run.remarks += [f"note: {note}" for note in resume_abandoned(self._run.lab.inventory.chargers())[1]]

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        # xdist ends its workers here, within a deadline. A second Ctrl-C would leave them behind, still measuring.
        with suppress(KeyboardInterrupt), uninterrupted():
            yield


class ErrorExit:
    """`--slo-error-exit`: a run that had errors and no failure ends with an exit code of its own."""

    def __init__(self, code: int) -> None:
        self._code = code
        self._has_failure = False
        self._was_interrupted = False

    def around_the_run(self) -> Generator[None, object, object]:
        """The rest of a wrapper of `pytest_cmdline_main`."""
        try:
            status = yield
        except pytest.UsageError as error:  # such as a device or a test that is not there
            print(*(f"ERROR: {message}\n" for message in error.args), sep="\n", file=sys.stderr)
            status = pytest.ExitCode.USAGE_ERROR
        return self._code if status and not (self._has_failure or self._was_interrupted) else status

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failure |= report.failed and report.when == "call"

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist stop for a collection error or for -x with subclasses of their own.
        self._was_interrupted = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)
