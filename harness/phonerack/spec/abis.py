"""`$ABI`, which stands in a path for the kind of machine that a file was built for."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from phonerack.errors import NotFetched

VARIABLE = "$ABI"
OF_PHONES = ("arm64-v8a", "armeabi-v7a", "x86_64", "x86", "riscv64")
OF_OTHERS = ("linux-x86_64", "linux-aarch64", "linux-armv7l", "linux-riscv64", "darwin-arm64", "darwin-x86_64")


def paths_by_abi(text: str, locate: Callable[[str], Path]) -> dict[str, Path]:
    """Finds a file for each ABI that has it. A path without `$ABI` is under the empty name, even if it is wrong."""
    if VARIABLE not in text:
        return {"": locate(text)}
    found = {}
    for abi in OF_PHONES + OF_OTHERS:
        with contextlib.suppress(NotFetched):  # git ignores that path, and nothing was built there
            found[abi] = locate(text.replace(VARIABLE, abi))
    return {abi: path for abi, path in found.items() if path.exists()}
