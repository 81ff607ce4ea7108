"""What the doctor makes of a device's answers. All the answers here are synthetic."""

import json
import math
import random
from dataclasses import replace

import pytest
import yaml

from phonerack.devices.state import Battery, State, Thermal
from phonerack.devices.targets import Target, Unit
from phonerack.doctor.diagnosis import DeviceReport, Diagnosis, devices_yaml, render
from phonerack.doctor.examine import examine
from phonerack.doctor.probed_device import Durations
from phonerack.doctor.probes.boost import diagnose_boost, needs_another_load
from phonerack.doctor.probes.drills import DEATHS, diagnose_crashes, diagnose_log, diagnose_trace
from phonerack.doctor.probes.energy import (
    diagnose_gauge,
    diagnose_phone_energy,
    diagnose_rails,
    is_gauge_too_slow,
    unread_gauge,
)
from phonerack.doctor.probes.heat import diagnose_heat
from phonerack.doctor.probes.install import diagnose_compilation
from phonerack.doctor.probes.launches import diagnose_front, diagnose_memory, diagnose_unreadable
from phonerack.doctor.probes.load import Load, Snapshot, load_of
from phonerack.doctor.probes.noise import diagnose_noise, headroom_percent, visible_slowdown_percent
from phonerack.doctor.probes.providers import ProviderRun, diagnose_providers
from phonerack.doctor.probes.system import AndroidAnswers, diagnose_readiness, diagnose_shell
from phonerack.spec.devices import DevicesFile, Readiness
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.support.process import Crash
from tests.scripted import faults
from tests.scripted.battery import Gauge
from tests.scripted.device import RESTED

TOP_KHZ = 2_914_000
IN_TURN = "in\nout\nin\nout"
STOCK = AndroidAnswers("user", "Enforcing", "0", "")


def said(diagnosis):
    return f"{diagnosis.status}: {diagnosis.message}"


def samples(**fields):
    return Samples.of({"latencies_ns": [5_000_000], "load_ns": 1, "first_inference_ns": 1, "in_front": True} | fields)


def load(latency_at=lambda t_s: 5, khz_at=None, noise=0.01, seed=0):
    """Fourteen seconds, with a point every 0.1 s."""
    draws, times_s = random.Random(seed), [tenth / 10 for tenth in range(1, 141)]
    readings = [Snapshot(t_s, {"cpu7": khz_at(t_s)} if khz_at else {}) for t_s in times_s]
    return Load(readings, [(t_s, latency_at(t_s) * draws.lognormvariate(0, noise)) for t_s in times_s])


def boosted(until_s):
    return lambda t_s: 5 if t_s <= until_s else 5.9


def warming(cap_from_c=math.inf, status_from_c=39, start_c=33):
    temperatures_c = [start_c + step / 5 for step in range(40)]
    return [
        Snapshot(
            t_s,
            limit_khz={"cpu7": 1_557_000 if celsius >= cap_from_c else TOP_KHZ},
            top_khz={"cpu7": TOP_KHZ},
            temperature_c=celsius,
            thermal_status=int(celsius >= status_from_c),
        )
        for t_s, celsius in enumerate(temperatures_c)
    ]


def gauge(window_ms=3000, **quirks):
    return Gauge(**quirks).monitor({"idle_ms": window_ms, "load_ms": window_ms, "sample_ms": 100, "counters": False}, 5)


@pytest.mark.parametrize(
    ("missing", "race", "answers", "expected"),
    [
        ([], IN_TURN, {}, "ok: the build type is user, SELinux is enforcing"),
        (["flock"], "", {}, "fail: its shell lacks flock"),
        ([], "in\nin\nout\nout", {}, "fail: two racing flocks did not take turns"),
        ([], IN_TURN, {"current_user": "Can't find service: activity"}, "fail: `am get-current-user` said"),
        ([], IN_TURN, {"current_user": "10"}, "warn: the current user is 10"),
        ([], IN_TURN, {"build_type": "eng"}, "warn: it runs an eng build"),
        ([], IN_TURN, {"package_listing": "does not have permission to access user 150"}, "warn: user 150 is closed"),
    ],
)
def test_the_shell(missing, race, answers, expected):
    assert said(diagnose_shell(missing, race, replace(STOCK, **answers))).startswith(expected)


@pytest.mark.parametrize(
    ("state", "status", "words"),
    [
        (RESTED, "ok", "battery 80 %"),
        (replace(RESTED, thermal=Thermal(0, 44.0)), "warn", "[too-hot]"),
        (replace(RESTED, battery_saver=True), "fail", "[battery-saver]"),
        (State(Battery(), Thermal()), "fail", "reports no battery"),
    ],
)
def test_a_problem_that_passes_with_time_is_only_a_warning(state, status, words):
    diagnosis = diagnose_readiness(state, Readiness())
    assert diagnosis.status == status
    assert words in diagnosis.message


@pytest.mark.parametrize(
    ("dump", "status"),
    [
        ("arm64: [status=speed] [reason=cmdline]", "ok"),
        ("arm64: [status=verify] [reason=install]", "warn"),
        ("arm64: [status=speed-profile] [reason=install]", "warn"),
        ("status: /data/app/x/oat/arm64/base.odex [compilation_filter=speed, status=kOatUpToDate]", "ok"),
        ("", "fail"),
    ],
)
def test_the_compile_filter(dump, status):
    assert diagnose_compilation(dump, "pkg").status == status


def test_an_unreadable_file_quotes_selinux():
    denial = "12-26 21:00:00.000 1 1 W Instr: type=1400 avc: denied { read } tcontext=u:object_r:shell_data_file:s0"
    diagnosis = said(diagnose_unreadable("EACCES", denial))
    assert diagnosis.startswith("fail: apps may not read /data/local/tmp")
    assert "SELinux logged: avc: denied { read }" in diagnosis


def test_coming_to_the_front():
    top = samples(focus_ns=310_000_000, cpuset="/top-app", priority=-8)
    assert said(diagnose_front(top)) == "ok: the runner came to the front in 0.31 s (cpuset /top-app, priority -8)."
    assert diagnose_front(top, miui_op="MIUIOP(10021): allow").status == "ok"
    assert said(diagnose_front(top, miui_op="MIUIOP(10021): ignore")).startswith("warn: MIUI denied the activity")
    assert diagnose_front(samples(cpuset="/foreground")).status == "warn"
    assert said(diagnose_front(samples(in_front=False), is_from_dark=True)).startswith("fail: with the screen off")


def test_the_memory_floor():
    floor = samples(peak_rss_bytes=160_000_000, rss_before_runtime_bytes=130_000_000)
    assert said(diagnose_memory(floor)).startswith("ok: the memory floor is 130 MB")
    assert diagnose_memory(samples()).status == "fail"


def test_a_boost_in_the_clocks_gives_the_wait_that_clears_it():
    loads = [load(boosted(4.1), lambda t_s: TOP_KHZ if t_s <= 4.1 else 2_400_000, noise=0)]
    assert not needs_another_load(loads)
    too_short = diagnose_boost(loads, settle_s=3)
    assert too_short.status == "warn"
    assert too_short.settings == {"settle_s": 5}
    assert "is worth 18 %" in too_short.message
    assert diagnose_boost(loads, settle_s=5).status == "ok"
    assert diagnose_boost(loads, settle_s=5).settings == {}


def test_a_boost_that_only_the_latency_shows_needs_three_launches_that_agree():
    loads = [load(boosted(10), seed=seed) for seed in range(3)]
    assert [needs_another_load(loads[:count]) for count in (1, 2, 3)] == [True, True, False]
    assert diagnose_boost(loads, settle_s=3).settings == {"settle_s": 11}
    other_work = [loads[0], load(boosted(5))]
    assert not needs_another_load(other_work)
    assert said(diagnose_boost(other_work, settle_s=3)).startswith("ok: no launch boost")


@pytest.mark.parametrize(
    "latency_at",
    [lambda t_s: 5, lambda t_s: 5 + t_s / 10, lambda t_s: 9 if 4 < t_s < 7 else 5, lambda t_s: 8 if t_s < 1 else 5],
    ids=["flat", "heating", "a-burst-of-other-work", "warming-up"],
)
def test_what_is_no_boost(latency_at):
    loads = [load(latency_at, lambda t_s: TOP_KHZ, seed=seed) for seed in range(3)]
    assert said(diagnose_boost(loads, settle_s=0)).startswith("ok: no launch boost")


def test_a_cap_that_the_load_brings_on_is_not_taken_for_the_end_of_a_boost():
    khz_at = {t_s / 2: 4_742_000 if t_s < 8 else 3_400_000 for t_s in range(28)}
    readings = [Snapshot(t_s, now_khz={"cpu7": khz}, limit_khz={"cpu7": khz}) for t_s, khz in khz_at.items()]
    capped = Load(readings, [(t_s, 1e7 / khz) for t_s, khz in khz_at.items()])
    assert said(diagnose_boost([capped] * 3, settle_s=3)).startswith("ok: no launch boost shows")


def test_a_load_without_readings_is_a_fail():
    assert diagnose_boost([Load([], [])], settle_s=3).status == "fail"
    assert diagnose_heat([], Readiness()).status == "fail"


def test_polls_are_put_on_the_runners_clock_and_those_outside_the_load_are_dropped():
    result = {"began_unix_ms": 1_000_000, "ended_unix_ms": 1_006_500, "monitor": gauge()}
    clock = "/sys/devices/system/cpu/cpu7/cpufreq/scaling_max_freq:1557000"
    timeline = load_of(result, [f"time {at_s}\n{clock}" for at_s in (999.5, 1002.25, 1007)] + [""])
    assert [(reading.t_s, reading.limit_khz) for reading in timeline.snapshots] == [(2.25, {"cpu7": 1_557_000})]
    assert timeline.latencies[-1] == pytest.approx((6.5, 5))


def test_a_cap_that_the_thermal_status_hides_gives_a_temperature_limit():
    diagnosis = diagnose_heat(warming(cap_from_c=37.1), Readiness())
    assert diagnosis.status == "warn"
    assert diagnosis.settings == {"max_temperature_c": 36}
    assert "capped to 53 % of their top from 37.2 C, at thermal status 0" in diagnosis.message
    assert diagnose_heat(warming(cap_from_c=37.1), Readiness(max_temperature_c=36)).status == "ok"


@pytest.mark.parametrize(("lifts_at_c", "settings"), [(36, {}), (33.5, {"max_temperature_c": 33})])
def test_a_skin_limit_is_advised_only_for_a_cap_that_follows_the_skin(lifts_at_c, settings):
    lifted = Snapshot(0, limit_khz={"cpu7": TOP_KHZ}, temperature_c=lifts_at_c)
    diagnosis = diagnose_heat(warming(cap_from_c=34), Readiness(), [lifted])
    assert diagnosis.settings == settings
    assert ("the chip's own heat" in diagnosis.message) == (not settings)


@pytest.mark.parametrize(
    ("readings", "status", "words"),
    [
        (warming(), "ok", "its clocks were not capped"),
        (warming(cap_from_c=39), "ok", "so tests wait for it"),
        (warming(cap_from_c=0, start_c=25), "warn", "too cool for heat"),
        ([Snapshot(0), Snapshot(1)], "warn", "tests cannot see it throttle"),
    ],
)
def test_heat_that_needs_no_limit(readings, status, words):
    diagnosis = diagnose_heat(readings, Readiness())
    assert diagnosis.status == status
    assert diagnosis.settings == {}
    assert words in diagnosis.message


def test_more_scatter_needs_more_headroom_and_hides_more():
    assert headroom_percent(1) == 10
    assert visible_slowdown_percent(1) == 4
    assert headroom_percent(15) > 10
    assert visible_slowdown_percent(15) > 10


def test_noise_is_a_warning_only_with_a_cause():
    launches = [samples(latencies_ns=[ns] * 3, cpus_allowed="0-7") for ns in (4_950_000, 5_000_000, 5_050_000)]
    assert said(diagnose_noise(launches, [0.998, 1.002, 1.002])) == (
        "ok: 3 launches scatter by 1.0 %: leave 10 % of headroom. With separate launches, a measured change scatters by"
        " 1.4 %, and an A/B sees a slowdown of 4 %. In turns, a measured change scatters by 0.2 %, and an A/B sees a"
        " slowdown of 1 %."
    )
    assert "cannot take fair turns here" in diagnose_noise(launches, []).message
    assert "not all allowed the same cores" in diagnose_noise([*launches, samples(cpus_allowed="0-3")], []).message


def test_the_gauges_unit_period_and_power():
    assert said(diagnose_gauge(gauge(), 1)).startswith("ok: its gauge counts in µA, every 0.2 s, and shows 601 mW")
    assert "counts in mA" in diagnose_gauge(gauge(units_per_ma=1, wobble_mw=8), 1).message
    assert [is_gauge_too_slow(gauge(window_ms, period_ms=1000), 1) for window_ms in (3000, 16_000)] == [True, False]
    assert said(diagnose_gauge(gauge(period_ms=0), 1)).startswith("warn: its gauge is frozen")
    assert said(diagnose_gauge(gauge(units_per_ma=0), 1)).startswith("warn: its gauge reports no current")


def test_a_charging_phone_is_healthy_unless_its_own_commands_failed():
    charging, stuck = (unread_gauge("it charges", has_commands) for has_commands in (False, True))
    rails = Diagnosis("ok", "its rails work.")
    assert diagnose_phone_energy(None, charging, "voltage: 4100").status == "skip"
    assert diagnose_phone_energy(rails, charging, "") == rails
    assert diagnose_phone_energy(rails, stuck, "").status == "fail"


def test_rails_are_read_at_rest_and_under_load():
    monitor = Gauge(has_rails=True).monitor({"idle_ms": 3000, "load_ms": 3000, "sample_ms": 100, "counters": True}, 5)
    assert "power rails show 600 mW at rest and 2000 mW more under load" in diagnose_rails(monitor).message
    refused = diagnose_rails(monitor | {"rails": {}, "rails_error": "Perfetto did not start"})
    assert refused.status == "fail"
    assert "Perfetto did not start" in refused.message


def test_a_voltage_in_whole_volts_is_named():
    diagnosis = diagnose_phone_energy(None, Diagnosis("ok", "fine."), "  Max charging voltage: 0\n  voltage: 4\n")
    assert diagnosis.status == "warn"
    assert "whole volts" in diagnosis.message


def test_marks_that_do_not_come_back():
    assert [diagnose_log(log, "mark").status for log in ("I phonerack: mark", "")] == ["ok", "warn"]
    assert [diagnose_trace(events, "mark", "").status for events in ("B|7|mark", "")] == ["ok", "warn"]


@pytest.mark.parametrize(
    ("seen", "api_level", "expected"),
    [
        ({}, 34, "ok: crashes are told apart: 3 of 3."),
        ({"force-stop": Crash("unknown", "")}, 28, "ok: crashes are told apart: 2 of 3. Before Android 11"),
        ({"force-stop": Crash("unknown", "")}, 34, "warn: crashes are told apart: 2 of 3."),
        ({"abort": None}, 34, "fail: `am` reported no death for the runner's abort"),
    ],
)
def test_crashes(seen, api_level, expected):
    right = {name: Crash(kind, "") for name, kind in DEATHS.items()}
    assert said(diagnose_crashes(right | seen, api_level)).startswith(expected)


def test_a_provider_that_refuses_is_a_warning_and_one_that_crashes_is_a_fail():
    cpu = ProviderRun("cpu", "ran")
    assert said(diagnose_providers([cpu], ["webgpu"])).startswith("ok: the model ran on cpu. This build")
    refused = diagnose_providers([cpu, ProviderRun("nnapi", "refused", "a has no accelerator for nnapi")], [])
    assert refused.status == "warn"
    assert "NNAPI has no accelerator" in refused.message
    assert diagnose_providers([cpu, ProviderRun("webgpu", "broke", "SIGSEGV")], []).status == "fail"
    assert diagnose_providers([cpu, ProviderRun("nnapi", "unproven", "the log is off")], []).status == "fail"


def report(name, *serials, **settings):
    target = Target(name, "android", tuple(map(Unit, serials)))
    return DeviceReport(target, target.units[0], {"boost": Diagnosis("warn" if settings else "ok", "found.", settings)})


def test_the_advice_is_a_devices_file_with_each_phones_wait_and_the_lowest_limit():
    reports = [report("on", "0123456", settle_s=11, max_temperature_c=38), report("b", "B", max_temperature_c=36)]
    file = DevicesFile.model_validate(yaml.safe_load("\n".join(devices_yaml(reports, DevicesFile()))))
    assert file.discovers
    assert file.devices["on"].serial == "0123456"
    assert file.readiness.max_temperature_c == 36
    assert [file.readiness_of(name, "android").settle_s for name in ("on", "b")] == [11, 3]


def test_a_listed_healthy_phone_needs_no_lines():
    file = DevicesFile.model_validate({"devices": {"a": {"serial": "A"}}})
    assert render([report("a", "A")], file).splitlines() == [
        "a",
        "  ok    boost  found.",
        "",
        "1 ok, 0 warn, 0 fail, 0 skip. There is nothing to fix.",
        "There is nothing to add to devices.yaml.",
    ]


def examined(lab, selector="host"):
    durations = Durations(noise_launches=3)
    return examine(lab.inventory, lab.inventory.select(selector), Runtime(), durations)


def test_a_probe_that_crashes_is_a_fail_and_the_others_go_on(lab):
    lab.host.script = faults.on_launch(3, faults.crash)
    (host,) = examined(lab)
    assert said(host.checks["noise"]).startswith("fail: the runner crashed in native code")
    assert host.checks["transfer"].status == "ok"
    assert host.has_failed
    assert "SIGSEGV" in json.dumps(host.answers["noise"])


def test_numbers_that_come_back_changed_are_a_fail(lab):
    lab.host.script = lambda launch: faults.wrong_outputs
    assert said(examined(lab)[0].checks["transfer"]).startswith("fail: 5 MB of numbers came back changed")


def test_a_device_that_is_lost_fails_once_and_skips_the_rest(lab):
    lab.host.script = faults.on_launch(2, faults.unplug(seconds=1000))
    checks = examined(lab)[0].checks
    assert [name for name, check in checks.items() if check.status == "fail"] == ["noise"]
    assert said(checks["providers"]) == "skip: it needs the check 'noise', which failed."


def test_each_phone_of_a_pool_has_its_own_report(lab):
    for phone in lab.pool:
        phone.absent_until_s = math.inf
    reports = examined(lab, "pool")
    assert [(one.device, one.checks["connection"].status) for one in reports] == [
        ("pool (FIRST)", "fail"),
        ("pool (SECOND)", "fail"),
    ]
