"""A pytest run with devices: its choice of them, and one xdist worker for each."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from phonerack.compare.which_commit import TestCommand
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, Unit
from phonerack.errors import InputError
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.history.git import merge_base
from phonerack.history.store import FILE_NAME, History
from phonerack.interfaces.options import Options, allowed_problems
from phonerack.plugin.flags import ACCEPT, PLAN, RUNTIME, STARTED_AT_S
from phonerack.plugin.gone_devices import GoneDevice, gone_devices
from phonerack.plugin.workers import GROUP_PREFIX, Spool
from phonerack.report.results_file import Record
from phonerack.spec.doubts import Warn
from phonerack.spec.runtime import Runtime, default_runtime, parse_runtime
from phonerack.support.paths import absolute
from phonerack.support.progress import Progress


@dataclass(eq=False)
class Run:
    lab: Lab
    targets: list[Target]
    options: Options
    has_xdist: bool
    progress_of: Callable[[str], Progress]
    """Returns the progress of the device of this name."""
    started_at_s: float = STARTED_AT_S
    """When the controlling process started, on the wall clock."""
    listeners: list[Callable[[pytest.TestReport, list[Record]], None]] = field(default_factory=list)
    """In the controlling process, these get each report with its results."""
    spool: Spool | None = None
    remarks: list[str] = field(default_factory=list)
    """Lines for the reports about the run as a whole."""
    unchanged_tests: int = 0
    """How many tests --slo-changed left out."""
    gone: dict[str, GoneDevice] = field(default_factory=dict)
    """By name. Only a run that writes the history has any."""
    base_files: set[Path] = field(default_factory=set)
    """The files that the collected SLO files extend."""
    _turns: Counter[str] = field(default_factory=Counter)
    _groups: dict[tuple[str, Unit], int] = field(default_factory=dict)

    @property
    def expected_targets(self) -> list[Target]:
        return [*self.targets, *(device.target for device in self.gone.values())]

    def assign(self, target: Target) -> tuple[Target, list[pytest.MarkDecorator]]:
        """A pool's tests go to its phones in turn. Every worker collects in the same order, and so agrees."""
        target = target.starting_at(self._turns[target.name])
        self._turns[target.name] += 1
        # By number: xdist stumbles over some characters that a name may have.
        group = self._groups.setdefault((target.name, target.units[0]), len(self._groups))
        return target, [pytest.mark.xdist_group(f"{GROUP_PREFIX}{group}")] if self.has_xdist else []

    def gate(self, target: Target, command: TestCommand, is_over_share: Callable[[], bool]) -> Gate:
        progress = self.progress_of(target.name)
        return Gate(self.lab, target, replace(self.options, is_over_share=is_over_share), progress, command)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        # Workers must collect the same tests, so they do not look for phones themselves.
        self.options.git.of(Path.cwd())  # or each worker would ask git for itself
        node.workerinput["phonerack"] = {
            "git": self.options.git.by_root,
            "inventory": self.lab.inventory.dump(),
            "runtime": asdict(self.options.runtime),
            "gone": list(map(asdict, self.gone.values())),
            "started_at_s": self.started_at_s,
            "spool": self.spool and str(self.spool.folder),
        }

    def pytest_report_header(self) -> list[str]:
        names = ", ".join(target.name for target in self.targets)
        return [f"phonerack devices: {names}"]


def start_run(config: pytest.Config, say: Progress, progress_of: Callable[[str], Progress]) -> Run:
    """Raises HarnessError if the flags or devices.yaml are wrong."""
    option, given = config.option, getattr(config, "workerinput", {}).get("phonerack")
    _refuse_empty_flags(option)
    if given:
        inventory, runtime = Inventory.load(given["inventory"]), Runtime(**given["runtime"])
    else:
        inventory = Inventory.open(option.devices_file, say)
        runtime = default_runtime(option.slo_runtime)
    options = Options(runtime, option.slo_quick, allowed_problems(option.slo_allow, "--slo-allow"))
    targets = inventory.select(option.devices)
    options = _with_comparisons(options, config, say)
    run = Run(Lab(inventory), targets, options, hasattr(option, "numprocesses"), progress_of)
    run.remarks += [f"note: {note}" for note in inventory.notes]
    if given:
        run.spool = Spool(Path(given["spool"]))
        run.started_at_s = given["started_at_s"]
        run.gone = {device["name"]: GoneDevice(**device) for device in given["gone"]}
        options.git.by_root.update(given["git"])
        option.loadgroup = True  # a worker parses the command line again, which does not say so
        return run
    gone = gone_devices(options.history, inventory, option.devices) if options.history else []
    if options.writes_history:
        run.gone = {device.name: device for device in gone}
    else:
        run.remarks += [f"warning: {Warn.GONE_DEVICE.of(device.message)}" for device in gone]
    if run.has_xdist:
        _one_worker_per_device(option, sum(len(target.units) for target in targets))
    return run


def _refuse_empty_flags(option: Namespace) -> None:
    """An unset variable in a script must not turn a part of the gate off."""
    flags = {
        "--slo-results": option.slo_results,
        "--slo-history": option.slo_history,
        "--slo-against": option.slo_against,
        "--slo-budget": option.slo_budget,
    }
    for flag, value in flags.items():
        if value is not None and not value.strip():
            raise InputError(f"{flag} is empty. Give it a value, or leave it out.")


def _with_comparisons(options: Options, config: pytest.Config, say: Progress) -> Options:
    option = config.option
    for flag in ACCEPT, PLAN:
        if flag.is_given(option) and not flag.is_typed(config):
            raise InputError(
                f"{flag.name} is in 'addopts', where it would turn every night's gate off. Type it when needed."
            )
    if option.slo_accept and (not option.slo_history or option.slo_against or option.slo_quick):
        raise InputError("--slo-accept needs --slo-history, and goes with neither --slo-against nor --slo-quick.")
    if option.slo_accept_reason is not None and not option.slo_accept:
        raise InputError("--slo-accept-reason gives the reason for an accept. Add --slo-accept, or leave it out.")
    if option.slo_changed and not option.slo_against:
        raise InputError("--slo-changed needs a commit to compare with. Add a flag such as --slo-against=origin/main.")
    against = functools.partial(merge_base, ref=option.slo_against) if option.slo_against else None
    options = replace(options, named_runtime=parse_runtime(option.slo_runtime, RUNTIME.name))
    if against:  # a bad ref fails now, and not in every test
        from phonerack.plugin.pull_request import with_old_runtime

        options = with_old_runtime(options, config, against(Path.cwd()))
    folder = absolute(option.slo_history) if option.slo_history else None
    is_yet_to_make = option.slo_plan and option.slo_accept and not (folder and (folder / FILE_NAME).exists())
    history = History(folder, option.slo_accept, say) if folder and not is_yet_to_make else None
    baseline = parse_runtime(option.slo_baseline_runtime, "--slo-baseline-runtime")
    return replace(
        options,
        baseline_runtime=baseline,
        against=against,
        history=history,
        accept=option.slo_accept,
        accept_reason=option.slo_accept_reason,
    )


def _one_worker_per_device(option: Any, devices: int) -> None:
    if option.slo_plan:
        option.numprocesses, option.tx, option.dist = 0, [], "no"
    needs_this_process = option.collectonly or option.usepdb or getattr(option, "trace", False)
    if option.numprocesses is None and not option.tx and devices > 1 and not needs_this_process:
        option.numprocesses = devices
    if option.numprocesses or option.tx:
        option.dist = "loadgroup"  # any other mode would put one phone's tests on several workers
