"""Reads YAML into dicts, lists and text, and remembers the line of every key.

Scalars stay text until their key says what they are, so a serial such as 0123456 or 1e5 is never a number.
"""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from phonerack.errors import InputError
from phonerack.support.paths import shown

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with every alias expanded
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."
_QUOTE_IT = "If a value begins with !, as a selector may, put it in quotes."
_USUAL_SLIPS = {
    **dict.fromkeys((b": !", b"[!", b", !", b"- !"), _QUOTE_IT),
    b"\t": "Indent with spaces, not tabs.",
    b"\xa0": "There is a no-break space on this line or the one before, as from a web page. Retype it.",
    b"```": "Remove the ``` lines of the Markdown that it was copied from.",
}

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Origin:
    """Where keys were written, so that a message can point at them."""

    name: str
    folder: Path
    lines: dict[KeyPath, int] = field(default_factory=dict, repr=False)
    scopes: tuple[KeyPath, ...] = ((),)
    """The mappings in which a key is looked for, the one that overrides first."""
    bases: tuple[Path, ...] = ()
    """The files that `extends` leads to, the nearest first."""
    inherited: dict[KeyPath, str] = field(default_factory=dict, repr=False)
    """The file and line of each key that comes from one of those."""
    caller: Path | None = None
    """The Python file of a call."""

    def where(self, *keys: str | int) -> str:
        for length in range(len(keys), -1, -1):
            for scope in self.scopes:
                if line := self.lines.get(scope + keys[:length]):
                    return f"{self.name}:{line}"
                if place := self.inherited.get(scope + keys[:length]):
                    return place
        return self.name

    def within(self, *keys: str | int) -> Origin:
        return replace(self, scopes=(*(scope + keys for scope in self.scopes), *self.scopes))

    def only_within(self, *keys: str | int) -> Origin:
        """For a mapping that inherits nothing from those around it."""
        return replace(self, scopes=tuple(scope + keys for scope in self.scopes))


def read_yaml(path: Path) -> tuple[dict[str, Any], Origin]:
    origin = Origin(shown(path), path.parent)
    content = _content(path, origin.name)
    try:
        _check_size(content, origin.name)
        root = yaml.compose(content, Loader=LOADER)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # the scanner reads ahead, and met its own limit first
            raise InputError(f"{origin.name}:{line}: {_TOO_DEEP}") from None
        # An unclosed quote or bracket is noticed only at the end, so name where it began too.
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        near = b"\n".join(content.split(b"\n")[max(line - 2, 0) : line])  # a parser may notice a line late
        fix = next(
            (fix for sign, fix in _USUAL_SLIPS.items() if sign in near), "Check the indentation, quotes and brackets."
        )
        raise InputError(f"{origin.name}:{line}: not valid YAML: {error.problem}{began}. {fix}") from None
    except yaml.reader.ReaderError as error:
        if "characters are not allowed" in error.reason:
            raise InputError(f"{origin.name}: it holds control characters. Save it as UTF-8 text.") from None
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{origin.name}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    data = None if root is None else _Converter(origin).value(root, ())
    if not isinstance(data, dict | None):
        raise InputError(f"{origin.name}:1: expected 'key: value' lines, with a space after the colon.")
    return data or {}, origin


LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def _content(path: Path, name: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: it is over 1 MB. Split it into smaller files.")
    return data


def _check_size(content: bytes, name: str) -> None:
    """Counts on the parser's events, before anything recursive sees the document."""
    anchors: dict[str, tuple[int, int]] = {}  # values, and levels
    unclosed: list[list[Any]] = []  # anchor, values before it, deepest level inside it
    values = documents = 0
    for event in yaml.parse(content, Loader=LOADER):
        where = f"{name}:{event.start_mark.line + 1 if event.start_mark else 1}"
        depth = len(unclosed)
        if isinstance(event, yaml.DocumentStartEvent):
            documents += 1
            if documents > 1:
                raise InputError(f"{where}: a second document starts here. Remove the '---'.")
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(f"{where}: '*{event.anchor}' names no finished anchor above. Define it first.")
            values += anchors[event.anchor][0]
            depth += anchors[event.anchor][1]
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
            anchors[event.anchor or ""] = (1, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append([event.anchor, values, 0])
            values += 1
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = unclosed.pop()
            anchors[anchor or ""] = (values - before, depth - len(unclosed))
        if unclosed:
            unclosed[-1][2] = max(unclosed[-1][2], depth)
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: {_TOO_DEEP}")
        if values > MAX_VALUES:
            raise InputError(f"{where}: over {MAX_VALUES:,} values once aliases are expanded. Use fewer.")


class _Converter:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def value(self, node: yaml.Node, path: KeyPath) -> Any:
        if node.tag.startswith(("!", "tag:yaml.org,2002:python")):
            raise self._error(node, f"YAML tags are not supported. {_QUOTE_IT}")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null", "Null", "NULL") else node.value
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        for index, item in enumerate(node.value):
            self._origin.lines[(*path, index)] = item.start_mark.line + 1
        return [self.value(item, (*path, index)) for index, item in enumerate(node.value)]

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        if node.flow_style:
            self._refuse_commas_in_values(node)
        merged: dict[str, Any] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a plain word.")
            if key.value == "<<":
                for base in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._error(key, "'<<' merges mappings only. Write '<<: *anchor'.")
                    merged |= self._mapping(base, path)
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._error(key, f"duplicate key '{key.value}', first on line {first}. Keep one of them.")
            else:
                own[key.value] = (key, value)
        for name, (key, value) in own.items():
            self._origin.lines[(*path, name)] = key.start_mark.line + 1
            merged[name] = self.value(value, (*path, name))
        return merged

    def _refuse_commas_in_values(self, node: yaml.MappingNode) -> None:
        """Between braces a comma ends a value, so `{load_ms: 30,5}` has a second key, 5, with no value."""
        for (key, value), (rest, rest_value) in itertools.pairwise(node.value):
            if not all(isinstance(one, yaml.ScalarNode) for one in (key, value, rest, rest_value)) or rest_value.value:
                continue
            written = f"{value.value},{rest.value}"
            if re.fullmatch(r"[-+]?[\d.]+,\d.*", written):
                fix = "Write a number with a decimal point and no other separator, and a list in [brackets]."
            elif value.value and rest.start_mark.index == value.end_mark.index + 1:
                fix = "Put a list in [brackets], and text in quotes."
            else:
                continue
            raise self._error(rest, f"the comma in '{key.value}: {written}' ends the value. {fix}")

    def _error(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self._origin.name}:{node.start_mark.line + 1}: {problem}")
