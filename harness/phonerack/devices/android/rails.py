"""Records a phone's power rails with Perfetto, and reads the trace. Without root, nothing else may read the rails."""

from __future__ import annotations

import base64
import itertools
import re
from contextlib import suppress
from shlex import quote
from typing import Any, NamedTuple, Self

from phonerack.devices.remote.lease import Lease
from phonerack.devices.remote.link import CALL_TIMEOUT_S, PROBE_TIMEOUT_S, Link
from phonerack.errors import HarnessError
from phonerack.support.json_type import Json

MIN_API_LEVEL = 29
TRACE_PATH = "/data/misc/perfetto-traces/phonerack-rails"  # SELinux lets Perfetto write only in this folder
_POLL_MS = 250
_PROBE_MS = 500
_SPARE_MS = 30_000  # for the runner to start, which its own deadline does not count
_BUFFER_KB_PER_S = 8  # 32 rails, the most that Perfetto reads, take about 3
_BUFFER_KB = (1024, 65_536)
_STOP_WAIT_S = 15
_MADE_UP = re.compile(r"Rail\d")  # the names in Android's example HAL, which emulators run


class BadTrace(Exception):
    """A trace cannot be used. The message says why."""


class RailReading(NamedTuple):
    boottime_ms: int
    """On CLOCK_BOOTTIME, which goes on while the phone is suspended."""
    energy_uj: int
    """The energy that has passed through the rail since the phone booted."""


def trace_config(duration_ms: int, poll_ms: int = _POLL_MS, with_current: bool = False) -> str:
    """Perfetto ends the trace by itself after `duration_ms`, even if this run has been killed."""
    buffer_kb = min(max(duration_ms // 1000 * _BUFFER_KB_PER_S, _BUFFER_KB[0]), _BUFFER_KB[1])
    current = "battery_counters: BATTERY_COUNTER_CURRENT " if with_current else ""
    power = f"android_power_config {{ battery_poll_ms: {poll_ms} {current}collect_power_rails: true }}"
    source = f'data_sources {{ config {{ name: "android.power" {power} }} }}'
    return f"buffers {{ size_kb: {buffer_kb} }} {source} duration_ms: {min(duration_ms, 2**31 - 1)}"


def _perfetto(config: str, options: str) -> str:
    # SELinux keeps Perfetto from the shell's files, so its config and what it prints both go through pipes.
    return f"echo {quote(config)} | perfetto --txt -c - {options}"


def rail_names(link: Link) -> list[str]:
    """Records a brief trace, which leaves nothing on the phone, and returns the rails that gave a reading."""
    done = link.shell(f"{_perfetto(trace_config(_PROBE_MS), '-o -')} | base64", "looking for power rails")
    try:
        return [name for name, readings in read_rails(_decoded(done.stdout)).items() if readings]
    except BadTrace:
        return []


def _stop(wait_s: int) -> str:
    """Perfetto writes the trace as it exits. It is found by its arguments, because Ctrl-C can lose its pid."""
    find = f"pgrep -f 'perfetto .* {TRACE_PATH} *$' 2>/dev/null"
    is_alive = f"grep -q {TRACE_PATH} /proc/$pid/cmdline 2>/dev/null"
    wait = f"n={wait_s * 10}; while [ $((n -= 1)) -ge 0 ] && {is_alive}; do sleep 0.1; done"
    return f"for pid in $({find}); do kill $pid 2>/dev/null; {wait}; done"


def discard_trace() -> str:
    """Returns a command that stops and removes our trace, whichever run started it. Other tools' traces go on."""
    return f"{_stop(0)}; rm -f {TRACE_PATH} 2>/dev/null"


class RailRecorder:
    """Records the rails for as long as it is entered."""

    def __init__(self, lease: Lease, deadline_ms: int, sample_ms: int, with_current: bool = False) -> None:
        """`with_current` records the battery's current too, for a process that cannot read that itself."""
        self._lease, self._is_removed = lease, False
        poll_ms = max(_POLL_MS, sample_ms)  # a long run is sampled less
        self._config, self._trace = trace_config(deadline_ms + _SPARE_MS, poll_ms, with_current), b""
        self._refusal: str | None = None

    def __enter__(self) -> Self:
        script = f"{discard_trace()}; {_perfetto(self._config, f'--background -o {TRACE_PATH}')}"
        try:
            done = self._lease.guarded(script, "starting a power trace", CALL_TIMEOUT_S, b"")
        except BaseException:
            self.__exit__()
            raise
        if not done.stdout.strip().isdecimal():  # when it starts, it prints its pid
            self._refusal = f"Perfetto did not start: {done.text[-300:]}"
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_removed:
            with suppress(HarnessError):  # the trace then ends by itself, and the next run removes it
                self._lease.guarded(discard_trace(), "stopping its power trace", PROBE_TIMEOUT_S, b"")

    def readings_during(self, monitor: Json) -> Json:
        """Ends the trace, and returns the field `rails` or `rails_error` for a launch's monitor."""
        if self._refusal:
            return {"rails_error": self._refusal}
        script = f"{_stop(_STOP_WAIT_S)}; base64 {TRACE_PATH}; {discard_trace()}"
        done = self._lease.guarded(script, "sending its power trace", 2 * _STOP_WAIT_S + CALL_TIMEOUT_S, b"")
        self._is_removed = True
        try:
            self._trace = _decoded(done.stdout)
            return {"rails": rails_during(monitor, self._trace)}
        except BadTrace as error:
            return {"rails_error": str(error)}

    def currents_during(self, monitor: Json) -> list[Json]:
        """Returns a sample for each reading of the current. Call it after `readings_during`."""
        origin_ns, samples = monitor["origin_boottime_ns"], []
        with suppress(BadTrace):
            with_current = (one for one in _packets(self._trace) if one.battery.HasField("current_ua"))
            samples = [{"t_ns": one.timestamp - origin_ns, "current": one.battery.current_ua} for one in with_current]
        return [sample for sample in samples if 0 <= sample["t_ns"] <= monitor["load_end_ns"]]


def rails_during(monitor: Json, trace: bytes) -> dict[str, list[list[int]]]:
    """Returns each rail's `[t_ns, energy_uj]` from the rest to the end of the load, on the monitor's own clock."""
    rails = read_rails(trace)
    if not rails:
        raise BadTrace("the trace has no rails")
    origin_ns, end_ns = monitor["origin_boottime_ns"], monitor["load_end_ns"]
    return {
        name: [[t_ns, uj] for ms, uj in readings if 0 <= (t_ns := ms * 1_000_000 - origin_ns) <= end_ns]
        for name, readings in rails.items()
    }


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        raise BadTrace("the trace arrived damaged") from None


def _packets(trace: bytes) -> Any:
    # These are slow to import. Perfetto's trace processor is never used, because it downloads a program.
    from google.protobuf.message import DecodeError
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    try:
        return Trace.FromString(trace).packet
    except (DecodeError, UnicodeDecodeError):
        raise BadTrace("the trace is cut short or damaged") from None


def read_rails(trace: bytes) -> dict[str, list[RailReading]]:
    """Returns each rail's readings, in order of time. A phone without rails gives none."""
    packets = [packet.power_rails for packet in _packets(trace)]
    names = {rail.index: str(rail.rail_name) for packet in packets for rail in packet.rail_descriptor}
    if len(set(names.values())) < len(names):
        raise BadTrace("two rails in the trace have the same name")
    rails: dict[str, list[RailReading]] = {name: [] for name in names.values()}
    for data in (data for packet in packets for data in packet.energy_data):
        if data.index not in names:
            raise BadTrace("the trace has readings of a rail that it does not name")
        # The meter's own time is used, not the packet's: a meter that is asked too soon repeats its last reading.
        readings, reading = rails[names[data.index]], RailReading(data.timestamp_ms, data.energy)
        if reading not in readings[-1:]:
            readings.append(reading)
    rails = {name: readings for name, readings in rails.items() if not _MADE_UP.fullmatch(name)}
    for name, readings in rails.items():
        for old, new in itertools.pairwise(readings):
            if new.boottime_ms <= old.boottime_ms or new.energy_uj < old.energy_uj:
                raise BadTrace(f"the readings of the rail {name} run backwards")
    return rails
