"""Phones that heat, throttle, cool and drain by script."""

import json
import os
import signal

import pytest

import phonerack
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack.virtual import wait_until

BRIEF_HEAT = """change on_launch= thermal_status=3
(until grep -q resumed /data/vphone/calls; do sleep 0.05; done; sleep 0.3; change thermal_status=0) &"""
ONE_CPU_TEST = f"model: m.onnx\nproviders: cpu\nlaunches: 1\n{BRIEF_YAML}"


def readiness(project, text):
    devices = (project.dir / "devices.yaml").read_text().partition("readiness:")[0]
    project.write("devices.yaml", f"{devices}readiness: {{{text}}}")


def launches(phone):
    return sum(call.startswith("am instrument") for call in phone.calls())


def test_a_cool_phone_waits_no_time_and_a_hot_one_is_measured_once_it_has_cooled(project, phone):
    project.write("m.slo.yaml", ONE_CPU_TEST + "cases: {first: {}, second: {}}")
    phone.set(on_exit="change on_exit= skin_c=44.5")
    with project.start_pytest("--devices=a") as process:
        assert any("waiting up to 300 s: its skin is at 44.5 C, over 40 C" in line for line in process.stdout)
        phone.set(skin_c=33.0)
        process.communicate(timeout=200)
    cool, hot = project.records()
    assert (cool["verdict"], cool["waited_s"], hot["verdict"]) == ("pass", 0, "pass")
    assert hot["waited_s"] > 0
    assert hot["launches"][0]["before"]["thermal"]["skin_c"] == 33


@pytest.mark.parametrize(
    ("problem", "state", "limits"),
    [
        ("low-battery", {"battery_level": 10, "usb_powered": "false"}, ""),
        ("thermal-status", {"thermal_status": 1}, "max_wait_s: 0"),
        ("too-hot", {"api_level": 28, "battery_decidegrees": 412}, "max_wait_s: 0"),
        ("battery-saver", {"battery_saver": 1}, ""),
        ("faked-battery", {"battery_faked": 1}, ""),
        ("low-storage", {}, "min_free_mb: 1e9"),
    ],
)
def test_each_problem_has_an_id_a_fix_and_a_waiver(project, phone, problem, state, limits):
    readiness(project, limits)
    phone.set(**state)
    assert json.loads(project.phonerack("devices", "--json").stdout)[0]["problems"] == [problem]
    with phonerack.Rack().open("a") as device:
        refused = verdict_of(device.check, "m.onnx", **BRIEF)
    assert (word(refused), refused.as_dict()["waited_s"], launches(phone)) == ("error/not-ready", 0, 0)
    assert refused.message.endswith(f"--slo-allow={problem}")
    with phonerack.Rack(allow=[problem, "throttled"]).open("a") as device:
        assert device.check("m.onnx", **BRIEF).as_dict()["waived"] == [problem]


def test_waivers_from_the_command_line(project, phone):
    project.write("m.slo.yaml", ONE_CPU_TEST)
    phone.set(battery_saver=1)
    assert "Did you mean 'battery-saver'?" in project.pytest("--devices=a", "--slo-allow=batery-saver").stderr
    assert "pass (quick, waived battery-saver)" in project.pytest("--devices=a", "--slo-allow=battery-saver").stdout


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        # Over before the launch ends, so only the runner itself can have seen it.
        (
            {"on_launch": BRIEF_HEAT},
            "thermal status rose to 3",
        ),
        ({"front": "lost", "on_exit": "change front=true"}, "not the top app"),
    ],
    ids=["throttled", "not-in-front"],
)
def test_a_spoiled_launch_is_kept_left_out_and_repeated(phone, check, recording, state, reason):
    phone.set(fault="throttle", **state)
    result = check(runs=60, runtime=recording)
    spoiled, counted = result.launches
    assert (word(result), counted["left_out"]) == ("pass", None)
    assert reason in spoiled["left_out"]
    assert result.load_ms == counted["load_ns"] / 1e6


def test_cores_and_clocks_are_recorded_and_too_many_threads_is_a_warning(phone, check):
    phone.shell(
        "d=/data/vphone/cpu/cpu0/cpufreq; mkdir -p $d; cd $d; echo 900 >scaling_cur_freq; echo 2800 >scaling_max_freq"
    )
    cores = len(os.sched_getaffinity(0))
    result = check(threads=cores + 1)
    assert result.launches[0]["clocks"]["after"] == {"cpu0": {"now_khz": 900, "limit_khz": 2800}}
    assert f"{cores + 1} threads share {cores} cores on a, which wrecks the slow percentiles" in result.warnings


def performance_calls(phone):
    return [call.split()[-1] for call in phone.calls() if call.startswith("cmd power")]


def test_fixed_performance_is_opt_in_and_put_back_even_after_a_kill(project, phone):
    project.write("m.slo.yaml", ONE_CPU_TEST + "cases: {short: {}, long: {sustain_s: 60}}")
    plain = (project.dir / "devices.yaml").read_text()
    readiness(project, "fixed_performance: true")
    with project.start_pytest("--devices=a") as process:
        wait_until(lambda: launches(phone) >= 2, "the second test", timeout_s=90)
        process.send_signal(signal.SIGKILL)
    assert (project.records()[0]["fixed_performance"], performance_calls(phone)) == (True, ["true", "false", "true"])
    project.write("devices.yaml", plain)
    phone.shell("rm /data/local/tmp/phonerack.lease")  # saves waiting for it to lapse
    for _ in range(2):
        assert project.pytest("--devices=a", "-k", "short").record["verdict"] == "pass"
    assert performance_calls(phone) == ["true", "false", "true", "false"]


def test_throttling_is_the_result_of_a_sustained_run(phone, check, recording):
    heat = "change on_launch=; (sleep 2.5; change thermal_status=3 battery_decidegrees=433 battery_level=79) &"
    phone.set(fault="throttle", heat=heat, on_exit='change on_exit= "on_launch=\\$heat"')
    result = check(sustain_s=5, runtime=recording, max={"sustained_slowdown_percent": 30})
    assert (word(result), len(result.launches), result.battery_temperature_c) == ("fail/slo", 2, 43.3)
    first, *_, last = result.as_dict()["sustained"]
    assert [(point["thermal_status"], point["level_percent"]) for point in (first, last)] == [(0, 80), (3, 79)]
    assert last["latency_ms"] >= 20
