"""What the doctor found on a device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from phonerack.devices.targets import Target, Unit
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
class Chart:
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
