"""Reads the power rails in a Perfetto trace."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

_MADE_UP = re.compile(r"Rail\d")  # the names in Android's example HAL, which emulators run


class BadTrace(Exception):
    """The message says what is wrong with it."""


class Reading(NamedTuple):
    boottime_ms: int
    """On CLOCK_BOOTTIME, which goes on while the phone is suspended."""
    energy_uj: int
    """The energy that has passed through the rail since the phone booted."""


def read_rails(trace: bytes) -> dict[str, list[Reading]]:
    """Returns each rail's readings, in order of time. A phone without rails gives none."""
    # These are slow to import. Perfetto's trace processor is never used, because it downloads a program.
    from google.protobuf.message import DecodeError
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    try:
        packets = [packet.power_rails for packet in Trace.FromString(trace).packet]
    except (DecodeError, UnicodeDecodeError):
        raise BadTrace("the trace is cut short or damaged") from None
    names = {rail.index: str(rail.rail_name) for packet in packets for rail in packet.rail_descriptor}
    if len(set(names.values())) < len(names):
        raise BadTrace("two rails in the trace have the same name")
    rails: dict[str, list[Reading]] = {name: [] for name in names.values()}
    for data in (data for packet in packets for data in packet.energy_data):
        if data.index not in names:
            raise BadTrace("the trace has readings of a rail that it does not name")
        # The meter's own time is used, not the packet's: a meter that is asked too soon repeats its last reading.
        readings, reading = rails[names[data.index]], Reading(data.timestamp_ms, data.energy)
        if reading not in readings[-1:]:
            readings.append(reading)
    rails = {name: readings for name, readings in rails.items() if not _MADE_UP.fullmatch(name)}
    for name, readings in rails.items():
        for old, new in itertools.pairwise(readings):
            if new.boottime_ms <= old.boottime_ms or new.energy_uj < old.energy_uj:
                raise BadTrace(f"the readings of the rail {name} run backwards")
    return rails
