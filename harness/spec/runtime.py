"""Which build of the runtime a test uses."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import model_validator

from harness.errors import InputError
from harness.spec.paths import absolute
from harness.spec.schema import Keys, Text, validated
from harness.spec.yaml_file import Origin

VARIABLE = "PHONERACK_RUNTIME"


def is_version(text: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)+(-[\w.-]+)?", text)) and not text.endswith(".aar")


class Runtime(Keys):
    aar: Text | None = None
    apk: Text | None = None
    python: Text | None = None

    @model_validator(mode="after")
    def _one_for_phones(self) -> Self:
        if self.aar and self.apk:
            raise ValueError("'aar' and 'apk' both choose the phones' runtime. Keep one of them.")
        return self

    def anchored(self, folder: Path) -> Runtime:
        """The same, with absolute paths. A bare interpreter name is left for PATH."""
        paths = {
            "aar": None if self.aar and is_version(self.aar) else self.aar,
            "apk": self.apk,
            "python": self.python if re.search(r"[/\\]", self.python or "") else None,
        }
        return self.model_copy(update={key: str(absolute(text, folder)) for key, text in paths.items() if text})

    def over(self, default: Runtime) -> Runtime:
        """Fills in the kinds of device that this one says nothing of."""
        for_phones = self if self.aar or self.apk else default
        return for_phones.model_copy(update={"python": self.python or default.python})


def parse_runtime(settings: Iterable[str], source: str) -> Runtime:
    """From `KEY=VALUE` words, which may also be joined by commas."""
    keys = {}
    for setting in settings:
        for part in filter(None, re.split(r",(?=\w+=)", setting)):
            key, equals, value = part.partition("=")
            if not equals:
                raise InputError(f"{source}: '{part}' has no key. Write aar=VERSION, aar=PATH or python=PATH.")
            keys[key.strip()] = value
    return validated(Runtime, keys, Origin(source, Path.cwd())).anchored(Path.cwd())


def default_runtime(settings: Iterable[str] = (), source: str = "--slo-runtime") -> Runtime:
    return parse_runtime(settings, source).over(parse_runtime([os.environ.get(VARIABLE, "")], VARIABLE))
