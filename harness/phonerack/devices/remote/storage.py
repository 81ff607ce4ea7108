"""Our files on a device. They are named by their content, and the least recently used go when room is needed."""

from __future__ import annotations

import hashlib
import re
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shlex import quote

from phonerack.devices.base import StoredFile
from phonerack.devices.remote.link import CALL_TIMEOUT_S, PROBE_TIMEOUT_S, Link
from phonerack.errors import DeviceError, DeviceFault, HarnessError
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.support.progress import Progress

_SLOWEST_BYTES_PER_S = 500_000  # adb over poor Wi-Fi
_ANNOUNCED_BYTES = 5_000_000
_SPARE_MB = 500  # Android refuses installs well before its disk is full


def parse_free_mb(df: str) -> float | None:
    """Reads the free space from `df -k`, whose row may wrap after a long device name."""
    found = re.search(r"\s\d+\s+\d+\s+(\d+)\s+\d+%", df)
    return round(int(found[1]) * 1024 / BYTES_PER_MB, 1) if found else None


@dataclass(frozen=True)
class Spare:
    """Something of ours on a device that no test is using, and the command that removes it."""

    size_mb: float
    removal: str


def kilobytes_to_mb(kilobytes: str) -> float:
    return int(kilobytes) * 1024 / BYTES_PER_MB


class Storage:
    def __init__(self, link: Link, root: str, cap_mb: float, progress: Progress) -> None:
        self._link, self.root, self._cap_mb, self._progress = link, root, cap_mb, progress
        self._files = f"{root}/files"
        self._in_use: set[str] = set()
        self._kept: set[str] = set()

    def store(self, files: Sequence[StoredFile]) -> tuple[list[str], int]:
        """Pushes those that the device lacks. Returns the path of each, and the bytes that were pushed."""
        needed = self._in_use | {file.name.partition("/")[0] for file in files if not file.is_evictable}
        try:
            pushed_bytes = self.ensure({file.name: file.source for file in files})
        finally:
            self._in_use = needed
        return [self.path(file.name) for file in files], pushed_bytes

    def remove_damaged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Removes and returns those that the device lacks, cannot read, or has with other content."""
        if any(file.is_evictable for file in files):
            present = self._link.shell(f"ls {quote(self._files)}", "listing its files").stdout.split()
            files = [file for file in files if not file.is_evictable or file.name in present]
        if not files:
            return []
        script = "\n".join(
            f"sum=$(md5sum {quote(self.path(file.name))} 2>/dev/null) || sum=none; echo md5 ${{sum%% *}}"
            for file in files
        )
        timeout_s = _timeout_s(sum(file.source.stat().st_size for file in files))
        said = self._link.shell(script, "verifying its files", timeout_s)
        theirs = re.findall(r"^md5 (\S+)$", said.stdout, re.MULTILINE)
        if len(theirs) != len(files):
            raise DeviceFault(f"{self._link.name} did not verify its files: {said.text[-300:]}. Check its connection.")
        damaged = [file for file, md5 in zip(files, theirs, strict=True) if md5 != _md5(file.source)]
        if damaged:
            paths = " ".join(quote(self.path(file.name)) for file in damaged)
            done = self._link.shell(f"rm -rf {paths}", "removing damaged files")
            if done.status:
                raise DeviceFault(f"{self._link.name} cannot remove a damaged file: {done.text}. Check its storage.")
        return damaged

    def release(self) -> None:
        """What was stored so far may be removed again to make room."""
        self._in_use.clear()

    def keep(self, paths: Iterable[str]) -> None:
        """These are not removed to make room, even after `release`."""
        self._kept |= {path.removeprefix(f"{self._files}/").partition("/")[0] for path in paths}

    def path(self, name: str) -> str:
        return f"{self._files}/{name}"

    def ensure(self, files: dict[str, Path]) -> int:
        """Pushes those that the device lacks, and returns their bytes. Each name begins with a digest."""
        entries = {name.partition("/")[0] for name in files}
        self._in_use |= entries
        lines = [f"stat -c %s {quote(self.path(name))} 2>/dev/null || echo none" for name in files]
        lines.append(f"touch -c {' '.join(quote(self.path(entry)) for entry in entries)}")
        present = dict(
            zip(files, self._link.shell("\n".join(lines), "looking for its files").stdout.split(), strict=False)
        )
        absent = {name: path for name, path in files.items() if present.get(name) != str(path.stat().st_size)}
        size_bytes = sum(path.stat().st_size for path in absent.values())
        if absent:
            self._make_room(size_bytes / BYTES_PER_MB)
        for name, path in absent.items():
            self.push_verified(path, self.path(name))
        return size_bytes

    def push_verified(self, source: Path, target: str) -> None:
        """Pushes a file, and names it only once it was read back whole, because a broken push leaves half a file."""
        link, size_bytes = self._link, source.stat().st_size
        if size_bytes > _ANNOUNCED_BYTES:
            self._progress(f"pushing {source.name} ({size_bytes / BYTES_PER_MB:.0f} MB)")
        partial = f"{self.root}/partial/{uuid.uuid4().hex}"
        timeout_s = _timeout_s(size_bytes)
        try:
            link.push(source, partial, timeout_s)
            with ThreadPoolExecutor(1) as pool:
                ours = pool.submit(_md5, source)
                theirs = link.shell(f"md5sum {quote(partial)}", f"checking {source.name}", timeout_s)
            if theirs.stdout.split()[:1] != [ours.result()]:
                raise DeviceFault(
                    f"{link.name}: {source.name} arrived damaged (MD5 {ours.result()} was sent; the device says"
                    f" {theirs.text}). Check the cable and its free space."
                )
        except DeviceFault:
            with suppress(HarnessError):
                link.shell(f"rm -f {quote(partial)}", "removing half a file", PROBE_TIMEOUT_S)
            raise
        # A phone's runner is another user, and adbd chooses modes of its own.
        folders = " ".join(quote(str(f)) for f in PurePosixPath(target).parents if f.is_relative_to(self.root))
        move = f"chmod 644 {quote(partial)} && mv -f {quote(partial)} {quote(target)}"
        moved = link.shell(f"mkdir -p {folders} && chmod 755 {folders} && {move}", f"storing {source.name}")
        if moved.status:
            raise DeviceFault(f"{link.name} could not store {source.name}: {moved.text}. Check its storage.")

    def spares(self) -> list[Spare]:
        """Returns the entries that are not in use, with those that were used longest ago first."""
        return self._unused(self._survey()[0])

    def evict(self, spares: list[Spare], wanted_mb: float) -> None:
        """Removes them in their order until this much is freed, or none is left."""
        removals = []
        for spare in spares:
            if wanted_mb > 0:
                removals.append(spare.removal)
                wanted_mb -= spare.size_mb
        if removals:
            self._link.shell("\n".join(removals), "making room", CALL_TIMEOUT_S * len(removals))

    def _make_room(self, needed_mb: float) -> None:
        sizes_mb, free_mb = self._survey()
        excess_mb = needed_mb + max(
            sum(sizes_mb.values()) - self._cap_mb, -needed_mb if free_mb is None else _SPARE_MB - free_mb
        )
        unused = self._unused(sizes_mb)
        if free_mb is not None and needed_mb > (room_mb := free_mb + sum(spare.size_mb for spare in unused)):
            raise DeviceError(
                f"{self._link.name} has room for {room_mb:.0f} MB, and the test's files need {needed_mb:.0f} MB, so"
                " they were not pushed. Free some space on it, or narrow 'devices'."
            )
        self.evict(unused, excess_mb)

    def _survey(self) -> tuple[dict[str, float], float | None]:
        """Returns each entry's size, with the oldest first, and the free space."""
        oldest_first = f'cd {quote(self._files)} && for name in $(ls -tr); do du -sk "$name"; done'
        listing, space = self._link.ask(
            "measuring its storage", f"({oldest_first})", f"df -k {quote(str(PurePosixPath(self.root).parent))}"
        )
        entries = re.findall(r"^(\d+)\s+([0-9a-f]{64})$", listing, re.MULTILINE)
        return {name: kilobytes_to_mb(kilobytes) for kilobytes, name in entries}, parse_free_mb(space)

    def _unused(self, sizes_mb: dict[str, float]) -> list[Spare]:
        return [
            Spare(size_mb, f"rm -rf {quote(self.path(name))}")
            for name, size_mb in sizes_mb.items()
            if name not in self._in_use and name not in self._kept
        ]


def _timeout_s(size_bytes: int) -> float:
    return CALL_TIMEOUT_S + size_bytes / _SLOWEST_BYTES_PER_S


def _md5(path: Path) -> str:
    # It guards against a bad cable, not an attacker, and is the one digest that Android 7 has and is quick at.
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
