"""Makes text safe to print. Messages quote names from models, which anybody may have written."""

from __future__ import annotations

import re

COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Control characters other than tab and newline, the marks that reorder or break lines, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# CI services obey a line that starts with "::", and "##[", "##vso[" or "##teamcity[" anywhere in a line.
_COMMAND_AT_START = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
_COMMAND_ANYWHERE = re.compile(r"(?<=#)#(?=\w*\[)")


def printable(text: str) -> str:
    """Returns text that can steer neither a terminal nor a CI service. JSON in ASCII keeps its meaning."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    text = _COMMAND_AT_START.sub(r"\1: ", text)
    return _COMMAND_ANYWHERE.sub(r"\\u0023", text)
