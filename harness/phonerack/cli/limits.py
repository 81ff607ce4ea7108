"""`phonerack limits`: the limits that a run or a history suggests, and writing them into the SLO files."""

from __future__ import annotations

import itertools
import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from phonerack.cli.common import say, show
from phonerack.devices.inventory import Inventory
from phonerack.devices.targets import Target, parse_selector
from phonerack.errors import InputError, Unavailable
from phonerack.history import store
from phonerack.kinds import all_keys, kind_of, load_cases
from phonerack.limits.sources import read_history, read_run
from phonerack.limits.suggestions import CaseResults, Suggestion
from phonerack.report import results_file
from phonerack.report.terminal import render_table
from phonerack.spec.devices import find_devices_file, load_devices_file
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.slo_edit import Changes, value_text, write_values
from phonerack.support.paths import absolute, shown, stable_name
from phonerack.verdict.limits import DEFAULT_HEADROOM_PERCENT
from phonerack.verdict.numbers import number_text
from phonerack.verdict.result import place_text

_STEADY_SAMPLES = 3
_LOOSE_PERCENT = 200


@dataclass(frozen=True)
class _Source:
    """How a run and a history differ to this command."""

    samples: str
    for_more_samples: str
    keeps_old_tests: bool


_RUN = _Source("launches", "Measure again with 'launches: 10'", keeps_old_tests=False)
_HISTORY = _Source("nights", "Ask again after ten more nights", keeps_old_tests=True)


def run_limits(args: Namespace) -> int:
    headroom_percent = DEFAULT_HEADROOM_PERCENT if args.headroom is None else _percent(args.headroom)
    folder = absolute(args.folder)
    source, cases = _read(folder)
    targets = Inventory(load_devices_file(find_devices_file(None)), Path.cwd(), discovered=[]).everything()
    rows = [row for case in cases for row in _rows(case, targets, headroom_percent)]
    if not rows:
        fix = "Mend the tests, and run them again" if cases else "Run some tests first"
        raise Unavailable(f"no result in {shown(folder)} can set a limit. {fix}.")
    show(render_table(("case", "device or tag", "metric"), ("measured", source.samples, "headroom", "limit"), rows))
    if any(len(one.samples) < _STEADY_SAMPLES for case in cases for one in case.usable):
        say(f"note: one or two {source.samples} hide the scatter, so they get more headroom. {source.for_more_samples}")
    for case in cases:
        _warn_of_scatter(case, source)
    return _write(cases, source, targets, headroom_percent) if args.write else 0


def _read(folder: Path) -> tuple[_Source, list[CaseResults]]:
    if (folder / results_file.FILE_NAME).is_file():
        return _RUN, read_run(folder, say)
    if (folder / store.FILE_NAME).is_file():
        return _HISTORY, read_history(store.History(folder, progress=say), say)
    raise InputError(
        f"{shown(folder)} has no {results_file.FILE_NAME} and no {store.FILE_NAME}. Name the folder of a run or of a"
        " history."
    )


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
                numbers = number_text(one.measured), str(one.samples), f"{one.headroom_percent:.0f} %"
                yield [f"{case.file}::{case.name}", group, metric, *numbers, f"{one.bound} {value_text(one.limit)}"]


def _warn_of_scatter(case: CaseResults, source: _Source) -> None:
    for result, metric in itertools.product(case.usable, case.metrics(case.limited)):
        if result.values.get(metric, 0) > 0 and result.suggestion(metric, 0).headroom_percent > _LOOSE_PERCENT:
            say(
                f"warning: {case.file}::{case.name}: {metric} scatters so much on {result.device} that its limit"
                f" catches little. Stop other work on that device. {source.for_more_samples}"
            )


def _write(cases: list[CaseResults], source: _Source, targets: list[Target], headroom_percent: float) -> int:
    cases = [results for results in cases if results.file.endswith(SLO_SUFFIXES)]
    paths = _slo_files(cases, source)
    loaded = {(name, case.name): case for name, path in paths.items() for case in load_cases(path)}
    changes: dict[Path, Changes] = {}
    lines, status = [], 0
    heirs = {base.resolve(): name for (name, _), case in loaded.items() for base in case.origin.bases}
    for stored in cases:
        label, case = f"{stored.file}::{stored.name}", loaded.get((stored.file, stored.name))
        if case is None and source.keeps_old_tests:
            lines.append(f"left out: {label} no longer exists")
            continue
        results = stored.on(case.keys.named_providers) if case else stored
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
                changes.setdefault(paths[results.file], {}).setdefault(case.name, {})[one.bound, metric] = one.limit
            lines.append(_outcome(label, one, current, is_tighter))
    write_values(changes, all_keys(), "Copy the limits from the table by hand.")
    show("\n".join(["", *lines]))
    return status


def _slo_files(cases: list[CaseResults], source: _Source) -> dict[str, Path]:
    """Returns the files by the names that results give them. Some of a history's may be gone, but not all."""
    if not cases:
        raise InputError("--write: none of these results comes from an SLO file. Copy the limits into your tests.")
    paths = {name: path for name in dict.fromkeys(results.file for results in cases) if (path := _find(name))}
    missing = [results.file for results in cases if results.file not in paths]
    if missing and not (paths and source.keeps_old_tests):
        raise InputError(
            f"--write: {missing[0]} was not found, so no file was changed. Run this in the folder that its path starts"
            " from: the one with devices.yaml or .git, or else the one in which pytest ran."
        )
    return paths


def _find(name: str) -> Path | None:
    """Returns an SLO file. A result names it from the project's root, which is here or above."""
    for folder in Path.cwd(), *Path.cwd().parents:
        is_file = os.path.isfile(folder / name)  # noqa: PTH113 - Path.is_file raises for some bad names
        if is_file and stable_name(folder / name) == name:
            return folder / name
    return None


def _obstacle(results: CaseResults, case: Case | None, heir: str | None) -> str | None:
    """Says why a case's limits cannot be written, if they cannot. `heir` is a file that extends its own."""
    if case is None:
        return "the file no longer has this case. Run the tests again"
    if results.unknown:
        places = ", ".join(itertools.starmap(place_text, results.unknown))
        return f"its worst device is not known, because {places} was left out. Run it again"
    if not results.usable:
        return "none of its results can set a limit. Mend it, and run it again"
    if change := _change_since(results, case):
        return change
    return f"{heir} extends this file, and would get its limits. Copy them by hand" if heir else None


def _change_since(results: CaseResults, case: Case) -> str | None:
    """Says why the results are not those of the case as it is today, or returns None if they are."""
    for one in results.usable:
        if case.keys.named_providers and one.provider not in case.keys.named_providers:
            return f"it was measured on {one.provider}, which it no longer names. Run the tests again"
        try:
            today = kind_of(case).prepare(case, one.provider, Runtime(), say)
        except InputError as error:
            return f"it is not known whether what it names today was measured: {error}"
        if one.model_sha256 != today.sha256:
            return f"{one.device} measured another model than today's {today.name}. Run the tests again"
        if one.work_sha256 not in (None, today.details().get("work_sha256")):
            return f"{one.device} measured it with other inputs or settings than it has today. Run the tests again"
    return None


def _absent_devices(case: Case, results: CaseResults, targets: list[Target]) -> list[str]:
    terms = parse_selector(case.keys.devices or ["all"], case.origin.where("devices"))
    return [
        target.name
        for target in targets
        if target.is_in_all and target.chosen_by(terms) and target.name not in results.devices
    ]


def _outcome(label: str, one: Suggestion, current: float | None, is_written: bool) -> str:
    source, old = one.place, "none" if current is None else value_text(current)
    if is_written:
        return f"wrote: {label}: {one.bound} {one.metric} {value_text(one.limit)}, from {source} (it was {old})"
    return f"kept: {label}: {one.bound} {one.metric} {old}. The limit from {source} is no tighter"
