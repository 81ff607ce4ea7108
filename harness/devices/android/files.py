"""Puts files on a phone, under names that come from their content."""

from __future__ import annotations

import hashlib
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from shlex import quote

from harness.devices.android.adb import CALL_TIMEOUT_S, Link
from harness.errors import DeviceError
from harness.progress import Progress

ROOT = "/data/local/tmp/phonerack"
_SLOWEST_BYTES_PER_S = 500_000  # adb over poor Wi-Fi
_ANNOUNCED_BYTES = 5_000_000


def transfer_timeout_s(size_bytes: int) -> float:
    return CALL_TIMEOUT_S + size_bytes / _SLOWEST_BYTES_PER_S


def ensure_files(link: Link, files: dict[str, Path], progress: Progress) -> int:
    """Pushes those that the phone lacks, and returns their bytes. The keys are paths on the phone."""
    script = "\n".join(f"stat -c %s {quote(target)} 2>/dev/null || echo none" for target in files)
    sizes = link.shell(script, "looking for its files").stdout.split()
    present = dict(zip(files, sizes, strict=False))
    absent = {target: path for target, path in files.items() if present.get(target) != str(path.stat().st_size)}
    for target, path in absent.items():
        push_verified(link, path, target, progress)
    return sum(path.stat().st_size for path in absent.values())


def push_verified(link: Link, source: Path, target: str, progress: Progress) -> None:
    """A push that is cut off leaves half a file, so the name is given only to one that was read back whole."""
    size_bytes = source.stat().st_size
    if size_bytes > _ANNOUNCED_BYTES:
        progress(f"pushing {source.name} ({size_bytes / 1e6:.0f} MB)")
    partial = f"{ROOT}/partial/{uuid.uuid4().hex}"
    timeout_s = transfer_timeout_s(size_bytes)
    link.push(source, partial, timeout_s)
    with ThreadPoolExecutor(1) as pool:
        ours = pool.submit(_md5, source)
        theirs = link.shell(f"md5sum {partial}", f"checking {source.name}", timeout_s)
    if theirs.stdout.split()[:1] != [ours.result()]:
        link.shell(f"rm -f {partial}", "removing a damaged file")
        raise DeviceError(
            f"{link.name}: {source.name} arrived damaged (MD5 {ours.result()} was sent; the phone says"
            f" {theirs.text}). Check the cable and the phone's free space."
        )
    # The runner is another user, and adbd chooses modes of its own.
    folders = " ".join(quote(str(folder)) for folder in PurePosixPath(target).parents if folder.is_relative_to(ROOT))
    script = f"mkdir -p {folders} && chmod 755 {folders} && chmod 644 {partial} && mv -f {partial} {quote(target)}"
    moved = link.shell(script, f"storing {source.name}")
    if moved.status:
        raise DeviceError(f"{link.name} could not store {source.name}: {moved.text}. Check its storage.")


def _md5(path: Path) -> str:
    # It guards against a bad cable, not an attacker, and is the one digest that Android 7 has and is quick at.
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
