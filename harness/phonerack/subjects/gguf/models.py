"""A GGUF model's files, and what is in them."""

from __future__ import annotations

import functools
import importlib.util
import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from phonerack.errors import InputError, Unavailable
from phonerack.spec.declaration import HUB_PREFIX
from phonerack.subjects.model.files.hub import from_hub
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once
from phonerack.support.files import check_file
from phonerack.support.json_type import Json
from phonerack.support.paths import absolute
from phonerack.support.process import ProcessError, run_process
from phonerack.support.progress import Progress, silent

_SPLIT = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
_READER = Path(__file__).with_name("read_file.py")
_READ_TIMEOUT_S = 120
_FIX = "Download or convert it again."


@dataclass(frozen=True)
class GgufModel:
    name: str
    parts: tuple[Path, ...]

    @property
    def sha256(self) -> str:
        digests = list(map(file_sha256, self.parts))
        return digest(digests) if digests[1:] else digests[0]

    @property
    def size_bytes(self) -> int:
        return sum(part.stat().st_size for part in self.parts)

    @property
    def by_link_name(self) -> dict[str, Path]:
        """llama.cpp finds a model's parts by their names, and takes a comma in a name for the end of it."""
        count = len(self.parts)
        names = [f"model-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]
        return dict(zip(names if count > 1 else ["model.gguf"], self.parts, strict=True))

    @functools.cached_property
    def facts(self) -> Json:
        """Raises InputError."""
        first, *_ = each = [_facts_of(part, self.name) for part in self.parts]
        bytes_by_type = sum((Counter[str](one["bytes_by_type"]) for one in each), Counter[str]())
        parameters = sum(one["parameters"] for one in each)
        return first | {"bytes_by_type": dict(bytes_by_type.most_common()), "parameters": parameters}

    @property
    def quantisation(self) -> str:
        """The type that most of its bytes have, whatever its name says."""
        return str(next(iter(self.facts["bytes_by_type"])))


def later_parts(first: Path) -> list[str]:
    split = _SPLIT.fullmatch(first.name)
    numbers = range(2, int(split[3]) + 1) if split and int(split[2]) == 1 else ()
    return [f"{split[1]}-{number:05}-of-{split[3]}{split[4]}" for number in numbers if split]


def find_gguf(
    name: str, where: str, locate: Callable[[str], Path] = absolute, progress: Progress = silent
) -> GgufModel:
    """`name` is a path, which `locate` resolves, or a model on the hub. Raises InputError."""
    if (split := _SPLIT.fullmatch(name)) and int(split[2]) != 1:
        raise InputError(
            f"{where}: {name} is a later part of a split model. Name its first part, -00001-of-{split[3]}."
        )
    first = from_hub(name, where, later_parts, progress) if name.startswith(HUB_PREFIX) else locate(name)
    model = GgufModel(name, (first, *(first.with_name(part) for part in later_parts(first))))
    for part in model.parts:
        check_file(part, f"{where}: the model", _FIX)
    try:
        if not (model.facts["architecture"] and model.facts["parameters"]):
            raise InputError(f"{name} has no architecture or no tensors, so it is no model. {_FIX}")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return model


def _facts_of(path: Path, name: str) -> Json:
    def write(target: Path) -> None:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{name} is not a GGUF file. {_FIX}")
        if importlib.util.find_spec("gguf") is None:
            raise Unavailable("GGUF models need the package gguf. Install it: pip install 'pytest-phonerack[gguf]'")
        try:
            done = run_process([sys.executable, "-P", _READER, path], _READ_TIMEOUT_S)
        except ProcessError as error:
            raise InputError(f"{name} could not be read: {error}. {_FIX}") from None
        if done.status:
            reason = done.stderr.strip().rpartition("\n")[2][:200]
            raise InputError(
                f"{name} is cut short or damaged, or newer than the package gguf ({reason}). {_FIX} Or upgrade gguf."
            )
        target.write_text(done.stdout, encoding="utf-8")

    kept = made_once(cache_dir("facts") / f"{digest(file_sha256(_READER), file_sha256(path))}.json", write)
    return dict(json.loads(kept.read_bytes()))
