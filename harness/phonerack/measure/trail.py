"""A test's latest launches, so that a crash, a timeout or a lab error can be repeated by hand."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from phonerack.devices.base import Device
from phonerack.devices.runner import Runner
from phonerack.errors import HarnessError
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json


@dataclass(frozen=True)
class Tried:
    runner: Runner
    request: Json
    transcript: Transcript | None = None
    """None if the launch never reported."""

    def record(self, device: Device, may_ask_device: bool) -> Json:
        """Returns the field `reproduce` of a result."""
        transcript = self.transcript
        log = transcript.crash.log if transcript and transcript.crash else ""
        if transcript and not log and may_ask_device:
            with suppress(HarnessError):  # the verdict has its own message
                log = device.log(transcript)
        return {"command": device.launch_command(self.runner), "request": self.request, "log": log}


@dataclass
class Trail:
    last: Tried | None = None
    last_failed: Tried | None = None
