"""The rule for every place that the user names: we replace or delete a file only if its content shows it to be ours.

Each kind of file has a signature, which is a regular expression that the files of every release match.
"""

from __future__ import annotations

import mmap
import os
import re
import tempfile
from pathlib import Path

from phonerack.errors import InputError, refuse_if_full
from phonerack.support.paths import shown


def is_replaceable(path: Path, signature: bytes) -> bool:
    """Whether the file is absent, empty or ours. A link, a folder or a device never is."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.search(signature, content) is not None


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{shown(path)} exists, and nothing shows that phonerack wrote it, so it was left as it is."
        " Move or delete it, or name another place to write to."
    )


def require_replaceable(path: Path, signature: bytes) -> None:
    if not is_replaceable(path, signature):
        raise not_ours(path)


def require_room(folder: Path) -> None:
    """Raises OSError unless a file can be written in the folder."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(b"a full disk still takes an empty file")


def checked_output(path: Path, signature: bytes) -> Path:
    """Returns the file that `-o` names, with links followed. It raises now, so that no long work is lost later."""
    try:
        path = Path(os.path.realpath(path))
        require_replaceable(path, signature)
        require_room(path.parent)
    except OSError as error:
        refuse_if_full(error, path.parent)
        raise InputError(f"-o: cannot write {shown(path)}: {error.strerror}. Choose another folder.") from None
    return path
