"""A runner, as a device has it."""

from __future__ import annotations

from dataclasses import dataclass

from phonerack.subjects.model.protocol.transcript import Transcript


@dataclass(frozen=True)
class Runner:
    """A runner that is ready on a device."""

    address: str
    """Its Android package, or the path of its interpreter."""
    runtime_size_bytes: int | None = None
    was_installed: bool = False
    packages: str | None = None
    """A folder that goes first on the interpreter's path."""
    warning: str | None = None
    release: str | None = None
    """The version of its AARs, where the runtime in them reports another."""
    trace_property: str | None = None
    """The Android property to turn on for a profiled launch, if the profile is in the system's trace."""
    operator_libraries: tuple[str, ...] = ()
    """The libraries in its APK that it registers for `custom_ops`."""

    def labelled(self, transcript: Transcript) -> Transcript:
        if self.release and "version" in transcript.runtime:
            transcript.runtime |= {"version": self.release, "reported_version": transcript.runtime["version"]}
        return transcript
