"""Takes serials and account names out of what goes into a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from phonerack.devices.android.dumps import parse_getprop

REMOVED = "<removed>"
# Vendors keep identifiers under names of their own, so a property's value is kept only if its family is known.
_KEPT_PROPERTY = re.compile(
    r"(ro\.(build|product|soc|board|hardware|miui|logd|lmk|opengles|zygote|debuggable|secure|treble|vndk)"
    r"|dalvik|pm\.dexopt|init\.svc|(persist\.)?(log|logd|traced)|debug\.(atrace|tflite|nn)|sys\.boot_completed)\b"
)
_IDENTIFIER = r"serial|imei|meid|iccid|imsi|\bp?sn\b|account|device_?name|host_?name"
_SHORTEST_IDENTIFIER = 6
_SHORTEST_NAME = 3  # a shorter one would be found in every dump, and goes only where a pattern shows it to be a name
# These name nobody, and removing them would damage every dump.
_COMMON_NAMES = frozenset({"admin", "android", "host", "localhost", "root", "runner", "shell", "user"})
# The first group of each stays, and the rest of the match goes.
_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        r"(UserInfo\{\d+:).*?(?=:[0-9a-f]+\})",
        r"(Account \{name=)[^,}]*",
        r"(in use by )[^,]*",
        r"()(?<![\w.+-])[\w.+-]+@[a-z][\w-]*(?:\.[\w-]+)+",
        r"(/home/|/Users/|\\Users\\)[^/\\\s]+",
        r"((?:serial(?:[ _]?(?:number|num|no))?|imei|qr(?:data|code)?)[ \t]*[:=][ \t]*)[^\s,]+",
        r"()\b(?:[0-9a-f]{2}:){5}[0-9a-f]{2}\b",
    )
)


def identifiers_in(getprop: str) -> Iterator[str]:
    """Yields the values that identify a phone, so that they can be removed wherever else they turn up."""
    for key, value in parse_getprop(getprop).items():
        if re.search(_IDENTIFIER, key, re.IGNORECASE) and len(value) >= _SHORTEST_IDENTIFIER and not value.isalpha():
            yield value


def kept_properties(getprop: str) -> str:
    lines = []
    for key, value in parse_getprop(getprop).items():
        is_kept = _KEPT_PROPERTY.match(key) and not re.search(_IDENTIFIER, key, re.IGNORECASE)
        lines.append(f"[{key}]: [{value if is_kept or not value else REMOVED}]")
    return "\n".join(lines)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        """The secrets are removed wherever they stand, and a short one only where it is a whole word."""
        telling = {secret for secret in secrets if len(secret) >= _SHORTEST_NAME} - _COMMON_NAMES
        longest_first = sorted(telling, key=len, reverse=True)
        self._secrets = re.compile("|".join(map(_pattern_of, longest_first)) or "(?!)", re.IGNORECASE)

    def text(self, text: str) -> str:
        for pattern in _PATTERNS:
            text = pattern.sub(rf"\1{REMOVED}", text)
        return self._secrets.sub(REMOVED, text)

    def data(self, value: Any) -> Any:
        """Returns a copy of JSON data in which every text is redacted."""
        if isinstance(value, dict):
            return {key: self.data(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.data, value))
        return self.text(value) if isinstance(value, str) else value


def _pattern_of(secret: str) -> str:
    if len(secret) >= _SHORTEST_IDENTIFIER and not secret.isalpha():
        return re.escape(secret)
    return rf"(?<![a-z0-9]){re.escape(secret)}(?![a-z0-9])"
