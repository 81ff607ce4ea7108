"""The page over all the nights of a history. Its markup, style and script are in page_parts."""

from __future__ import annotations

import base64
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np

from phonerack.errors import Unavailable
from phonerack.report.history.health import HEADINGS, rack_health, rack_nights
from phonerack.report.history.steps import Step, Values, find_steps
from phonerack.report.history.trends import Trend
from phonerack.report.html import PARTS, document
from phonerack.report.standing import NEEDS_ATTENTION
from phonerack.support.json_type import Json

_OWN_PARTS = Path(__file__).parent / "page_parts"
_KEPT_BITS = 0xFFFFFE00  # of a float32. They give more than four digits, and the rest would only be noise to pack


def page(trends: Sequence[Trend], warnings: list[str]) -> bytes:
    try:
        steps = find_steps(trends)
    except Unavailable as error:
        steps, warnings = [], [*warnings, f"warning: {error}"]
    nights = rack_nights(trends)
    latest = [trend for trend in trends if not trend.is_forgotten and trend.points[-1].at >= nights[-1]]
    return document(
        _OWN_PARTS / "history.html",
        [PARTS / "page.css", _OWN_PARTS / "history.css"],
        [PARTS / "tables.js", PARTS / "plots.js", _OWN_PARTS / "history.js"],
        _data(trends, steps),
        nights=nights,
        tests=len(trends),
        counts=Counter(trend.points[-1].verdict for trend in latest),
        red=[(trend, _red_since(trend)) for trend in latest if trend.points[-1].verdict in NEEDS_ATTENTION],
        moves=_moves(steps),
        headings=HEADINGS,
        health=[one.cells() for one in rack_health(trends)],
        warnings=warnings,
        link=_link,
    )


def _link(test: str, metric: str | None = None) -> str:
    names = {"test": test} | ({"metric": metric} if metric else {})
    return "#" + urlencode(names, safe="/:", errors="replace", quote_via=quote)


def _red_since(trend: Trend) -> datetime:
    *_, first = itertools.takewhile(lambda point: point.verdict in NEEDS_ATTENTION, reversed(trend.points))
    return first.at


def _moves(steps: list[Step]) -> list[list[Step]]:
    """Returns the steps that one test took on one night together, with that of its main metric first."""
    together: dict[tuple[str, int], list[Step]] = defaultdict(list)
    for step in steps:
        together[step.test, step.index].append(step)
    return list(together.values())


def _data(trends: Sequence[Trend], steps: list[Step]) -> Json:
    """Each metric's values are packed by themselves, so that the page unpacks only those that it shows."""
    by_test: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        by_test[step.test].append(step)
    columns: dict[str, list[Values]] = defaultdict(list)
    sizes, tests = Counter[str](), []
    for trend in trends:
        tests.append(_test(trend, by_test[trend.test]) | {"offsets": [(name, sizes[name]) for name in trend.values]})
        for name, values in trend.values.items():
            columns[name].append(values)
            sizes[name] += len(values)
    return {"tests": tests, "values": [(name, _packed(np.concatenate(parts))) for name, parts in columns.items()]}


def _test(trend: Trend, steps: list[Step]) -> Json:
    points = trend.points
    marks = [(index, "accepted", point.acceptance) for index, point in enumerate(points) if point.acceptance]
    marks += [(index, "OS update", f"the OS became {points[index].os_build}") for index in trend.new_os()]
    marks += [(index, "test changed", "its files, settings or runtime changed") for index in trend.new_work()]
    marks += [(index, one.verdict, one.message) for index, one in enumerate(points) if one.verdict != "pass"]
    limited = dict.fromkeys(name for point in points for name in point.limits)
    return {
        "id": trend.test,
        "row": trend.row,
        "device": trend.device,
        "main": next(iter(trend.watched), None),
        "verdict": "forgotten" if trend.is_forgotten else points[-1].verdict,
        "minutes": np.diff([0, *(int(point.at.timestamp() // 60) for point in points)]).tolist(),
        "commits": " ".join(point.commit.replace(" ", "") for point in points),
        "marks": marks,
        "limits": [(name, _runs([point.limits.get(name) for point in points])) for name in limited],
        "steps": [(one.metric, one.index, one.is_worse, f"{one.size_text}, with {one.cause_text}") for one in steps],
    }


def _runs(values: list[float | None]) -> list[tuple[float | None, int]]:
    return [(value, len(list(run))) for value, run in itertools.groupby(values)]


def _packed(values: Values) -> str:
    """Returns rounded float32s, with the first bytes of all before their second bytes, which deflates better."""
    with np.errstate(over="ignore"):
        bits = (values.astype("<f4").view("<u4") + 0x100) & _KEPT_BITS
    return base64.b64encode(zlib.compress(bits.view(np.uint8).reshape(-1, 4).T.tobytes())).decode()
