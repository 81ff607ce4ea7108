"""`phonerack bench` and `phonerack tune`, which rank a model's providers or settings on each device."""

from __future__ import annotations

import json
import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from phonerack.cli.common import chosen_targets, parse_shapes, say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, narrowed
from phonerack.errors import FreeDimensions, InputError, suggest
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options, allowed_problems
from phonerack.report.terminal import columns_for, metric_cells, render_table
from phonerack.spec.runtime import default_runtime
from phonerack.spec.slo import read_slo_file
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import ModelCase, ModelKeys, make_case
from phonerack.subjects.model.kind import ModelKind
from phonerack.subjects.model.subject import prepare
from phonerack.support.cache import replacing
from phonerack.support.files import checked_output
from phonerack.support.paths import absolute, shown
from phonerack.support.progress import Progress, progress_lines
from phonerack.tune import summary
from phonerack.tune.settings import goal_of, settings_of
from phonerack.tune.tuner import tune_on
from phonerack.verdict.result import Result

_ONLY_HOST = "no phone was found, so this machine is measured"
_TIDYING_S = 20
T = TypeVar("T")


def run_bench(args: Namespace) -> int:
    case = _bench_case(args)
    inventory = Inventory.open(args.devices_file)
    options = Options(default_runtime(), allowed=allowed_problems(args.allow, "--allow"), only_warns=True)
    lab = Lab(inventory)

    def measure(target: Target, progress: Progress) -> list[Result]:
        with closing(Gate(lab, target, options, progress)) as gate:
            return [gate.run(case.name, case, ModelKind(), provider) for provider in case.providers(target.kind)]

    by_device = at_once(
        chosen_targets(inventory, args.devices, _ONLY_HOST), measure, lambda name: progress_lines(name, say)
    )
    results = [result for own in by_device for result in own]
    if args.json:
        show(json.dumps([result.as_dict() for result in results]))
    else:
        show("\n".join(f"{own[0].device}\n{_ranking(own)}\n" for own in by_device))
    return 0 if all(result.verdict in ("pass", "skip") for result in results) else 1


def _bench_case(args: Namespace) -> ModelCase:
    keys = {"model": args.model, "shapes": parse_shapes(args.shape, "--shape"), "threads": args.threads}
    keys |= {"values": _values(args.value), "signature": args.signature}
    case = make_case(Path(args.model).stem, keys, Origin("bench", Path.cwd()))
    try:
        prepare(case, say)
    except FreeDimensions as error:
        raise InputError(f"{error}\nHere, give each as --shape NAME=SIZE.") from None
    return case


def _values(settings: list[str]) -> dict[str, object]:
    """Reads words such as `sr=16000` and `size=[480,640]`, as an SLO file's `values`."""
    values = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        try:
            values[name] = json.loads(text) if text.startswith("[") else text
        except ValueError:
            text = ""
        if not (name and text):
            raise InputError(f"--value: write NAME=VALUE, such as sr=16000 or size=[480,640], not '{setting}'.")
    return values


def _ranking(results: list[Result]) -> str:
    ranked = sorted((r for r in results if r.verdict == "pass"), key=lambda result: result.latency_p50_ms)
    columns = columns_for(result.metrics for result in ranked)
    rows = [
        [
            str(rank),
            r.provider,
            *metric_cells(r.metrics, columns),
            f"{r.latency_p50_ms / ranked[0].latency_p50_ms:.2f}x",
        ]
        for rank, r in enumerate(ranked, 1)
    ]
    table = [render_table(("rank", "provider"), (*columns.values(), "p50 / best"), rows)] if rows else []
    others = [f"{r.provider}: {r.verdict}: {r.message}" for r in results if r.verdict != "pass"]
    warnings = dict.fromkeys(f"warning: {warning}" for result in results for warning in result.warnings)
    return "\n".join([*table, *others, *warnings])


def run_tune(args: Namespace) -> int:
    case = _tuned_case(absolute(args.file), args.case)
    output = None if args.output is None else _writable(absolute(args.output))
    goal, settings = goal_of(case, args.metric), settings_of(case, args.tries, say)
    prepare(case, say)  # so that bad input costs no device's time
    options = Options(default_runtime(), allowed=allowed_problems(args.allow, "--allow"))
    lab = Lab(Inventory.open(args.devices_file))
    targets = _targets(lab.inventory, args.devices, case)
    if len(case.keys.providers or ()) > 1 and not {"provider", "providers"} & settings[0].keys.keys():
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
    if any("input" in error.causes for one in devices for error in one.errors.values()):
        return 2
    return 0 if all(one.standings.best and not one.errors for one in devices) else 1


def _tuned_case(path: Path, name: str | None) -> ModelCase:
    cases = {case.name: case for case in read_slo_file(path, [ModelKeys])}
    if name is None and len(cases) > 1:
        raise InputError(f"{shown(path)} has several cases. Choose one with --case: {', '.join(cases)}.")
    if name is not None and name not in cases:
        raise InputError(f"--case: {shown(path)} has no case '{name}'. {suggest(name, cases)}")
    return cases[name or next(iter(cases))]


def _writable(path: Path) -> Path:
    if path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"-o: '{shown(path)}' is not the name of a JSON file. Give one such as tuned.json.")
    return checked_output(path, summary.SIGNATURE)


def _targets(inventory: Inventory, selector: str | None, case: ModelCase) -> list[Target]:
    targets = chosen_targets(inventory, selector, _ONLY_HOST)
    if not case.keys.devices:
        return targets
    where = case.origin.where("devices")
    if targets := narrowed(targets, inventory.terms(case.keys.devices, where)):
        return targets
    raise InputError(f"{where}: the case is for none of the selected devices. Change 'devices' or --devices.")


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
