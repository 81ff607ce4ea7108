"""`phonerack limits`"""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from phonerack.cli.common import say, show
from phonerack.cli.suggested_limits import CaseResults, Suggestion, read_cases
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, parse_selector
from phonerack.errors import InputError, Unavailable
from phonerack.kinds import all_keys, kind_of, load_cases
from phonerack.report.terminal import render_table
from phonerack.spec.devices import find_devices_file, load_devices_file
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.slo_edit import limit_text, write_limits
from phonerack.support.paths import absolute, shown, stable_name
from phonerack.verdict.headroom import DEFAULT_HEADROOM_PERCENT
from phonerack.verdict.numbers import number_text

_STEADY_LAUNCHES = 3
_LOOSE_PERCENT = 200


def run(args: Namespace) -> int:
    headroom_percent = DEFAULT_HEADROOM_PERCENT if args.headroom is None else _percent(args.headroom)
    folder = absolute(args.folder)
    cases = read_cases(folder, say)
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
        if case is None or results.unknown or not results.usable:
            lines.append(f"not written: {label}: {_obstacle(results, case)}")
            status = 1
            continue
        if change := _change_since(results, case):
            lines.append(f"not written: {label}: {change}")
            status = 1
            continue
        if heir := heirs.get(paths[results.file].resolve()):
            lines.append(f"not written: {label}: {heir} extends this file, and would get its limits. Copy them by hand")
            status = 1
            continue
        if absent := _absent_devices(case, results, targets):
            lines.append(f"warning: {label} did not run on {', '.join(absent)}, where these limits will apply too")
        for metric in results.metrics({*case.keys.max}):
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
    """A result names its file from the project's root, which is here or above."""
    for folder in Path.cwd(), *Path.cwd().parents:
        if (folder / name).is_file() and stable_name(folder / name) == name:
            return folder / name
    raise InputError(
        f"--write: {name} was not found, so no file was changed. Run this in the folder that its path starts from:"
        " the one with devices.yaml or .git, or else the one in which pytest ran."
    )


def _obstacle(results: CaseResults, case: Case | None) -> str:
    if case is None:
        return "the file no longer has this case. Run the tests again"
    if results.unknown:
        return f"its worst device is not known, because {', '.join(results.unknown)} was left out. Run it again"
    return "none of its results can set a limit. Mend it, and run it again"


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
