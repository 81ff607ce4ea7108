"""Energy, profiles and sustained runs, on synthetic samples."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.devices.remote.storage import parse_free_mb
from phonerack.measure.power import NoReading, WindowTooShort, from_counters, from_gauge
from phonerack.subjects.model.backends.onnxruntime.trace import read_trace
from phonerack.subjects.model.backends.profile import NodeRun, placement
from phonerack.subjects.model.launch.sustain import slowdown_percent, timeline


def gauge(idle_mw, added_mw, per_ma=-1000, period_s=0.5, window_s=3.0, phase=0.0):
    """A gauge that shows the mean of its last period, sampled every 100 ms."""
    samples = []
    for step in range(int(window_s * 20)):
        shown_at_s = (step / 10 - phase * period_s) // period_s * period_s + phase * period_s
        loaded = min(max((shown_at_s - window_s) / period_s, 0), 1)
        milliamps = (idle_mw + added_mw * loaded) / 4 + random.Random(shown_at_s).uniform(-3, 3)
        samples.append({"t_ns": step * 10**8, "current": round(milliamps * per_ma), "voltage_mv": 4000})
    return {"samples": samples, "load_start_ns": window_s * 1e9, "load_end_ns": window_s * 2e9}


@given(
    st.integers(200, 2000),
    st.integers(500, 9000),
    st.sampled_from([1, -1, 1000, -1000]),
    st.floats(0.2, 8),
    st.floats(0, 1),
)
def test_a_gauge_gives_the_truth_or_asks_for_a_longer_window(idle_mw, added_mw, per_ma, period_s, phase):
    window_s = 3.0
    for _ in range(5):
        try:
            power = from_gauge(gauge(idle_mw, added_mw, per_ma, period_s, window_s, phase), cells=1)
            break
        except WindowTooShort as short:
            window_s = max((short.needed_ms or 16_000) / 1000, window_s * 1.25)
    assert power.added_mw == pytest.approx(added_mw, rel=0.05)


def test_a_gauge_that_does_not_rise_is_faint_and_one_that_was_plugged_in_gives_no_reading():
    assert from_gauge(gauge(900, -200), cells=1).is_faint
    plugged = gauge(600, 2000)
    plugged["samples"][40]["plugged"] = True
    with pytest.raises(NoReading, match="not discharging"):
        from_gauge(plugged, cells=1)


def test_rapl_wraps_and_a_still_counter_is_no_reading():
    def monitor(*joules):
        marks = [{"t_ns": t * 10**9, "counters": f"rapl z/package-0 {j}000000 50000000"} for t, j in enumerate(joules)]
        return {"marks": marks, "load_start_ns": 10**9, "load_end_ns": 2 * 10**9}

    assert from_counters(monitor(40, 45, 15)).added_mw == pytest.approx(15_000)
    with pytest.raises(NoReading):
        from_counters(monitor(7, 7, 7))


def test_free_space_is_read_from_a_wrapped_row():
    assert (
        parse_free_mb("Filesystem 1K-blocks Used Available Use% Mounted on\n/dev/block/dm-5\n 9000 8000 1000 89% /data")
        == 1.0
    )
    assert parse_free_mb("df: not found") is None


@given(st.lists(st.sampled_from(["cpu", "qnn", "copy"])))
def test_partitions_are_unbroken_stretches_and_copies_are_not_work(order):
    runs = [NodeRun(f"n{i}", *{"copy": ("MemcpyToHost", "qnn")}.get(on, ("Op", on)), 1) for i, on in enumerate(order)]
    found = placement(runs * 2, "qnn")  # twice, as a loop's body would be
    assert (found.provider_nodes, found.cpu_nodes) == (order.count("qnn"), order.count("cpu"))
    assert found.partitions == len("".join({"cpu": " ", "qnn": "q", "copy": ""}[on] for on in order).split())


@pytest.mark.parametrize(
    "trace", [b"", b'[{"name": "n_kernel_time"', json.dumps([{"name": "profile_truncated"}]).encode()]
)
def test_a_profile_without_a_whole_inference_is_refused(trace):
    with pytest.raises(ValueError, match=r"Expecting|cut off"):
        read_trace(trace)


@given(st.integers(1, 50), st.floats(0.5, 3))
def test_a_sustained_slowdown_compares_the_end_with_the_start(runs_per_sample, factor):
    samples, end_ns = [], 0.0
    for index in range(1, 101):
        end_ns += runs_per_sample * 1e6 * (factor if index > 50 else 1)
        samples.append({"runs": index * runs_per_sample, "last_run_end_ns": end_ns})
    points = timeline({"samples": samples, "load_start_ns": 0})
    assert slowdown_percent(points) == pytest.approx(100 * (factor - 1), abs=1e-6)
    assert slowdown_percent(points[:3]) is None
