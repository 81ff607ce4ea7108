"""Shortens what results say for summary.md, so that a test on many devices says each thing once."""

from __future__ import annotations

import re
from collections.abc import Iterable

from phonerack.report.notices import some
from phonerack.report.results_file import Record
from phonerack.report.standing import device_label, short_names

_LISTS = "warnings", "notes", "changed_outputs"
_WORST_ELEMENT = re.compile(r"; (?:worst error \S+|first)(?: at \[[\d, ]*\])?: .*? was expected")
_QUOTED_OR_NUMBER = re.compile(r"(?<!\w)('[^'\n]*')|(?<![\w.])[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)")


def without_worst_element(text: str) -> str:
    """Leaves out where in a tensor the worst error is. That helps whoever debugs it, who has report.html."""
    return _WORST_ELEMENT.sub("", text)


def said_alike(records: list[Record]) -> list[Record]:
    """Gives one wording to the sentences of a test that differ only in their device and their figures.

    It is the first device's, and names the others. The reasons for a skip may differ in their provider too.
    """
    names = short_names(records)
    tests: dict[tuple[str, str], list[int]] = {}
    for index, record in enumerate(records):
        tests.setdefault((names[record["id"]], record["verdict"]), []).append(index)
    reworded = {
        index: record
        for indexes in tests.values()
        for index, record in zip(indexes, _reworded([records[at] for at in indexes]), strict=True)
    }
    return [reworded[index] for index in range(len(records))]


def _reworded(records: list[Record]) -> list[Record]:
    """The records are those of one test that have one verdict."""
    if len(records) == 1:
        return records
    is_skip = records[0]["verdict"] == "skip"
    providers = [record["provider"] for record in records] if is_skip else []
    places = _any_of([*(record["device"] for record in records), *providers])

    def gist(text: str) -> str:
        return _QUOTED_OR_NUMBER.sub(lambda found: found[1] or "#", places.sub("#", text))

    by_gist: dict[tuple[str, int], list[tuple[Record, str]]] = {}
    keys_by_text = []
    for record in records:
        texts = list(dict.fromkeys([record["message"], *(text for name in _LISTS for text in record.get(name, ()))]))
        gists = list(map(gist, texts))
        # Two sentences of one result say two things, even if only their figures differ.
        keys = {text: (gists[at], gists[:at].count(gists[at])) for at, text in enumerate(texts)}
        keys_by_text.append(keys)
        for text, key in keys.items():
            by_gist.setdefault(key, []).append((record, text))
    wordings = {key: _wording(said) for key, said in by_gist.items()}
    return [
        record
        | {"message": wordings[keys[record["message"]]]}
        | {name: [wordings[keys[text]] for text in record.get(name, ())] for name in _LISTS}
        for record, keys in zip(records, keys_by_text, strict=True)
    ]


def _any_of(names: Iterable[str | None]) -> re.Pattern[str]:
    longest_first = sorted({name for name in names if name}, key=len, reverse=True)
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")


def _wording(said: list[tuple[Record, str]]) -> str:
    (first, text), *others = said
    if all(other == text for _, other in others):
        return text
    providers, devices = ({record[field] for record, _ in said} for field in ("provider", "device"))
    if first["verdict"] == "skip" and len(providers) > 1:
        on = f"{len(devices)} devices" if len(devices) > 1 else first["device"]
        where = f"alike for {some(sorted(providers), 5)} on {on}"
    else:
        where = f"on {device_label(first)}; alike on {some((device_label(record) for record, _ in others), 2)}"
    first_line, newline, rest = text.partition("\n")
    return f"{first_line} ({where}){newline}{rest}"
