"""`phonerack bench`"""

from __future__ import annotations

import json
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from phonerack.cli.common import parse_shapes, say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target
from phonerack.errors import InputError
from phonerack.gate.at_once import at_once
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options, allowed_problems
from phonerack.report.progress_lines import progress_lines
from phonerack.report.terminal import columns_for, metric_cells, render_table
from phonerack.spec.runtime import default_runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import ModelCase, make_case
from phonerack.subjects.model.kind import ModelKind
from phonerack.subjects.model.workloads.kinds import prepare
from phonerack.support.progress import Progress
from phonerack.verdict.result import Result


def run(args: Namespace) -> int:
    case = _case(args)
    inventory = Inventory.open(args.devices_file)
    options = Options(default_runtime(), allowed=allowed_problems(args.allow, "--allow"), only_warns=True)
    lab = Lab(inventory)

    def measure(target: Target, progress: Progress) -> list[Result]:
        with closing(Gate(lab, target, options, progress)) as gate:
            return [gate.run(case.name, case, ModelKind(), provider) for provider in case.providers(target.kind)]

    by_device = at_once(chosen_targets(inventory, args.devices), measure, lambda name: progress_lines(name, say))
    results = [result for own in by_device for result in own]
    if args.json:
        show(json.dumps([result.as_dict() for result in results]))
    else:
        show("\n".join(f"{own[0].device}\n{_ranking(own)}\n" for own in by_device))
    return 0 if all(result.verdict in ("pass", "skip") for result in results) else 1


def _case(args: Namespace) -> ModelCase:
    keys = {"model": args.model, "shapes": parse_shapes(args.shape, "--shape"), "threads": args.threads}
    keys |= {"values": _values(args.value), "signature": args.signature}
    case = make_case(Path(args.model).stem, keys, Origin("bench", Path.cwd()))
    try:
        prepare(case, say)
    except InputError as error:
        hint = "\nHere, give each as --shape NAME=SIZE." if "shapes: {" in str(error) else ""
        raise InputError(f"{error}{hint}") from None
    return case


def _values(settings: list[str]) -> dict[str, object]:
    """Words such as `sr=16000` and `size=[480,640]`, as an SLO file's `values`."""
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


def chosen_targets(inventory: Inventory, selector: str | None) -> list[Target]:
    if selector is None and not any(target.is_in_all for target in inventory.everything()):
        say("no phone was found, so this machine is measured")
        selector = "host"
    targets = inventory.select("all" if selector is None else selector)
    for note in inventory.notes:
        say(f"note: {note}")
    return targets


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
