"""A result, cut down to what report.html draws."""

from __future__ import annotations

import base64
import json
import math
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

from phonerack.report.export import timed_entries, trace, trace_name
from phonerack.report.grid import SettingTexts, settings_of, work_of
from phonerack.report.launch_votes import counted, launch_votes
from phonerack.report.one_value import bound_of, with_one_value, without_self_agreement
from phonerack.report.results_file import Record
from phonerack.report.standing import standing, standing_message, standing_text, whose_fault
from phonerack.report.tables import dated_change, headroom_of, result_columns
from phonerack.report.terminal import change_cell, could_miss_cell
from phonerack.spec.metrics import Metric, metrics_of
from phonerack.subjects.model.protocol.metrics import dropped_after, period_ns
from phonerack.verdict.numbers import beside, number_text, plus_minus
from phonerack.verdict.ranks import percentile

MAX_DRAWN_CALLS = 2000
_BINS = 48
_TAIL_SPREADS = 10
_SHORT_PROFILE = 20
_AS_THEY_ARE = (
    "warnings", "notes", "metrics", "trend", "sustained", "profile_totals", "accuracy",
    "changed_samples", "alongside", "reused_ab",
)  # fmt: skip


@dataclass(frozen=True)
class View:
    row: dict[str, Any]
    """What the grid and the table show."""
    metrics: dict[str, Metric]
    """The definitions of the metrics that it may have."""
    detail: str
    """As JSON, which the page parses only when the result is chosen. So are the two profiles."""
    profile: str
    short_profile: str
    trace: str
    """The trace's file, compressed and in base64, so that the page can give it out by itself."""
    work: SettingTexts
    settings: SettingTexts
    commit: str | None
    readings: list[tuple[Any, ...]]
    """For each launch: when it ended, the battery's and the skin's temperature, the charge, and the test's power."""


def view_of(measured: Record) -> View:
    record = with_one_value(measured)
    headline_metrics = without_self_agreement(record)["metrics"]
    launches, entries = record.get("launches") or [], timed_entries(record)
    table = metrics_of([record])
    calls_ns = _sorted_calls_ns(launches)
    row = {name: str(record[name] or "") for name in ("id", "case", "device", "provider")}
    summary = {
        "model": str((record.get("model") or {}).get("name") or record["case"]),
        "standing": standing(record),
        "verdict": standing_text(record),
        "fault": whose_fault(record),
        "is_expected": record.get("outcome") == "xfailed",
        "change": change_cell(record),
        "could_miss": could_miss_cell(record),
        "started": record.get("started"),
        **{name: headline_metrics.get(name) for name, metric in table.items() if metric.has_column},
    }
    if not record["provider"]:
        summary["headline"] = _headline(record)
    detail = {name: record[name] for name in _AS_THEY_ARE if record.get(name)} | {
        "message": standing_message(record),
        "about": _about(record),
        "uncertainties": {
            name: plus_minus(one) for name, one in (record.get("energy") or {}).get("uncertainties", {}).items()
        },
        "histogram": _histogram(calls_ns),
        "limits": [_limit(limit, table.get(limit["metric"])) for limit in record.get("limits") or ()],
        "comparisons": list(map(_comparison, record.get("comparisons") or ())),
        "votes": launch_votes(measured),
        "launch_medians_ms": [_median_ms(one) for one in calls_ns],
        "samples": _samples(launches),
        "paced": paced_calls(record),
        "old_sides": list(map(_old_side, record.get("old_sides") or ())),
        "trace": entries and trace_name(record),
    }
    return View(
        row | summary,
        table,
        detail=_json(detail),
        profile=_json(_operators(entries)),
        short_profile=_json(_operators(entries[:_SHORT_PROFILE])),
        trace=base64.b64encode(zlib.compress(json.dumps(trace(record)).encode())).decode() if entries else "",
        work=work_of(record),
        settings=settings_of(record),
        commit=_commit(record),
        readings=[_reading(launch, record) for launch in launches if launch.get("after")],
    )


def _headline(record: Record) -> str:
    """Returns the figure for the badge of a result that is no model's, such as `frame_ms 10`."""
    figures = (f"{one.label} {number_text(record['metrics'][one.name])}" for one in result_columns([record]))
    return next(figures, "")


def _operators(entries: list[Record]) -> list[Record]:
    """The spans are those of a single inference, so the page takes only the nodes' order from them."""
    return [
        {key: value for key, value in entry.items() if key != "spans_ms"}
        | {"start_ms": min((start_ms for start_ms, _ in entry["spans_ms"]), default=0)}
        for entry in entries
    ]


def _limit(limit: Record, metric: Metric | None) -> Record:
    bound = bound_of(limit)
    text, share = headroom_of(metric, limit["value"], bound, "min" in limit)
    return limit | {"bound": bound, "value_text": beside(limit["value"], bound), "headroom": text, "share": share}


def _comparison(one: Record) -> Record:
    return one | {"change": dated_change(one)}


def _commit(record: Record) -> str | None:
    if not (git := record.get("git")):
        return None
    branch = f" on {git['branch']}" if git.get("branch") else ""
    changes = ", with uncommitted changes" if git.get("dirty") else ""
    return f"commit {git['commit'][:10]}{branch}{changes}"


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _about(record: Record) -> str:
    runtime, info = record.get("runtime") or {}, record.get("device_info") or {}
    library = " ".join(filter(None, (runtime.get("name"), runtime.get("version"))))
    return ", ".join(filter(None, (info.get("model"), info.get("soc"), record.get("serial"), library, _commit(record))))


def _sorted_calls_ns(launches: list[Record] | None) -> list[list[int]]:
    """Returns the latencies of each launch that counted. Only a model's launches have any."""
    return [sorted(launch["latencies_ns"]) for launch in counted(launches) if launch.get("latencies_ns")]


def _samples(launches: list[Record]) -> dict[str, list[list[float]]]:
    """Returns, for each metric that a program printed, its samples in each launch that counted."""
    by_launch = [launch.get("samples", {}) for launch in counted(launches)]
    return {name: [samples.get(name, []) for samples in by_launch] for first in by_launch[:1] for name in first}


def _median_ms(ordered_ns: list[int]) -> float:
    return round(percentile(ordered_ns, 50) / 1e6, 5)


def _histogram(launches_ns: list[list[int]]) -> Record | None:
    """A long tail is counted apart from the bins, or it would squeeze all the other calls into the first."""
    calls_ns = sorted(call for launch in launches_ns for call in launch)
    if not calls_ns:
        return None
    first_ns, median_ns = calls_ns[0], percentile(calls_ns, 50)
    tail_from_ns = median_ns + _TAIL_SPREADS * max(median_ns - percentile(calls_ns, 5), median_ns / 100)
    body_ns = [call for call in calls_ns if call <= tail_from_ns]
    step_ns = max((body_ns[-1] - first_ns) / _BINS, first_ns / 5000, 1)
    counts = Counter(min(int((call - first_ns) / step_ns), _BINS - 1) for call in body_ns)
    return {
        "start_ms": first_ns / 1e6,
        "step_ms": step_ns / 1e6,
        "counts": [counts[index] for index in range(max(counts) + 1)],
        "tail": len(calls_ns) - len(body_ns),
        "slowest_ms": calls_ns[-1] / 1e6,
    }


def _old_side(side: Record) -> Record:
    medians_ms = {
        name: [_median_ms(one) for one in _sorted_calls_ns(side.get(key))]
        for name, key in {"old": "launches", "new": "new_launches"}.items()
    }
    olds, news = (
        [one.get("turns") for one in side.get(key) or () if not one.get("left_out")]
        for key in ("launches", "new_launches")
    )
    if olds and all(olds + news):  # the verdict is then of the turns, and not of the launches alone
        pairs = [(one["first"], one["second"]) for one in olds] + [(one["second"], one["first"]) for one in news]
        medians_ms = {name: [pair[index]["latency_p50_ms"] for pair in pairs] for index, name in enumerate(medians_ms)}
    return {
        "source": side["source"],
        "operators": side.get("operators", []),
        "changed_samples": side.get("changed_samples"),
        **medians_ms,
    }


def _reading(launch: Record, record: Record) -> tuple[Any, ...]:
    battery, thermal = launch["after"]["battery"], launch["after"]["thermal"]
    temperatures_c = thermal["battery_c"] or battery["temperature_c"], thermal["skin_c"] or thermal["cpu_c"]
    at = launch.get("ended") or record.get("started")
    return at, *temperatures_c, battery["level_percent"], record["metrics"].get("power_mw")


def paced_calls(record: Record) -> list[Record]:
    """Returns the calls of the test's own model and of each one alongside, leaving out those without a pace."""
    launches = counted(record.get("launches"))
    entries = [_paced_entry(None, record.get("period_ms"), launches)]
    for index, other in enumerate(record.get("alongside") or ()):
        own = [launch["alongside"][index] for launch in launches if launch.get("alongside")]
        entries.append(_paced_entry(index, other["period_ms"], own))
    return [entry for entry in entries if entry]


def _paced_entry(other: int | None, period_ms: float | None, launches: list[Record]) -> Record | None:
    """Returns one model's calls. Every late one is kept. Of too many others, each group's last to end is."""
    paced = (launch for launch in launches if launch.get("lags_ns"))
    calls = [call for launch in paced for call in zip(launch["lags_ns"], launch["latencies_ns"], strict=True)]
    if not (period_ms and calls):
        return None
    dropped = [dropped_after(*call, period_ns(period_ms)) for call in calls]
    late = [index for index, count in enumerate(dropped) if count]
    in_time = [index for index, count in enumerate(dropped) if not count]
    group = max(math.ceil(len(in_time) / MAX_DRAWN_CALLS), 1)
    groups = (in_time[first : first + group] for first in range(0, len(in_time), group))
    drawn = sorted([*late, *(max(indexes, key=lambda index: sum(calls[index])) for indexes in groups)])
    return {
        "other": other,
        "period_ms": period_ms,
        "made": len(calls),
        "late": len(late),
        "dropped": sum(dropped),
        "group": group,
        "calls": [
            [index + 1, round(calls[index][0] / 1e6, 4), round(sum(calls[index]) / 1e6, 4), dropped[index]]
            for index in drawn
        ],
    }
