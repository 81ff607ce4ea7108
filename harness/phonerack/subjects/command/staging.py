"""Puts a program's files on a device once, and from there into the fresh folder of each launch."""

from __future__ import annotations

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from phonerack.devices.base import StoredFile
from phonerack.devices.files import DeviceFiles
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.command.builds import Tree
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once

MAX_COPIED_MB = 10


@dataclass(frozen=True)
class Placed:
    """One entry of a launch's folder, as the device stores it."""

    path: str
    is_linked: bool
    """Copying a large entry for each launch would wear the device and disturb it, so that gets read-only links."""

    @property
    def filling(self) -> str:
        """A command that puts it into the current folder."""
        path = quote(self.path)
        if self.is_linked:
            return f"{read_only(self.path)} && cp -Rs {path} ."
        return f"cp -R {path} . && chmod -R 755 ./{quote(self.path.rpartition('/')[2])}"


def read_only(path: str) -> str:
    """A command that lets the files at or below a path be run, and not be written."""
    return f"find {quote(path)} -type f -exec chmod 555 {{}} +"


def stored(tree: Tree, files: DeviceFiles) -> str:
    """Returns a folder on the device that holds the tree. It is named by its content, so it is pushed only once."""
    name = digest({inner: file_sha256(path) for inner, path in tree.items()})
    paths = files.put([StoredFile(f"{name}/{inner}", path, inner) for inner, path in tree.items()])
    if files.device.kind != "host":
        return paths[0].removesuffix(f"/{next(iter(tree))}")
    folder = cache_dir("programs") / name  # a copy, because a program must never write to the user's own files
    for inner, path in tree.items():
        made_once(folder / inner, functools.partial(shutil.copyfile, path))
    return str(folder)


def placed(tree: Tree, program: str, files: DeviceFiles) -> list[Placed]:
    """The program itself is always copied, so that it finds its libraries beside it."""
    entries: dict[str, dict[str, Path]] = {}
    for name, path in tree.items():
        entries.setdefault(name.partition("/")[0], {})[name] = path
    return [
        Placed(f"{stored(own, files)}/{name}", name != program and _size_mb(own) > MAX_COPIED_MB)
        for name, own in entries.items()
    ]


def _size_mb(tree: Tree) -> float:
    return sum(path.stat().st_size for path in tree.values()) / BYTES_PER_MB
