"""`$ABI`, which stands in a path for the kind of machine that a file was built for."""

from __future__ import annotations

VARIABLE = "$ABI"
OF_PHONES = ("arm64-v8a", "armeabi-v7a", "x86_64", "x86", "riscv64")
OF_OTHERS = ("linux-x86_64", "linux-aarch64", "linux-armv7l", "linux-riscv64", "darwin-arm64", "darwin-x86_64")


def spellings(text: str) -> dict[str, str]:
    """Returns a path as it is for each ABI. One without `$ABI` is the same for all, and is under the empty name."""
    return {abi: text.replace(VARIABLE, abi) for abi in OF_PHONES + OF_OTHERS} if VARIABLE in text else {"": text}
