"""The files that one test has put on a device, so that no verdict rests on a damaged copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from phonerack.devices.base import Device, StoredFile
from phonerack.errors import DeviceFault, FilesChanged
from phonerack.support.cache import file_sha256
from phonerack.support.paths import shown


class Installed(Protocol):
    """Something on a device that is no plain file, such as an app."""

    def install(self) -> None:
        """Puts it there, unless the device has it."""

    def remove_if_damaged(self) -> list[str]:
        """Verifies the device's copy. Returns, in words, what was damaged and has been removed."""


class DeviceFiles:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.pushed_bytes = 0
        self._digests: dict[StoredFile, str] = {}
        self._programs: list[Installed] = []

    def put(self, files: Sequence[StoredFile]) -> list[str]:
        """Pushes those that the device lacks, and returns the path of each on it."""
        self._digests |= {file: file_sha256(file.source) for file in files}
        paths, pushed_bytes = self.device.store(files)
        self.pushed_bytes += pushed_bytes
        return paths

    def put_again(self) -> None:
        """A later test on the device may have removed them, to make room."""
        for program in self._programs:
            program.install()
        self.device.store([file for file in self._digests if not file.is_evictable])

    def add(self, program: Installed) -> None:
        self._programs.append(program)

    def require_unchanged(self) -> None:
        """Raises FilesChanged if a file on this machine is no longer what was pushed."""
        for file, sha256 in self._digests.items():
            if not file.is_evictable and (not file.source.is_file() or file_sha256(file.source) != sha256):
                raise FilesChanged(f"{shown(file.source)} was changed or damaged while it was being tested. Run again.")

    def damage(self) -> DeviceFault | None:
        """Has the device remove its damaged copies. Returns the fault, if it had any."""
        damaged = [file.words for file in self.device.remove_damaged(list(self._digests))]
        damaged += [words for program in self._programs for words in program.remove_if_damaged()]
        if not damaged:
            return None
        return DeviceFault(
            f"{self.device.name} had a damaged copy of {' and '.join(dict.fromkeys(damaged))}, which was removed. If"
            " that happens again, check its storage."
        )
