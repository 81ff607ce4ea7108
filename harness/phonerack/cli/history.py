"""`phonerack history`"""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Collection
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

from phonerack.cli.common import say, show
from phonerack.errors import InputError, suggest
from phonerack.history.store import FORMAT, Accepted, History, Night, acceptance_text
from phonerack.report.history.health import HEADINGS, rack_health
from phonerack.report.history.steps import LASTING_NIGHTS, Step, find_steps
from phonerack.report.history.trends import main_metric, read_trends
from phonerack.report.standing import verdict_text
from phonerack.report.terminal import render_table
from phonerack.spec.metrics import Metric, metrics_of
from phonerack.support.paths import absolute
from phonerack.verdict.numbers import number_text

_JSON_FORMAT = 1


def run_history(args: Namespace) -> int:
    actions = {"show": _show, "accept": _accept, "export": _export, "prune": _prune, "forget": _forget}
    return actions[args.action](History(absolute(args.folder), progress=say), args)


def _matching(history: History, text: str) -> list[str]:
    tests = history.tests()
    found = [text] if text in tests else [test for test in tests if text in test]
    if text and not found:
        raise InputError(f"no test's id has '{text}' in it. {suggest(text, tests)}")
    return found


def _show(history: History, args: Namespace) -> int:
    if args.json and not (args.devices or args.steps):
        raise InputError("--json goes with --devices or --steps. For the nights, use `phonerack history export`.")
    return (_devices if args.devices else _steps if args.steps else _trend)(history, args)


def _devices(history: History, args: Namespace) -> int:
    found = rack_health(read_trends(history, _matching(history, args.test), say))
    if args.json:
        show(json.dumps({"format": _JSON_FORMAT, "devices": [asdict(one) for one in found]}, indent=2))
    else:
        show(render_table(("device",), HEADINGS, (one.cells() for one in found)))
    return 0


def _steps(history: History, args: Namespace) -> int:
    tests = set(_matching(history, args.test))
    trends = read_trends(history, history.tests(), say)  # the others say whether every device moved
    if args.metric:
        _require_known(args.metric, {name for trend in trends for name in trend.values})
        trends = [replace(trend, watched=[args.metric]) for trend in trends if args.metric in trend.values]
    steps = [step for step in find_steps(trends) if step.test in tests]
    if args.json:
        show(json.dumps({"format": _JSON_FORMAT, "steps": [step.record() for step in steps]}, indent=2))
    elif steps:
        headings = ("first night", "test", "metric", "came with", "on", "commits")
        show(render_table(headings, ("step",), map(_step_row, steps)))
    else:
        show(f"no test shows a change of level that has lasted for {LASTING_NIGHTS} nights")
    return 0


def _step_row(step: Step) -> list[str]:
    where = [str(step.first_night.date()), step.test, step.metric]
    return [*where, step.cause_text, step.spread_text, step.commits_text, step.size_text]


def _require_known(metric: str, known: Collection[str]) -> None:
    if metric not in known:
        raise InputError(f"--metric: unknown metric '{metric}'. {suggest(metric, known)}")


def _trend(history: History, args: Namespace) -> int:
    tests = _matching(history, args.test)
    latest = [night for test in tests for night in history.nights(test, 1)]
    table = metrics_of(night.result for night in latest)
    measured = (name for night in latest for name in night.result["metrics"] if name in table)
    name = args.metric or main_metric(measured) or "latency_p50_ms"
    _require_known(name, table)
    metric, headers = table[name], (name, "level", "change")
    if len(tests) == 1:
        accepted = history.accepted(tests[0])
        nights = history.nights(tests[0], max(args.last, 1))
        rows = [[n.at, _commit(n), _verdict(n), _remark(n, nights), *_numbers(n, accepted, metric)] for n in nights]
        show(f"{tests[0]}\n{render_table(('night', 'commit', 'verdict', 'remark'), headers, rows)}")
        if accepted and accepted.night not in nights:
            show(f"the night of {accepted.night.at} was {acceptance_text(accepted.night.result)}")
    else:
        rows = [_latest_row(night, history.accepted(night.test), metric) for night in latest]
        show(render_table(("test", "latest night", "commit", "verdict", "last accept"), headers, rows))
    return 0


def _latest_row(night: Night, accepted: Accepted | None, metric: Metric) -> list[str]:
    accept = acceptance_text(accepted.night.result) if accepted else "-"
    return [night.test, night.at, _commit(night), _verdict(night), accept, *_numbers(night, accepted, metric)]


def _commit(night: Night) -> str:
    git = night.result.get("git")
    if not isinstance(git, dict):
        return "-"
    return str(git.get("commit"))[:10] + ("-dirty" if git.get("dirty") else "")


def _verdict(night: Night) -> str:
    try:
        return verdict_text(night.result)
    except (KeyError, TypeError):
        return "damaged"


def _remark(night: Night, nights: list[Night]) -> str:
    builds = [earlier.os_build for earlier in nights if earlier.id < night.id and earlier.os_build]
    is_new_build = builds and night.os_build and night.os_build != builds[-1]
    remarks = [acceptance_text(night.result)] if night.accept == night.id else []
    return ", ".join([*remarks, "new OS build"] if is_new_build else remarks)


def _numbers(night: Night, accepted: Accepted | None, metric: Metric) -> list[str]:
    value, level = night.result["metrics"].get(metric.name), accepted.level(metric.name) if accepted else None
    change = f"{100 * (value / level - 1):+.1f} %" if value is not None and level else "-"
    if value is not None and level is not None and (unit := metric.difference_unit):
        change = f"{value - level:+.2f} {unit}"
    return [*("-" if number is None else number_text(number) for number in (value, level)), change]


def _accept(history: History, args: Namespace) -> int:
    if not args.test:
        raise InputError("name the tests to accept, by their id or a part of it. '::' is a part of all.")
    status = 0
    for test in _matching(history, args.test):
        if night := history.accept_latest(test, args.reason):
            show(f"accepted {test} as it ran at {night.at}")
        else:
            show(
                f"not accepted: {test}: its latest night had findings other than regressions and new outputs, or a"
                " readiness problem was waived"
            )
            status = 1
    return status


def _forget(history: History, args: Namespace) -> int:
    if not (count := history.forget_device(args.device)):
        known = {str(night.result.get("device")) for night in history.expected_nights()}
        raise InputError(f"--device: the history has no device '{args.device}'. {suggest(args.device, known)}")
    show(f"{args.device} is no longer expected. The nights and accepted sides of its {count} test(s) are kept")
    return 0


def _export(history: History, args: Namespace) -> int:
    for test in _matching(history, args.test):
        for night in history.nights(test):
            show(json.dumps({"format": FORMAT, **asdict(night)}))
    return 0


def _prune(history: History, args: Namespace) -> int:
    if not 0 <= args.keep_days <= 36_500:
        raise InputError("--keep-days: give a number of days from 0 to 36500.")
    count, size_bytes = history.prune(datetime.now(UTC) - timedelta(days=args.keep_days))
    show(f"removed {count} nights, and {size_bytes / 1e6:.1f} MB of files that no accepted side needs")
    return 0
