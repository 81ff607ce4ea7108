"""What the doctor found on each device, and the text and the lines for devices.yaml that follow from it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from phonerack.devices.targets import Target, Unit
from phonerack.spec.devices import DevicesFile
from phonerack.support.json_type import Json

Status = Literal["ok", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Diagnosis:
    """`ok` leaves nothing to fix. With a `warn`, tests run but may mislead or lack something. With a `fail`, they may
    not run. A `skip` does not apply to this device, or needs a check that failed."""

    status: Status
    message: str
    settings: dict[str, int] = field(default_factory=dict)
    """The keys of devices.yaml that this device should have."""
    blocked_by: str | None = None
    """For a skip: the id of the failed check that it needed."""


def blocked(by: str) -> Diagnosis:
    return Diagnosis("skip", f"it needs the check '{by}', which failed.", blocked_by=by)


@dataclass
class DeviceReport:
    """One device's checks, and the raw answers behind them. Both are by the check's id."""

    target: Target
    unit: Unit
    checks: dict[str, Diagnosis] = field(default_factory=dict)
    answers: dict[str, list[Json]] = field(default_factory=dict)

    @property
    def device(self) -> str:
        return self.target.label(self.unit)

    @property
    def has_failed(self) -> bool:
        return any(check.status == "fail" for check in self.checks.values())

    @property
    def settings(self) -> dict[str, int]:
        return {key: value for check in self.checks.values() for key, value in check.settings.items()}

    def record(self) -> Json:
        checks = [{"id": name, "status": one.status, "message": one.message} for name, one in self.checks.items()]
        return {"device": self.device, "checks": checks}


def render(reports: Sequence[DeviceReport], file: DevicesFile) -> str:
    lines = []
    for report in reports:
        width = max(map(len, report.checks))
        lines.append(report.device)
        lines += [f"  {check.status:<4}  {name:<{width}}  {check.message}" for name, check in report.checks.items()]
        lines.append("")
    counts = Counter(check.status for report in reports for check in report.checks.values())
    tally = f"{counts['ok']} ok, {counts['warn']} warn, {counts['fail']} fail, {counts['skip']} skip."
    lines.append(tally if counts["warn"] or counts["fail"] else f"{tally} There is nothing to fix.")
    if advice := devices_yaml(reports, file):
        return "\n".join([*lines, "Add these lines to devices.yaml:", "", *advice])
    return "\n".join([*lines, "There is nothing to add to devices.yaml."])


def devices_yaml(reports: Sequence[DeviceReport], file: DevicesFile) -> list[str]:
    """Lists each phone that is not listed yet, or that needs a setting. Returns no lines if there is nothing to add."""
    lines = []
    for name in dict.fromkeys(report.target.name for report in reports):
        pool = [report for report in reports if report.target.name == name]
        waits_s = [report.settings["settle_s"] for report in pool if "settle_s" in report.settings]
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
    if limits_c := [
        report.settings["max_temperature_c"] for report in reports if "max_temperature_c" in report.settings
    ]:
        lines += ["readiness:", f"  max_temperature_c: {min(limits_c)}"]
    return lines
