"""The JSON that github-action-benchmark reads with `tool: customSmallerIsBetter`.

The action takes one direction for a whole file, and compares each value with the one before by their ratio.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from phonerack.errors import Unavailable
from phonerack.report.exports.rows import Row
from phonerack.spec.metrics import ACCURACY, AGREEMENT, DROP, METRICS, Sampling

_UNITS = {"ms": "ms", "mb": "MB", "mj": "mJ", "mw": "mW", "percent": "%", "hour": "%/h", "factor": "ratio"}
_COMPLEMENTS = {ACCURACY: "error_percent", AGREEMENT: "disagreement_percent"}
_EXTRA = ("verdict", "causes", "waived", "soc", "os_build", "runtime_version", "commit")


def as_github_benchmark(rows: Sequence[Row]) -> str:
    """A file stands for one commit, so of a history it has each test's latest night."""
    entries = []
    for test, row in {row.texts["id"]: row for row in rows}.items():
        extra = "\n".join(f"{column}: {row.texts[column]}" for column in _EXTRA if row.texts[column])
        for name, value in _smaller_is_better(row.metrics):
            unit = _UNITS.get(name.rpartition("_")[2], "count")
            entries.append({"name": f"{test} {name}", "unit": unit, "value": value, "extra": extra})
    if not entries:
        raise Unavailable("no result has a metric, so there is nothing to chart. Mend the tests, and run them again.")
    return json.dumps(entries, indent=2)


def _smaller_is_better(metrics: dict[str, float]) -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        can_be_negative = name == DROP or METRICS[name].sampling is Sampling.PER_TEST
        if name in _COMPLEMENTS:
            yield _COMPLEMENTS[name], round(100 - value, 10)
        elif name == "tokens_per_s" and value > 0:
            yield "per_token_ms", 1000 / value
        elif not (METRICS[name].higher_is_better or can_be_negative):
            yield name, value
