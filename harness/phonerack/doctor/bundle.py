"""The zip file for a bug report. docs/doctor.md describes its layout."""

from __future__ import annotations

import getpass
import importlib.metadata
import json
import platform
import socket
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from phonerack.doctor.checks import Chart
from phonerack.doctor.redaction import Redactor, identifiers_in, kept_properties
from phonerack.errors import InputError
from phonerack.spec.devices import DevicesFile
from phonerack.support.cache import replacing
from phonerack.support.json_type import Json
from phonerack.support.paths import shown

BUNDLE_FORMAT = 1


def require_writable(path: Path) -> None:
    """Raises InputError now, so that minutes of probing are not lost to a misspelt folder."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        raise InputError(f"-o: '{shown(path)}' is not the name of a zip file. Give one such as doctor.zip.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"-o: cannot write {shown(path)}: {error.strerror}. Choose another folder.") from None


def write_bundle(path: Path, charts: Sequence[Chart], file: DevicesFile) -> None:
    redactor = Redactor(_secrets(charts, file))
    devices, answers = [], {}
    for number, chart in enumerate(charts, 1):
        # A device's name is often its serial, or its owner's name.
        name = f"device-{number}"
        checks = [check | {"message": redactor.text(check["message"])} for check in chart.record()["checks"]]
        devices.append({"device": name, "kind": chart.target.kind, "checks": checks})
        for check, raw in chart.answers.items():
            answers[f"{name}/{check}.json"] = redactor.data(list(map(_without_private_properties, raw)))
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


def _secrets(charts: Sequence[Chart], file: DevicesFile) -> Iterator[str]:
    yield socket.gethostname()
    with suppress(OSError, KeyError):  # a container's user may have no name
        yield getpass.getuser()
    for chart in charts:
        yield from chart.target.serials
        if chart.unit.ssh:
            yield from (chart.unit.ssh, *chart.unit.ssh.split("@"))
        if chart.target.kind != "host" and chart.target.name not in file.devices:
            yield chart.target.name  # it was made from the serial
        for answer in chart.answers.get("shell", ()):
            if answer.get("command") == "getprop":
                yield from identifiers_in(answer["stdout"])
