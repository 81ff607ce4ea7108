"""`phonerack bench`, which measures each provider of a model and then races those that work."""

from __future__ import annotations

import json
from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from phonerack.cli.common import at_once, chosen_targets, parse_shapes, say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target
from phonerack.errors import FreeDimensions, InputError
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options, allowed_problems
from phonerack.kinds import all_keys, kind_of
from phonerack.report.terminal import columns_for, metric_cells, render_table
from phonerack.spec.extends import claiming
from phonerack.spec.runtime import Runtime, default_runtime
from phonerack.spec.slo import Case, checked_case
from phonerack.spec.yaml_file import Origin
from phonerack.support.json_type import Json
from phonerack.support.progress import Progress, progress_lines
from phonerack.tune import summary
from phonerack.tune.race import Goal
from phonerack.tune.settings import Setting, goal_of
from phonerack.tune.tuner import Tuned, tune_on
from phonerack.verdict.numbers import change_text
from phonerack.verdict.regression import confirm
from phonerack.verdict.result import Result


@dataclass(frozen=True)
class Benched:
    """What one device showed."""

    results: list[Result]
    tuned: Tuned
    goal: Goal

    @property
    def is_sound(self) -> bool:
        has_raced = not (self.tuned.errors or self.tuned.rejected)
        return has_raced and all(result.verdict in ("pass", "skip") for result in self.results)

    def places(self) -> dict[str, Json]:
        """Returns how each provider did in the race, with the best first."""
        standings, places = self.tuned.standings, {}
        for setting, values in standings.values.items():
            best = standings.values[standings.best or setting]
            count = min(len(best), len(values))
            judged = confirm(best[:count], values[:count], 0, self.goal.metric)
            is_best = setting is standings.best
            places[setting.provider] = {
                "place": "best" if is_best else "tie" if setting in standings.ties else "behind",
                self.goal.metric.name: standings.value(setting),
                "change_percent": 0 if is_best else judged.change_percent,
                "interval_percent": None if is_best else judged.interval_percent,
                "app_code": self.tuned.app_code if is_best else None,
            }
        return places


def run_bench(args: Namespace) -> int:
    options = Options(default_runtime(), allowed=allowed_problems(args.allow, "--allow"), only_warns=True)
    case, inventory = _case(args, options.runtime), Inventory.open(args.devices_file)
    lab = Lab(inventory)
    devices = at_once(
        chosen_targets(inventory, args.devices),
        lambda target, progress: bench_on(lab, target, case, options, progress),
        lambda name: progress_lines(name, say),
    )
    if args.json:
        records = [one.as_dict() | {"race": own.places().get(one.provider)} for own in devices for one in own.results]
        show(json.dumps(records))
    else:
        show("\n".join(f"{own.tuned.device}\n{text(own)}\n" for own in devices))
    return 0 if all(own.is_sound for own in devices) else 1


def bench_on(lab: Lab, target: Target, case: Case, options: Options, progress: Progress) -> Benched:
    providers, goal = case.keys.providers_to_race(target.kind), goal_of(case, None)
    with closing(Gate(lab, target, options, progress)) as gate:
        results = [gate.run(case.name, case, kind_of(case), provider) for provider in providers]
    settings = [Setting({"providers": one.provider}, case, one.provider) for one in results if one.verdict == "pass"]
    tuned = tune_on(lab, target, settings, goal, options, progress) if settings else Tuned(target.name)
    return Benched(results, tuned, goal)


def text(benched: Benched) -> str:
    results, places = {result.provider: result for result in benched.results}, benched.places()
    columns = columns_for(one.metrics for one in results.values())
    metric = benched.goal.metric
    columns.pop("latency_p90_ms", None)  # it would be of other launches than the median beside it
    rows = [
        [
            place["place"],
            provider,
            *metric_cells(results[provider].metrics | {metric.name: place[metric.name]}, columns),
            change_text(place["change_percent"], place["interval_percent"]) if place["interval_percent"] else "-",
        ]
        for provider, place in places.items()
    ]
    headings = (*columns.values(), f"{metric.label.removesuffix(' ms')} against the best")
    lines = [render_table(("place", "provider"), headings, rows)] if rows else []
    if tied := [provider for provider, place in places.items() if place["place"] == "tie"]:
        lines.append(f"It is a tie between {' and '.join([next(iter(places)), *tied])}, as far as this run can tell.")
    lines += [f"{one.provider}: {one.verdict}: {one.message}" for one in results.values() if one.verdict != "pass"]
    lines += summary.left_out_lines(benched.tuned)
    lines += dict.fromkeys(f"warning: {warning}" for result in results.values() for warning in result.warnings)
    return "\n".join([*lines, *summary.app_code_lines(benched.tuned)])


def _case(args: Namespace, runtime: Runtime) -> Case:
    keys = {"model": args.model, "shapes": parse_shapes(args.shape, "--shape"), "threads": args.threads}
    keys |= {"values": _values(args.value), "signature": args.signature}
    given = {key: value for key, value in keys.items() if value}
    case = checked_case(claiming(all_keys(), given), Path(args.model).stem, given, Origin("bench", Path.cwd()))
    try:
        kind_of(case).prepare(case, "cpu", runtime, say)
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
