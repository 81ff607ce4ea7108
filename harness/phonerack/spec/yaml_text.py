"""Changes values in the text of a YAML file, and leaves every other character as it is."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

import yaml

from phonerack.spec.yaml_file import LOADER

Value = str | list[Any] | dict[str, Any]
"""Text, or a list or a mapping of more such values. It gets quotes in the file where it needs them."""

_NEEDS_NO_QUOTES = re.compile(r"(?!(null|Null|NULL|-)\Z)[\w./+-]+", re.ASCII)


@dataclass
class Node:
    """A value and its place in the text. Unlike PyYAML's own nodes, an alias has a place of its own."""

    start: int
    end: int
    column: int
    text: str = ""
    is_mapping: bool = False
    is_flow: bool = False
    children: list[Node] = field(default_factory=list)
    target: Node | None = None
    """For an alias: what it stands for."""

    def own(self) -> dict[str, Node]:
        """The entries that are written in this very mapping."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True) if self.is_mapping else ()
        return {(key.target or key).text: value for key, value in pairs}

    def entries(self) -> dict[str, Node]:
        """All its entries, with those that come through an alias or `<<`."""
        own = (self.target or self).own()
        merged: dict[str, Node] = {}
        if bases := own.pop("<<", None):
            bases = bases.target or bases
            for base in [bases] if bases.is_mapping else reversed(bases.children):
                merged |= base.entries()
        return merged | own

    def value(self) -> Value:
        node = self.target or self
        if node.is_mapping:
            return {key: inner.value() for key, inner in node.entries().items()}
        return [item.value() for item in node.children] if node.children or node.is_flow else node.text


class YamlText:
    def __init__(self, text: str) -> None:
        """`text` is one valid document."""
        self.text = text
        self._newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
        self.root = _parse(text)

    def put(self, mapping: Node, key: str, value: Value) -> None:
        """Sets one key of a mapping, of an alias to one, or of an empty value. All nodes are out of date afterwards."""
        if mapping.target:
            merge = f"<<: {self.text[mapping.start : mapping.end]}, " if mapping.target.is_mapping else ""
            self._replace(mapping.start, mapping.end, f"{{{merge}{_entry(key, value)}}}")
        elif not mapping.is_mapping:
            self._set(mapping, {key: value})
        elif key in mapping.own():
            self._set(mapping.own()[key], value)
        elif not mapping.is_flow:
            self._add_lines(mapping, _block({key: value}, mapping.children[0].column))
        elif mapping.children:
            self._replace(mapping.children[-1].end, mapping.children[-1].end, f", {_entry(key, value)}")
        else:
            self._replace(mapping.end - 1, mapping.end - 1, _entry(key, value))

    def _set(self, node: Node, value: Value) -> None:
        """A value keeps its anchor. It keeps its quotes too, and a list of one its brackets, if the new one fits."""
        new, written = _flow(value), self.text[node.start : node.end]
        anchor = found[0] if (found := re.match(r"&\S+\s*", written)) else ""
        old = written.removeprefix(anchor)
        if isinstance(value, str) and len(node.children) == 1:
            self._set(node.children[0], value)
        elif not old:
            self._replace(node.end, node.end, f" {new}")
        else:
            quote = old[0] if old[0] in "'\"" and new == value else ""
            self._replace(node.start + len(anchor), node.end, f"{quote}{new}{quote}")

    def _add_lines(self, mapping: Node, lines: list[str]) -> None:
        last = len(self.text[: mapping.end].rstrip("\r\n"))  # a block of text ends after its line break
        at = last + len(re.split("[\r\n]", self.text[last:], maxsplit=1)[0])
        self._replace(at, at, "".join(self._newline + line for line in lines))

    def _replace(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
        self.root = _parse(self.text)


def _flow(value: Value) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(starmap(_entry, value.items())) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).strip()


def _entry(key: str, value: Value) -> str:
    return f"{_flow(key)}: {_flow(value)}"


def _block(values: dict[str, Value], indent: int) -> list[str]:
    lines = []
    for key, value in values.items():
        if isinstance(value, dict) and value:
            lines += [f"{' ' * indent}{_flow(key)}:", *_block(value, indent + 2)]
        else:
            lines.append(" " * indent + _entry(key, value))
    return lines


def _parse(text: str) -> Node:
    # libyaml's positions leave out a byte order mark. A line break in its place counts, and moves no column.
    events = yaml.parse(re.sub("^\ufeff", "\n", text), Loader=LOADER)
    return _node(next(event for event in events if isinstance(event, yaml.NodeEvent)), events, {})


def _node(event: Any, events: Iterator[Any], anchors: dict[str, Node]) -> Node:
    node = Node(event.start_mark.index, event.end_mark.index, event.start_mark.column)
    if isinstance(event, yaml.AliasEvent):
        node.target = anchors[str(event.anchor)]
        return node
    if isinstance(event, yaml.ScalarEvent):
        node.text = event.value
    else:
        node.is_mapping, node.is_flow = isinstance(event, yaml.MappingStartEvent), bool(event.flow_style)
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            node.children.append(_node(inner, events, anchors))
        last: Any = inner.end_mark
        node.end = last.index if node.is_flow else node.children[-1].end  # and not the comments that follow it
    if event.anchor:
        anchors[event.anchor] = node
    return node
