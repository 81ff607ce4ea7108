"""The lines for devices.yaml that follow from the checks."""

from __future__ import annotations

import json
from collections.abc import Sequence

from phonerack.doctor.checks import Chart
from phonerack.spec.devices import DevicesFile


def devices_yaml(charts: Sequence[Chart], file: DevicesFile) -> list[str]:
    """Lists each phone that is not listed yet, or that needs a setting. Returns no lines if there is nothing to add."""
    lines = []
    for name in dict.fromkeys(chart.target.name for chart in charts):
        pool = [chart for chart in charts if chart.target.name == name]
        waits_s = [chart.settings["settle_s"] for chart in pool if "settle_s" in chart.settings]
        listed = file.devices.get(name)
        serials = listed.all_serials if listed else sorted(pool[0].target.serials)
        if serials and (waits_s or not listed):
            # JSON's quotes are YAML's too, and keep a serial such as 0123456 from being read as a number.
            address = f"serial: {json.dumps(serials[0])}" if len(serials) == 1 else f"serials: {json.dumps(serials)}"
            lines += [f"  {json.dumps(name)}:", f"    {address}"]
            if waits_s:
                lines.append(f"    settle_s: {max(waits_s)}")
    if lines:
        lines.insert(0, "devices:")
        if file.discovers and not file.discover:  # listing a first phone would otherwise hide all the others
            lines.insert(0, "discover: true")
    if limits_c := [chart.settings["max_temperature_c"] for chart in charts if "max_temperature_c" in chart.settings]:
        lines += ["readiness:", f"  max_temperature_c: {min(limits_c)}"]
    return lines
