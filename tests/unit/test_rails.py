"""From a Perfetto trace to power, on synthetic traces."""

import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TraceConfig

from phonerack.devices.android.rails import BadTrace, rails_during, read_rails, trace_config
from phonerack.measure.power import NoReading, TraceFailed, from_rails
from tests.scripted.battery import LOAD_MW, ORIGIN_BOOTTIME_MS, RAILS, rail_trace

WHOLE = rail_trace(3000, 6000)


def power_in(trace, end_ms=6000, origin_ms=ORIGIN_BOOTTIME_MS):
    monitor = {"load_start_ns": 3000 * 10**6, "load_end_ns": end_ms * 10**6, "origin_boottime_ns": origin_ms * 10**6}
    return from_rails(monitor | {"rails": rails_during(monitor, trace)})


@given(
    st.integers(100, 3000), st.integers(50, 9000), st.integers(100, 450), st.integers(0, 500), st.integers(6000, 9000)
)
def test_rails_give_the_truth_wherever_their_readings_fall(idle_mw, load_mw, poll_ms, phase_ms, end_ms):
    power = power_in(rail_trace(3000, end_ms, idle_mw, load_mw, poll_ms, phase_ms), end_ms)
    assert (power.idle_mw, power.added_mw) == pytest.approx((idle_mw, load_mw), abs=0.01)
    assert power.rails_mw == pytest.approx({RAILS[0]: load_mw, RAILS[1]: 0}, abs=0.01)


def test_a_trace_that_is_cut_short_anywhere_gives_the_truth_or_nothing():
    found_mw = []
    for size in range(len(WHOLE)):
        try:
            found_mw.append(power_in(WHOLE[:size]).added_mw)
        except (BadTrace, TraceFailed):
            continue
    assert found_mw == pytest.approx([LOAD_MW] * len(found_mw))
    assert 0 < len(found_mw) < 12  # only a cut between two packets, late in the load


def test_a_damaged_trace_is_refused_or_gives_the_truth_within_its_uncertainty():
    was_read = []

    @settings(max_examples=200)
    @given(st.integers(0, len(WHOLE) - 1), st.integers(0, 3), st.binary(max_size=3))
    def damage(at, lost, junk):
        damaged = WHOLE[:at] + junk + WHOLE[at + lost :]
        try:
            power = power_in(damaged)
        except (BadTrace, NoReading):
            assert damaged != WHOLE
            return
        was_read.append(damaged)
        assert power.added_mw == pytest.approx(LOAD_MW, abs=power.uncertainty_mw)

    damage()
    assert set(was_read) - {WHOLE}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda packets: packets.pop(0), "a rail that it does not name"),
        (lambda packets: setattr(packets[20].power_rails.energy_data[0], "energy", 0), "run backwards"),
        (lambda packets: setattr(packets[20].power_rails.energy_data[0], "timestamp_ms", 5), "run backwards"),
        (lambda packets: packets[0].power_rails.rail_descriptor.add(index=2, rail_name=RAILS[0]), "the same name"),
        (lambda packets: packets[0].power_rails.rail_descriptor.add(index=2, rail_name="MUTE"), "cover too little"),
    ],
    ids=["names-overwritten", "counter-reset", "time-reset", "twins", "silent-rail"],
)
def test_readings_that_cannot_be_added_up_are_refused(spoil, said):
    trace = Trace.FromString(WHOLE)
    spoil(trace.packet)
    with pytest.raises((BadTrace, TraceFailed), match=said):
        power_in(trace.SerializeToString())


def test_a_reading_that_the_meter_repeats_counts_once():
    trace = Trace.FromString(WHOLE)
    trace.packet.add().CopyFrom(trace.packet[-2])
    assert read_rails(trace.SerializeToString()) == read_rails(WHOLE)


def test_readings_on_another_clock_give_no_number():
    with pytest.raises(TraceFailed, match="cover too little"):
        power_in(WHOLE, origin_ms=ORIGIN_BOOTTIME_MS - 60_000)


def test_the_rails_that_an_emulator_makes_up_are_not_rails():
    assert read_rails(rail_trace(3000, 6000, names=("Rail1", "Rail2"))) == {}


@pytest.mark.parametrize("duration_ms", [500, 150_000, 10**12])
def test_perfetto_can_parse_the_config_and_ends_the_trace_by_itself(duration_ms):
    config = text_format.Parse(trace_config(duration_ms), TraceConfig())
    [source] = (source.config for source in config.data_sources)
    assert (source.name, source.android_power_config.collect_power_rails) == ("android.power", True)
    assert 0 < config.duration_ms <= duration_ms
