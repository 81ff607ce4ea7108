"""Paths as users write them and read them."""

from __future__ import annotations

import os
from pathlib import Path


def absolute(text: str | os.PathLike[str], folder: Path | None = None) -> Path:
    """Links stay as written: following one would take an interpreter out of its virtual environment."""
    path = (folder or Path.cwd()) / os.path.expanduser(text)  # noqa: PTH111 - leaves an unknown ~name alone
    if "\\" in str(path) and not os.path.lexists(path):  # written on Windows
        path = Path(str(path).replace("\\", "/"))
    return Path(os.path.abspath(path))  # noqa: PTH100


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def stable_name(path: Path) -> str:
    """A test file's name in result ids. It depends on where the file is, and not on how pytest was started."""
    root = project_root(path.parent)
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def project_root(folder: Path) -> Path:
    """The nearest folder that has devices.yaml or .git, or else the current one."""
    marked = (one for one in (folder, *folder.parents) if (one / "devices.yaml").exists() or (one / ".git").exists())
    return next(marked, Path.cwd())
