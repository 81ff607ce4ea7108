"""A result's profile in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

from typing import Any

from phonerack.report.results_file import TRACES, Record, file_stem
from phonerack.verdict.numbers import rounded_span

_DETAILS = ("op", "provider", "time_ms", "time_is", "calls", "input_shapes", "output_shapes")


def trace_name(record: Record) -> str:
    """Returns the path of a result's trace within the results folder."""
    return TRACES.replace("*", file_stem(record))


def timed_entries(record: Record) -> list[Record]:
    """Returns a result's profile, with what an entry may leave out. Nodes without spans are laid end to end."""
    entries, at_ms = [], 0.0
    for entry in record.get("profile") or ():
        plain = {"phase": "inference", "time_is": "wall", "calls": 1, "input_shapes": [], "output_shapes": []}
        entries.append(plain | {"spans_ms": [[at_ms, entry["time_ms"]]]} | entry)
        at_ms += entry["time_ms"]
    return entries


def trace(record: Record) -> dict[str, Any]:
    """Returns a trace with a track for each phase, and one more for its kernels, whose starts are not known."""
    tracks: dict[str, int] = {}
    events: list[Record] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": record["id"]}}]
    for entry in timed_entries(record):
        track = entry["phase"] + (", kernels laid end to end" if entry["time_is"] == "kernel" else "")
        place = {"pid": 1, "tid": tracks.setdefault(track, len(tracks) + 2)}
        named = {"name": entry["node"], "cat": entry["op"], "args": {key: entry[key] for key in _DETAILS}}
        for start_ms, time_ms in entry["spans_ms"]:
            start_us, time_us = rounded_span(start_ms * 1000, time_ms * 1000, 1)
            events.append({"ph": "X", "ts": start_us, "dur": time_us} | place | named)
    events += [
        {"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": n}} for n, tid in tracks.items()
    ]
    events.sort(key=lambda event: (event.get("ts", -1), -event.get("dur", 0)))  # a loop must come before its body
    return {"displayTimeUnit": "ms", "traceEvents": events}
