"""`phonerack limits`: the limits that a run's results suggest, and writing them into the SLO files."""

from __future__ import annotations

import itertools
import math
from argparse import Namespace
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from phonerack.cli.common import say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, parse_selector
from phonerack.errors import InputError, Unavailable
from phonerack.kinds import all_keys, kind_of, load_cases
from phonerack.report.launch_votes import launch_values
from phonerack.report.results_file import Record, read_records, refusing_damage
from phonerack.report.standing import device_label, verdict_text, was_rerun
from phonerack.report.terminal import render_table
from phonerack.spec.devices import find_devices_file, load_devices_file
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.spec.metrics import METRICS, PERCENTILES, PROMPT_RATE, Metric, Topic, metrics_needing, metrics_of
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.slo_edit import limit_text, write_limits
from phonerack.support.paths import absolute, shown, stable_name
from phonerack.support.progress import Progress
from phonerack.verdict import limits as headroom
from phonerack.verdict.limits import DEFAULT_HEADROOM_PERCENT
from phonerack.verdict.numbers import number_text
from phonerack.verdict.result import place_text

_LATENCY = (*PERCENTILES, "latency_mean_ms")
_MEMORY = ("peak_memory_mb", "model_memory_mb")
_TOO_SLOW = {"slo", "regression"}
_STEADY_LAUNCHES = 3
_LOOSE_PERCENT = 200


@dataclass(frozen=True)
class Suggestion:
    """A limit for one metric, with the result that it comes from."""

    metric: str
    limit: float
    measured: float
    headroom_percent: float
    launches: int
    bound: str
    """`min` or `max`."""
    place: str


@dataclass(frozen=True)
class Measured:
    """What a limit needs to know of one result."""

    device: str
    provider: str
    values: dict[str, float]
    """In a pool, each is the worse of the two phones that ran the test."""
    launches: list[dict[str, float]]
    table: dict[str, Metric]
    model_sha256: str | None
    work_sha256: str | None
    """A stored result may lack this."""

    def suggestion(self, metric: str, headroom_percent: float) -> Suggestion:
        launches = [launch[metric] for launch in self.launches if metric in launch]
        unseen = headroom.UNSEEN_MEMORY_SCATTER if metric in _MEMORY else headroom.UNSEEN_TIME_SCATTER
        percent = max(headroom_percent, headroom.needed_headroom_percent(launches, unseen))
        value, is_minimum = self.values[metric], self.table[metric].higher_is_better
        limit, place = headroom.limit_with(value, percent, is_minimum), place_text(self.device, self.provider)
        return Suggestion(metric, limit, value, percent, len(launches), "min" if is_minimum else "max", place)


@dataclass
class CaseResults:
    """The results of one case, on all its devices and providers."""

    file: str
    name: str
    usable: list[Measured] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)
    """Each device that has a result, usable or not."""
    unknown: list[str] = field(default_factory=list)
    """The tests that may be slower than all the usable ones, because the lab kept them from being measured well."""
    limited: set[str] = field(default_factory=set)
    """The metrics that had a limit in the run."""

    def metrics(self, limited: Collection[str]) -> list[str]:
        """Returns the subject's own, or else those of latency and memory that have a limit, or the usual ones."""
        if own := sorted({name for one in self.usable for name in one.values} - METRICS.keys()):
            return [name for name in own if not name.endswith(("cpu_ms", ".cpu_time_ms")) or name in limited]
        latency = [name for name in _LATENCY if name in limited]
        tokens = [name for name in metrics_needing("generate") if any(name in one.values for one in self.usable)]
        tokens = [name for name in tokens if name != PROMPT_RATE or name in limited]  # the first token's time says it
        memory = [name for name in _MEMORY if name in limited]
        # A stored result may have only the whole process's memory.
        has_own_memory = all("model_memory_mb" in one.values for one in self.usable)
        usual_memory = "model_memory_mb" if has_own_memory else "peak_memory_mb"
        return [*(latency + tokens or ["latency_p90_ms"]), *(memory or [usual_memory])]

    def worst(self, metric: str, headroom_percent: float, devices: Collection[str]) -> Suggestion | None:
        """Returns the limit that all these devices keep to, or None if one of their results lacks the metric."""
        results = [one for one in self.usable if one.device in devices]
        if not results or any(one.values.get(metric, 0) <= 0 for one in results):
            return None
        choose = min if results[0].table[metric].higher_is_better else max
        return choose((one.suggestion(metric, headroom_percent) for one in results), key=lambda one: one.limit)


def run_limits(args: Namespace) -> int:
    headroom_percent = DEFAULT_HEADROOM_PERCENT if args.headroom is None else _percent(args.headroom)
    folder = absolute(args.folder)
    cases = _read_cases(folder, say)
    targets = Inventory(load_devices_file(find_devices_file(None)), Path.cwd(), discovered=[]).everything()
    rows = [row for case in cases for row in _rows(case, targets, headroom_percent)]
    if not rows:
        raise Unavailable(f"no result in {shown(folder)} can set a limit. Mend the tests, and run them again.")
    show(render_table(("case", "device or tag", "metric"), ("measured", "launches", "headroom", "limit"), rows))
    if any(len(one.launches) < _STEADY_LAUNCHES for case in cases for one in case.usable):
        say("note: one or two launches hide the scatter, so they get more headroom. 'launches: 10' measures it well")
    for case in cases:
        _warn_of_scatter(case)
    return _write(cases, targets, headroom_percent) if args.write else 0


def _percent(text: str) -> float:
    try:
        if 0 <= (percent := float(text.removesuffix("%"))) <= 10_000:
            return percent
    except ValueError:
        pass
    raise InputError(f"--headroom: give a percentage from 0 to 10000, such as 25, not '{text}'.")


def _read_cases(folder: Path, progress: Progress) -> list[CaseResults]:
    cases: dict[tuple[str, str], CaseResults] = {}
    for where, record in read_records(folder, progress):
        with refusing_damage(where):
            key = record["id"].partition("::")[0], record["case"]
            if not was_rerun(record):
                _add(cases.setdefault(key, CaseResults(*key)), record, progress)
    return list(cases.values())


def _add(case: CaseResults, record: Record, progress: Progress) -> None:
    case.devices.add(record["device"])
    if record["verdict"] == "skip":
        return
    if _is_wrong(record):
        progress(f"left out: {record['id']} is {verdict_text(record)}, so its speed says nothing")
    elif record["verdict"] == "error" or record.get("waived"):
        progress(f"left out: {record['id']} is {verdict_text(record)}, so it was not measured well")
        case.unknown.append(device_label(record))
    else:
        case.usable.append(_measured(record))
        case.limited |= {limit["metric"] for limit in record.get("limits", ())}


def _is_wrong(record: Record) -> bool:
    """Whether it crashed, gave wrong answers, or did not run on its provider."""
    judged: Iterable[Record] = (*record.get("limits", ()), *record["comparisons"])
    failed = {METRICS[one["metric"]].topic for one in judged if one["verdict"] == "fail" and one["metric"] in METRICS}
    has_other_cause = record["verdict"] == "fail" and not set(record["causes"]) <= _TOO_SLOW
    return has_other_cause or bool(failed & {Topic.PLACEMENT, Topic.ACCURACY})


def _measured(record: Record) -> Measured:
    table = metrics_of([record])
    values = {name: float(value) for name, value in record["metrics"].items() if name in table}
    for name, value in (record.get("second_phone") or {}).get("metrics", {}).items():
        if name in values:
            values[name] = (min if table[name].higher_is_better else max)(values[name], value)
    if not all(map(math.isfinite, values.values())):
        raise ValueError("a metric is not a number")
    digests = record.get("model", {}).get("sha256"), record.get("work_sha256")
    return Measured(record["device"], record["provider"] or "", values, launch_values(record), table, *digests)


def _rows(case: CaseResults, targets: list[Target], headroom_percent: float) -> Iterator[list[str]]:
    groups = {device: {device} for device in sorted(case.devices)}
    for target in targets:
        for tag in target.tags:
            groups.setdefault(f"{tag} (tag)", set()).add(target.name)
    for group, devices in groups.items():
        for metric in case.metrics(case.limited):
            if one := case.worst(metric, headroom_percent, devices):
                numbers = number_text(one.measured), str(one.launches), f"{one.headroom_percent:.0f} %"
                yield [f"{case.file}::{case.name}", group, metric, *numbers, f"{one.bound} {limit_text(one.limit)}"]


def _warn_of_scatter(case: CaseResults) -> None:
    for result, metric in itertools.product(case.usable, case.metrics(case.limited)):
        if result.values.get(metric, 0) > 0 and result.suggestion(metric, 0).headroom_percent > _LOOSE_PERCENT:
            say(
                f"warning: {case.file}::{case.name}: {metric} scatters so much on {result.device} that its limit"
                " catches little. Stop other work on that device, and measure again with 'launches: 10'"
            )


def _write(cases: list[CaseResults], targets: list[Target], headroom_percent: float) -> int:
    names = dict.fromkeys(results.file for results in cases if results.file.endswith(SLO_SUFFIXES))
    if not names:
        raise InputError("--write: no result of this run comes from an SLO file. Copy the limits into your tests.")
    paths = {name: _find(name) for name in names}
    loaded = {(name, case.name): case for name, path in paths.items() for case in load_cases(path)}
    changes: dict[Path, dict[tuple[str, str], dict[str, float]]] = {}
    lines, status = [], 0
    heirs = {base.resolve(): name for (name, _), case in loaded.items() for base in case.origin.bases}
    for results in (results for results in cases if results.file in paths):
        label, case = f"{results.file}::{results.name}", loaded.get((results.file, results.name))
        obstacle = _obstacle(results, case, heirs.get(paths[results.file].resolve()))
        if obstacle or case is None:
            lines.append(f"not written: {label}: {obstacle}")
            status = 1
            continue
        if absent := _absent_devices(case, results, targets):
            lines.append(f"warning: {label} did not run on {', '.join(absent)}, where these limits will apply too")
        for metric in results.metrics({*case.keys.max, *case.keys.min}):
            one = results.worst(metric, headroom_percent, results.devices)
            if one is None:
                lines.append(f"no limit: {label}: {metric} was not measured on every device")
                continue
            current = getattr(case.keys, one.bound).get(metric)
            is_tighter = current is None or (one.limit > current if one.bound == "min" else one.limit < current)
            if is_tighter:
                changes.setdefault(paths[results.file], {}).setdefault((case.name, one.bound), {})[metric] = one.limit
            lines.append(_outcome(label, one, current, is_tighter))
    write_limits(changes, all_keys())
    show("\n".join(["", *lines]))
    return status


def _find(name: str) -> Path:
    """Returns an SLO file. A result names it from the project's root, which is here or above."""
    for folder in Path.cwd(), *Path.cwd().parents:
        if (folder / name).is_file() and stable_name(folder / name) == name:
            return folder / name
    raise InputError(
        f"--write: {name} was not found, so no file was changed. Run this in the folder that its path starts from:"
        " the one with devices.yaml or .git, or else the one in which pytest ran."
    )


def _obstacle(results: CaseResults, case: Case | None, heir: str | None) -> str | None:
    """Says why a case's limits cannot be written, if they cannot. `heir` is a file that extends its own."""
    if case is None:
        return "the file no longer has this case. Run the tests again"
    if results.unknown:
        return f"its worst device is not known, because {', '.join(results.unknown)} was left out. Run it again"
    if not results.usable:
        return "none of its results can set a limit. Mend it, and run it again"
    if change := _change_since(results, case):
        return change
    return f"{heir} extends this file, and would get its limits. Copy them by hand" if heir else None


def _change_since(results: CaseResults, case: Case) -> str | None:
    """Says why the results are not those of the case as it is today, or returns None if they are."""
    for one in results.usable:
        if case.keys.named_providers and one.provider not in case.keys.named_providers:
            return f"the run measured it on {one.provider}, which it no longer names. Run the tests again"
        try:
            today = kind_of(case).prepare(case, one.provider, Runtime(), say)
        except InputError as error:
            return f"it is not known whether the run measured what it names today: {error}"
        if one.model_sha256 != today.sha256:
            return f"the run measured another model than today's {today.name}. Run the tests again"
        if one.work_sha256 not in (None, today.details().get("work_sha256")):
            return "the run measured it with other inputs or settings than it has today. Run the tests again"
    return None


def _absent_devices(case: Case, results: CaseResults, targets: list[Target]) -> list[str]:
    terms = parse_selector(case.keys.devices or ["all"], case.origin.where("devices"))
    return [
        target.name
        for target in targets
        if target.is_in_all and target.chosen_by(terms) and target.name not in results.devices
    ]


def _outcome(label: str, one: Suggestion, current: float | None, is_written: bool) -> str:
    source, old = one.place, "none" if current is None else limit_text(current)
    if is_written:
        return f"wrote: {label}: {one.bound} {one.metric} {limit_text(one.limit)}, from {source} (it was {old})"
    return f"kept: {label}: {one.bound} {one.metric} {old}. The limit from {source} is no tighter"
