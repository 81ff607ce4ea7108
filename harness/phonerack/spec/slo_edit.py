"""Writes values, such as limits and settings, into the cases of SLO files."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from phonerack.errors import InputError, refuse_if_full
from phonerack.spec.extends import MERGED_BY_METRIC
from phonerack.spec.file_names import slo_stem
from phonerack.spec.slo import read_slo_file
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import KeyPath, Origin
from phonerack.spec.yaml_text import Node, Value, YamlText
from phonerack.support.cache import replacing
from phonerack.support.paths import shown

Changes = dict[str, dict[KeyPath, str | float]]
"""By a case's name: new values by their place in it, such as `("max", "load_ms")` or `("threads",)`."""


class _Refused(Exception):
    """Says where and why an edit cannot be made."""


def value_text(value: str | float) -> str:
    """A number has no exponent, because not every reader of YAML takes 1e3 for a number."""
    return value if isinstance(value, str) else f"{Decimal(repr(value)).normalize():f}"


def with_value(data: dict[str, Any], place: KeyPath, value: object) -> dict[str, Any]:
    """Returns a copy of nested keys that has this value at this place."""
    name, *inner = map(str, place)
    if not inner:
        return data | {name: value}
    return data | {name: with_value(data[name] if isinstance(data.get(name), dict) else {}, tuple(inner), value)}


def write_values(changes_by_file: Mapping[Path, Changes], kinds: Sequence[type[SloKeys]], by_hand: str) -> None:
    """No file is replaced until the new text of each has been read back, and differs in just these values.

    Raises InputError. Its message ends with `by_hand`, which says what the user can do instead.
    """
    try:
        with ExitStack() as drafts:
            for path, changes in changes_by_file.items():
                _check(path, _draft(path, changes, kinds, drafts), changes, kinds)
    except _Refused as reason:
        raise InputError(f"{reason} No file was changed. {by_hand}") from None


def _draft(path: Path, changes: Changes, kinds: Sequence[type[SloKeys]], drafts: ExitStack) -> Path:
    if not os.access(path, os.W_OK):
        raise InputError(f"{shown(path)} is read-only, so no file was changed. Make it writable.")
    try:
        draft = drafts.enter_context(replacing(path.resolve()))
        draft.write_bytes(_Editor(path, read_slo_file(path, kinds)[0].origin).edited(changes))
        shutil.copymode(path, draft)
    except OSError as error:
        refuse_if_full(error, path.parent)
        raise _Refused(f"cannot write {shown(path)}: {error.strerror}.") from None
    except yaml.YAMLError:
        raise _Refused(f"{shown(path)}: values cannot be written into YAML of this form.") from None
    return draft


class _Editor:
    """Edits the text of one SLO file. A value goes into its own case, so that no other case changes."""

    def __init__(self, path: Path, origin: Origin) -> None:
        content = path.read_bytes()
        self._path, self._inherited = path, origin.inherited
        self._encoding = str(yaml.reader.Reader(content).encoding)
        self._document = YamlText(content.decode(self._encoding))

    def edited(self, changes: Changes) -> bytes:
        if absent := sorted(changes.keys() - self._cases().keys()):
            raise _Refused(f"{shown(self._path)}: the case '{absent[0]}' is not written in this file.")
        keys = dict.fromkeys(str(place[0]) for values in changes.values() for place in values)
        wanted = {name: self._own_values(name, list(keys)) for name in self._cases()}
        for name, values in changes.items():
            for place, value in values.items():
                if (key := str(place[0])) not in wanted[name]:
                    wanted[name][key] = self._shared_value(key)
                wanted[name] = with_value(wanted[name], place, value_text(value))
        # An anchor stands above its aliases, so a case that an edit reaches through one is put right later.
        for name, own in wanted.items():
            for key, text in own.items():
                self._set(name, (key,), text)
        return self._document.text.encode(self._encoding)

    def _cases(self) -> dict[str, Node]:
        root = self._document.root
        if cases := root.entries().get("cases"):
            return cases.entries() or {slo_stem(self._path): root}
        return {} if ("cases",) in self._inherited else {slo_stem(self._path): root}

    def _own_values(self, name: str, keys: Sequence[str]) -> dict[str, Value]:
        """Returns what a case itself has for these keys. Limits merge with the shared ones, so they may be empty."""
        own = self._cases()[name].entries()
        no_limits: dict[str, Value] = {key: {} for key in keys if key in MERGED_BY_METRIC}
        return no_limits | {key: own[key].value() for key in keys if key in own}

    def _shared_value(self, key: str) -> Value:
        """A case's key replaces the whole of the one at the top of the file, so it must begin as a copy of that."""
        if node := self._document.root.entries().get(key):
            return node.value()
        if place := self._inherited.get((key,)):
            raise _Refused(
                f"{shown(self._path)}: '{key}' comes through 'extends' from {place}, which other files may share."
            )
        return {}

    def _set(self, name: str, place: tuple[str, ...], wanted: Value) -> None:
        """Changes a mapping that is written out entry by entry, so that the comments in it stay."""
        *outer, key = place
        mapping = functools.reduce(lambda node, inner: node.own()[inner], outer, self._cases()[name])
        present, own = mapping.entries().get(key), mapping.own().get(key)
        if (present.value() if present else {}) == wanted:
            return
        if own and own.is_mapping and isinstance(wanted, dict):
            for inner, value in wanted.items():
                self._set(name, (*place, inner), value)
        else:
            self._document.put(mapping, key, wanted)


def _check(path: Path, draft: Path, changes: Changes, kinds: Sequence[type[SloKeys]]) -> None:
    try:
        written = read_slo_file(path, kinds, lambda file: draft if file == path else file)
    except InputError as error:
        reason = str(error).partition(": ")[2]
        raise _Refused(f"{shown(path)} would not be valid with its new values ({reason})") from None
    for old, new in zip(read_slo_file(path, kinds), written, strict=True):
        expected, found = old.keys.model_dump(), new.keys.model_dump()
        for place, value in changes.get(old.name, {}).items():
            is_list = isinstance(found[str(place[0])], tuple)  # a key that takes several values reads one as a list
            expected = with_value(expected, place, (value,) if is_list else value)
        if found != expected:
            raise InputError(
                f"{old.origin.where()}: '{old.name}' shares an anchor with a new value, and would change with it. No"
                " file was changed. Write its values out in place of the alias, and try again."
            )
