"""`phonerack tune`, which ranks a test's settings on each device."""

from __future__ import annotations

import json
from argparse import Namespace
from pathlib import Path

from phonerack.cli.common import at_once, chosen_targets, say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, narrowed
from phonerack.errors import InputError, suggest
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options, allowed_problems
from phonerack.kinds import kind_of, load_cases
from phonerack.spec.runtime import default_runtime
from phonerack.spec.slo import Case
from phonerack.support.cache import replacing
from phonerack.support.files import checked_output
from phonerack.support.paths import absolute, shown
from phonerack.support.progress import progress_lines
from phonerack.tune import summary
from phonerack.tune.settings import goal_of, settings_of
from phonerack.tune.tuner import tune_on
from phonerack.tune.winner import write_winner


def run_tune(args: Namespace) -> int:
    path = absolute(args.file)
    case = _tuned_case(path, args.case)
    output = None if args.output is None else _writable(absolute(args.output))
    goal, settings = goal_of(case, args.metric), settings_of(case, args.tries)
    options = Options(default_runtime(), allowed=allowed_problems(args.allow, "--allow"))
    kind_of(case).prepare(case, settings[0].provider, options.runtime, say)  # so that bad input costs no device's time
    lab = Lab(Inventory.open(args.devices_file))
    targets = _targets(lab.inventory, args.devices, case)
    if len(case.keys.named_providers or ()) > 1 and not {"provider", "providers"} & settings[0].keys.keys():
        say(f"note: only {settings[0].provider} is used. To race providers, add --try providers=A,B.")
    devices = at_once(
        targets,
        lambda target, progress: tune_on(lab, target, settings, goal, options, progress),
        lambda name: progress_lines(name, say),
    )
    show(summary.text(devices, settings[0], goal))
    if output:
        with replacing(output) as partial:
            partial.write_text(json.dumps(summary.record(devices, goal), indent=2) + "\n", encoding="utf-8")
        say(f"wrote {shown(output)}")
    is_settled = all(one.standings.best and not one.errors for one in devices)
    if args.write:
        outcome = write_winner(path, case, settings[0], devices, goal)
        show(f"\n{outcome.text}")
        is_settled = outcome.is_settled
    if any("input" in error.causes for one in devices for error in one.errors.values()):
        return 2
    return 0 if is_settled else 1


def _tuned_case(path: Path, name: str | None) -> Case:
    cases = {case.name: case for case in load_cases(path)}
    if name is None and len(cases) > 1:
        raise InputError(f"{shown(path)} has several cases. Choose one with --case: {', '.join(cases)}.")
    if name is not None and name not in cases:
        raise InputError(f"--case: {shown(path)} has no case '{name}'. {suggest(name, cases)}")
    return cases[name or next(iter(cases))]


def _writable(path: Path) -> Path:
    if path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"-o: '{shown(path)}' is not the name of a JSON file. Give one such as tuned.json.")
    return checked_output(path, summary.SIGNATURE)


def _targets(inventory: Inventory, selector: str | None, case: Case) -> list[Target]:
    targets = chosen_targets(inventory, selector)
    if not case.keys.devices:
        return targets
    where = case.origin.where("devices")
    if targets := narrowed(targets, inventory.terms(case.keys.devices, where)):
        return targets
    raise InputError(f"{where}: the case is for none of the selected devices. Change 'devices' or --devices.")
