"""A runner that is ready on a device."""

from __future__ import annotations

from abc import ABC, abstractmethod

from phonerack.devices.base import Marker
from phonerack.errors import InputError, InternalError
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.support.json_type import Json


class Runner(ABC):
    address: str
    """Its Android package, or the path of its interpreter."""
    runtime_size_bytes: int | None = None
    was_installed = False
    warning: str | None = None
    refusal: str | None = None
    libraries: frozenset[str] | None = None
    """The names of the native libraries in its APK, if it has one."""
    operator_libraries: tuple[str, ...] = ()
    """The libraries in its APK that it registers for `custom_ops`."""

    @abstractmethod
    def launch(self, request: Json) -> Transcript:
        """Returns once the runner has ended: the transcript has either a result or a crash."""

    @abstractmethod
    def command(self) -> str:
        """Returns a command for a person's shell on this machine, which launches the request on its stdin."""

    def require_launchable(self) -> None:
        if self.refusal:
            raise InputError(self.refusal)

    def log(self, transcript: Transcript) -> str:
        """Returns what that launch logged."""
        return transcript.stderr

    def install(self) -> None:
        return

    def remove_if_damaged(self) -> list[str]:
        return []

    def collect(self, marker: Marker, index: int) -> Transcript | None:
        """Returns one launch of a detached job, or None if the job was stopped before that launch was over."""
        raise InternalError(f"{self.address} runs no detached jobs. This is a bug in phonerack.")
