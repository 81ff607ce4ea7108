"""The power trace's life on a phone, and what Perfetto's own trace processor makes of the stand-in's traces."""

import base64
import signal
from shlex import quote

import pytest

from phonerack.devices.android.rails import TRACE_PATH, discard_trace, read_rails, trace_config
from phonerack.devices.inventory import Inventory
from tests import models
from tests.project import BRIEF_YAML, word
from tests.rack import assets
from tests.rack.trace_processor import query
from tests.rack.virtual import wait_until

RAILS = ["S2M_VDD_CPUCL2", "S1M_VDD_MIF", "VSYS_PWR_DISPLAY"]
IDLE_MW, LOAD_MW = 600, 2000


@pytest.fixture
def device(phone):
    inventory = Inventory.open()
    [target] = inventory.select("a")
    return inventory.look_at(target, target.units[0])


def is_tracing(phone):
    return any(phone.peek("/data/vphone").glob("perfetto-*"))


def test_a_phone_names_its_rails_though_the_shell_may_not_dump_them(phone, device):
    assert device.power_rails() == []
    phone.set(rails=1)
    assert device.power_rails() == RAILS
    assert "FAILED_TRANSACTION" in phone.shell("dumpsys android.hardware.power.stats.IPowerStats/default 2>&1")


@pytest.mark.thorough
def test_our_trace_is_stopped_whoever_started_it_and_another_tools_goes_on(phone):
    phone.set(rails=1)
    start = f"echo {quote(trace_config(60_000))} | perfetto --txt -c - --background -o"
    ours, theirs = (int(phone.shell(f"{start} {path}")) for path in (TRACE_PATH, f"{TRACE_PATH}-of-another"))
    phone.shell(f"{discard_trace()}; true")
    wait_until(lambda: not phone.peek(f"/data/vphone/perfetto-{ours}").exists(), "the trace's end")
    assert (phone.peek(TRACE_PATH).exists(), phone.peek(f"/data/vphone/perfetto-{theirs}").exists()) == (False, True)
    phone.shell(f"kill {theirs}")


@pytest.mark.thorough
@pytest.mark.skipif(assets.ABI != "x86_64", reason="only the x86_64 trace processor is made to run here")
def test_perfettos_trace_processor_reads_the_stand_ins_trace_as_we_do(phone, tmp_path):
    phone.set(rails=1)
    trace = base64.b64decode(phone.shell(f"echo {quote(trace_config(2000))} | perfetto --txt -c - -o - | base64"))
    path = tmp_path / "trace"
    path.write_bytes(trace)
    assert query(path, "name, value", "from stats where severity != 'info' and value > 0") == []
    raw_name = "extract_arg(track.source_arg_set_id, 'raw_name')"
    tables = "from counter join counter_track as track on track_id = track.id"
    theirs = query(path, f"{raw_name}, ts, value", tables)
    ours = [(name, ms * 10**6, uj) for name, readings in read_rails(trace).items() for ms, uj in readings]
    assert sorted(theirs) == sorted(ours)
    assert len(theirs) >= 8 * len(RAILS)
    powers_mw = query(path, "(max(value) - min(value)) * 1e6 / (max(ts) - min(ts))", f"{tables} group by track_id")
    assert sum(power_mw for [power_mw] in powers_mw) == pytest.approx(IDLE_MW, rel=0.002)


@pytest.mark.thorough
def test_a_sustained_run_and_both_sides_of_a_comparison_use_the_rails_of_a_charging_phone(project, phone, check):
    phone.set(rails=1)
    project.write("old.onnx", models.layers(seed=1))
    result = check(sustain_s=3, baseline={"model": "old.onnx"}, regression={"power_mw": 30})
    assert word(result) == "pass", result.message
    record = result.as_dict()
    [old] = record["old_sides"]
    assert (record["energy"]["source"], old["energy"]["source"]) == ("rails", "rails")
    assert (result.power_mw, old["metrics"]["power_mw"]) == pytest.approx((LOAD_MW, LOAD_MW), rel=0.05)
    powers_mw = [point["rails_power_mw"] for point in record["sustained"] if point["rails_power_mw"]]
    assert sum(powers_mw) / len(powers_mw) == pytest.approx(IDLE_MW + LOAD_MW, rel=0.05)
    assert (is_tracing(phone), phone.peek(TRACE_PATH).exists()) == (False, False)


@pytest.mark.thorough
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_run_that_is_ended_leaves_no_trace_once_the_next_has_run(project, phone, ending):
    phone.set(rails=1)
    cases = "cases: {plain: {}, power: {energy: true}}"
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\nlaunches: 1\n{BRIEF_YAML}{cases}")
    with project.start_pytest("--devices=a", "-k", "power") as process:
        wait_until(lambda: is_tracing(phone) and phone.peek(TRACE_PATH).exists(), "the trace", timeout_s=120)
        process.send_signal(ending)
        process.communicate(timeout=60)
    if ending == signal.SIGKILL:
        assert is_tracing(phone)
        assert project.pytest("--devices=a", "-k", "plain").record["verdict"] == "pass"
    wait_until(lambda: not is_tracing(phone), "the trace's end")
    assert not phone.peek(TRACE_PATH).exists()
