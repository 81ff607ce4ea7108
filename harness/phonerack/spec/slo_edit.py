"""Writes limits into SLO files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import yaml

from phonerack.errors import InputError, refuse_if_full
from phonerack.spec.file_names import slo_stem
from phonerack.spec.slo import read_slo_file
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_text import Node, YamlText
from phonerack.support.cache import replacing
from phonerack.support.paths import shown

Changes = Mapping[tuple[str, str], Mapping[str, float]]
"""New limits by metric, for a case's name and `max` or `min`."""

_BY_HAND = "No file was changed. Copy the limits from the table by hand."


def limit_text(limit: float) -> str:
    """Has no exponent, because not every reader of YAML takes 1e3 for a number."""
    return f"{Decimal(repr(limit)).normalize():f}"


def write_limits(changes_by_file: Mapping[Path, Changes], kinds: Sequence[type[SloKeys]]) -> None:
    """No file is replaced until the new text of each has been read back, and differs in just these limits."""
    with ExitStack() as drafts:
        for path, changes in changes_by_file.items():
            if not os.access(path, os.W_OK):
                raise InputError(f"{shown(path)} is read-only, so no file was changed. Make it writable.")
            try:
                draft = drafts.enter_context(replacing(path.resolve()))
                draft.write_bytes(_edited(path, changes, kinds))
                shutil.copymode(path, draft)
            except OSError as error:
                refuse_if_full(error, path.parent)
                raise InputError(f"cannot write {shown(path)}: {error.strerror}. {_BY_HAND}") from None
            except yaml.YAMLError:
                raise InputError(f"{shown(path)}: limits cannot be added to YAML of this form. {_BY_HAND}") from None
            _check(path, draft, changes, kinds)


def _edited(path: Path, changes: Changes, kinds: Sequence[type[SloKeys]]) -> bytes:
    content = path.read_bytes()
    encoding = str(yaml.reader.Reader(content).encoding)
    document = YamlText(content.decode(encoding))
    names = list(_cases(document, path))
    if "cases" not in document.root.entries() and ("cases",) in read_slo_file(path, kinds)[0].origin.inherited:
        names = []  # they are all in a base file
    if inherited := sorted({name for name, _ in changes} - set(names)):
        raise InputError(f"{shown(path)}: the case '{inherited[0]}' is not written in this file. {_BY_HAND}")
    wanted = {(name, bound): _limits(document, path, name, bound) for name in names for bound in ("max", "min")}
    for key, limits in changes.items():
        wanted[key] |= {metric: limit_text(limit) for metric, limit in limits.items()}
    # An anchor stands above its aliases. So in this order, a case that an edit reaches through one is put right later.
    for (name, bound), texts in wanted.items():
        _set_limits(document, path, name, bound, texts)
    return document.text.encode(encoding)


def _cases(document: YamlText, path: Path) -> dict[str, Node]:
    cases = document.root.entries().get("cases")
    return (cases.entries() if cases else {}) or {slo_stem(path): document.root}


def _limits(document: YamlText, path: Path, name: str, bound: str) -> dict[str, str]:
    """Those that the case itself has, without the file's shared ones."""
    node = _cases(document, path)[name].entries().get(bound)
    return {metric: (value.target or value).text for metric, value in node.entries().items()} if node else {}


def _set_limits(document: YamlText, path: Path, name: str, bound: str, wanted: dict[str, str]) -> None:
    present = _limits(document, path, name, bound)
    if present == wanted:
        return
    case = _cases(document, path)[name]
    if bound not in case.own() or case.own()[bound].target:
        document.put(case, bound, wanted)
        return
    for metric, text in wanted.items():
        if _limits(document, path, name, bound).get(metric) != text:
            document.put(_cases(document, path)[name].own()[bound], metric, text)


def _check(path: Path, draft: Path, changes: Changes, kinds: Sequence[type[SloKeys]]) -> None:
    try:
        written = read_slo_file(path, kinds, lambda file: draft if file == path else file)
    except InputError as error:
        reason = str(error).partition(": ")[2]
        raise InputError(f"{shown(path)} would not be valid with its new limits ({reason}) {_BY_HAND}") from None
    for old, new in zip(read_slo_file(path, kinds), written, strict=True):
        expected = old.keys.model_dump()
        for bound in "max", "min":
            expected[bound] |= changes.get((old.name, bound), {})
        if new.keys.model_dump() != expected:
            raise InputError(
                f"{old.origin.where()}: '{old.name}' shares an anchor with a limit, and would change with it. No file"
                " was changed. Write its values out in place of the alias, and try again."
            )
