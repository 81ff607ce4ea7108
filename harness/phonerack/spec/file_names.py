"""The names of the files that we read, and of those that were probably meant to be read.

Every pytest run imports this module, so it imports nothing heavy.
"""

from __future__ import annotations

import re
from pathlib import Path

from phonerack.support.paths import shown

SLO_SUFFIXES = (".slo.yaml", ".slo.yml")
DEVICES_NAMES = ("devices.yaml", "devices.yml")

# An editor may add a suffix of its own. Suffixes such as .bak or .disabled are left out, because they are meant.
_YAML = r"\.(ya?ml|ymal|yam)(\.txt|\.ya?ml)?\s*"
_LIKE_SLO = re.compile(rf"(.*[._ -])?(slos?|sol){_YAML}|.+\.slo(\.json|\.txt)?", re.IGNORECASE)
_SNIFFED_BYTES = 1_000_000
_LIKE_DEVICES = re.compile(rf"\.?devices?{_YAML}", re.IGNORECASE)


def slo_stem(path: Path) -> str:
    """Returns `kws` for kws.slo.yaml."""
    return path.name.rpartition(".slo.")[0] if path.name.endswith(SLO_SUFFIXES) else path.name


def has_key(path: Path, *keys: str) -> bool:
    """Whether a file seems to have one of these keys at its top. It need not be valid."""
    try:
        with path.open("rb") as file:
            text = file.read(_SNIFFED_BYTES).replace(b"\0", b"")  # which also makes ASCII of UTF-16
    except OSError:
        return False
    return bool(
        re.search(rf"""(^[^\w\s#]{{0,3}}|[{{,]\s*["']?)({"|".join(keys)})["']?\s*:""".encode(), text, re.MULTILINE)
    )


def misnamed_slo_file(path: Path) -> str | None:
    """Returns a sentence about a file that is not collected, if its name is nearly an SLO file's."""
    if path.name.endswith(SLO_SUFFIXES) or not _LIKE_SLO.fullmatch(path.name):
        return None
    return f"{shown(path)} was not collected. If it is an SLO file, rename it to end in {SLO_SUFFIXES[0]}."


def unread_devices_file(path: Path, in_use: Path | None) -> str | None:
    """Returns a sentence about a file that looks like a list of devices, unless it is the one in use."""
    if path == in_use or not _LIKE_DEVICES.fullmatch(path.name):
        return None
    instead = f"The devices come from {shown(in_use)}" if in_use else "Only attached phones are used"
    return f"{shown(path)} was not read. {instead}. To use that file, pass --devices-file={shown(path)}."
