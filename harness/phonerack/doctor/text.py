"""The doctor's output for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from phonerack.doctor.advice import devices_yaml
from phonerack.doctor.checks import Chart
from phonerack.spec.devices import DevicesFile


def render(charts: Sequence[Chart], file: DevicesFile) -> str:
    lines = []
    for chart in charts:
        width = max(map(len, chart.checks))
        lines.append(chart.device)
        lines += [f"  {check.status:<4}  {name:<{width}}  {check.message}" for name, check in chart.checks.items()]
        lines.append("")
    counts = Counter(check.status for chart in charts for check in chart.checks.values())
    tally = f"{counts['ok']} ok, {counts['warn']} warn, {counts['fail']} fail, {counts['skip']} skip."
    lines.append(tally if counts["warn"] or counts["fail"] else f"{tally} There is nothing to fix.")
    if advice := devices_yaml(charts, file):
        return "\n".join([*lines, "Add these lines to devices.yaml:", "", *advice])
    return "\n".join([*lines, "There is nothing to add to devices.yaml."])
