"""The zip file for a bug report, with serials and account names taken out. docs/devices.md describes its layout."""

from __future__ import annotations

import getpass
import importlib.metadata
import json
import platform
import re
import socket
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from phonerack.devices.android.dumps import parse_getprop
from phonerack.doctor.diagnosis import DeviceReport
from phonerack.errors import InputError
from phonerack.report.serials import with_each_text
from phonerack.spec.devices import DevicesFile
from phonerack.support.cache import replacing
from phonerack.support.json_type import Json
from phonerack.support.paths import shown

BUNDLE_FORMAT = 1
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


def require_writable(path: Path) -> None:
    """Raises InputError now, so that minutes of probing are not lost to a misspelt folder."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        raise InputError(f"-o: '{shown(path)}' is not the name of a zip file. Give one such as doctor.zip.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"-o: cannot write {shown(path)}: {error.strerror}. Choose another folder.") from None


def write_bundle(path: Path, reports: Sequence[DeviceReport], file: DevicesFile) -> None:
    redactor = Redactor(_secrets(reports, file))
    devices, answers = [], {}
    for number, report in enumerate(reports, 1):
        # A device's name is often its serial, or its owner's name.
        name = f"device-{number}"
        checks = [check | {"message": redactor.text(check["message"])} for check in report.record()["checks"]]
        devices.append({"device": name, "kind": report.target.kind, "checks": checks})
        for check, raw in report.answers.items():
            answers[f"{name}/{check}.json"] = with_each_text(list(map(_without_private_properties, raw)), redactor.text)
    summary = {
        "format": BUNDLE_FORMAT,
        "phonerack": importlib.metadata.version("pytest-phonerack"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "devices": devices,
    }
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in {"doctor.json": summary, **answers}.items():
            archive.writestr(member, json.dumps(content, indent=1))


def _without_private_properties(answer: Json) -> Json:
    return answer | {"stdout": kept_properties(answer["stdout"])} if answer.get("command") == "getprop" else answer


def _secrets(reports: Sequence[DeviceReport], file: DevicesFile) -> Iterator[str]:
    yield socket.gethostname()
    with suppress(OSError, KeyError):  # a container's user may have no name
        yield getpass.getuser()
    for report in reports:
        yield from report.target.serials
        if report.unit.ssh:
            yield from (report.unit.ssh, *report.unit.ssh.split("@"))
        if report.target.kind != "host" and report.target.name not in file.devices:
            yield report.target.name  # it was made from the serial
        for answer in report.answers.get("shell", ()):
            if answer.get("command") == "getprop":
                yield from identifiers_in(answer["stdout"])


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


def _pattern_of(secret: str) -> str:
    if len(secret) >= _SHORTEST_IDENTIFIER and not secret.isalpha():
        return re.escape(secret)
    return rf"(?<![a-z0-9]){re.escape(secret)}(?![a-z0-9])"
