"""Which build of the runtime a test uses."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from harness.errors import InputError
from harness.spec.paths import absolute
from harness.spec.schema import Keys, Text, ZeroOrMore, validated
from harness.spec.yaml_file import Origin

VARIABLE = "PHONERACK_RUNTIME"
QNN_PLUGINS = ("com.qualcomm.qti:onnxruntime-android-qnn:2.8.0", "com.qualcomm.qti:qnn-runtime:2.52.0")


def is_coordinates(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+:[\w.-]+:[\w.-]+", text))


def is_version(text: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)+(-[\w.-]+)?", text)) and not text.endswith(".aar")


class Runtime(Keys):
    aar: Text | None = None
    apk: Text | None = None
    plugins: ZeroOrMore[Text] = ()
    """More AARs, as paths or Maven coordinates, whose native libraries go into the runner."""
    python: Text | None = None

    @model_validator(mode="after")
    def _one_for_phones(self) -> Self:
        if self.aar and self.apk:
            raise ValueError("'aar' and 'apk' both choose the phones' runtime. Keep one of them.")
        if self.plugins and self.apk:
            raise ValueError("a prebuilt 'apk' has its plugins already. Give them to `phonerack build-runner`.")
        return self

    def anchored(self, folder: Path) -> Runtime:
        """The same, with absolute paths. A bare interpreter name is left for PATH."""
        paths = {
            "aar": None if self.aar and is_version(self.aar) else self.aar,
            "apk": self.apk,
            "python": self.python if re.search(r"[/\\]", self.python or "") else None,
        }
        plugins = tuple(name if is_coordinates(name) else str(absolute(name, folder)) for name in self.plugins)
        changes = {key: str(absolute(text, folder)) for key, text in paths.items() if text}
        return self.model_copy(update={**changes, "plugins": plugins})

    def touches(self, device_kind: str) -> bool:
        return bool(self.aar or self.apk or self.plugins if device_kind == "android" else self.python)

    def over(self, default: Runtime) -> Runtime:
        """Fills in the kinds of device that this one says nothing of."""
        for_phones = self if self.aar or self.apk else default
        return for_phones.model_copy(
            update={"python": self.python or default.python, "plugins": self.plugins or for_phones.plugins}
        )

    def for_provider(self, provider: str) -> Runtime:
        """Naming `qnn` opts in to Qualcomm's libraries. The user's own build is left as it is."""
        if provider != "qnn" or self.apk or self.plugins or (self.aar and not is_version(self.aar)):
            return self
        return self.model_copy(update={"plugins": QNN_PLUGINS})


class StoredRuntime(Runtime):
    """One that a history kept."""

    packages: str | None = None
    """A folder whose onnxruntime takes the place of the interpreter's own."""


def parse_runtime(settings: Iterable[str], source: str) -> Runtime:
    """From `KEY=VALUE` words, which may also be joined by commas."""
    keys: dict[str, Any] = {}
    for setting in settings:
        for part in filter(None, re.split(r",(?=\w+=)", setting)):
            key, equals, value = part.partition("=")
            if not equals:
                raise InputError(f"{source}: '{part}' has no key. Write aar=VERSION, aar=PATH or python=PATH.")
            keys[key.strip()] = [*keys.get("plugins", ()), value] if key.strip() == "plugins" else value
    return validated(Runtime, keys, Origin(source, Path.cwd())).anchored(Path.cwd())


def default_runtime(settings: Iterable[str] = (), source: str = "--slo-runtime") -> Runtime:
    return parse_runtime(settings, source).over(parse_runtime([os.environ.get(VARIABLE, "")], VARIABLE))
