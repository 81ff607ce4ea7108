"""Keeps phones' serials out of summary.md, which is posted where anybody may read it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from phonerack.report.results_file import Record

# What a message calls a serial, though no device of the run has it.
_UNKNOWN_SERIAL = r"(?:(?<=serial )|(?<=serial '))(?=[\w.:-]*\d)[\w.:-]{7,}\w"


def names_by_serial(records: Iterable[Record]) -> dict[str, str]:
    """Returns the device's name for each serial that these results have."""
    return {
        part["serial"]: record["device"]
        for record in records
        for part in (record, record.get("second_phone") or {}, *record.get("retries", ()))
        if part.get("serial")
    }


class SerialHider:
    """Puts a name in place of each serial, and of each device name that was made from one."""

    def __init__(self, records: list[Record], other_names_by_serial: Mapping[str, str]) -> None:
        names = {**other_names_by_serial, **names_by_serial(records)}
        models = {record.get("serial"): (record.get("device_info") or {}).get("model") for record in records}
        self._aliases: dict[str, str] = {}
        sizes, numbers = Counter(names.values()), Counter[str]()
        for serial, device in sorted(names.items()):
            is_telling = _as_name(serial) in device
            name = _as_name(models.get(serial) or "phone") if is_telling else device
            numbers[name] += 1
            alias = f"{name}-{numbers[name]}" if is_telling or sizes[name] > 1 else name
            self._aliases |= {serial: alias, _as_name(serial): alias}
        longest_first = sorted(self._aliases, key=len, reverse=True)
        known = (rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])" for text in longest_first)
        self._pattern = re.compile("|".join([*known, _UNKNOWN_SERIAL]))

    def hidden(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._aliases.get(found[0], "..."), text)


def with_each_text(data: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy of JSON data in which every text is changed."""
    if isinstance(data, dict):
        return {key: with_each_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [with_each_text(value, change) for value in data]
    return change(data) if isinstance(data, str) else data


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)
