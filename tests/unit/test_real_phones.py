"""Capped clocks, the launch boost, and the other ways in which a real phone differs from an ideal one."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.devices.android.dumps import parse_clocks
from phonerack.devices.android.instrument import diagnose, since
from phonerack.devices.android.jobs import poll_s
from phonerack.devices.state import Thermal
from tests import models
from tests.project import word
from tests.scripted.device import RESTED
from tests.scripted.lab import DEVICES, ScriptedLab


def clocks(before_mhz, after_mhz=None):
    def fault(device, transcript):
        limits = {"before": before_mhz, "after": after_mhz or before_mhz}
        transcript.result["clocks"] = {
            when: {"cpu7": {"limit_khz": mhz * 1000, "max_khz": 2914000}} for when, mhz in limits.items()
        }

    return fault


def left_out(result):
    return [launch["left_out"] for launch in result.launches if launch["left_out"]]


def test_a_launch_that_begins_with_capped_clocks_is_repeated_after_a_rest(lab):
    lab.phone.script = lambda launch: clocks(1557) if launch.number == 2 else clocks(2914, 2800)
    result = lab.check()
    assert (word(result), left_out(result)) == (
        "pass",
        ["its cpu7 was capped at 1557 of 2914 MHz before the model ran"],
    )
    assert (result.as_dict()["waited_s"], result.notes) == (30, [])


class Die:
    """It caps a phone's clocks in the first inference of a heavy model, and makes its calls half as fast."""

    def __init__(self, phone, is_heavy=lambda launch: True, cools_s=6, idle_mhz=2914):
        self._phone, self._is_heavy, self._cools_s, self._cool_at_s = phone, is_heavy, cools_s, 0
        phone.script = lambda launch: lambda device, transcript: self._run(launch, transcript.result)
        phone.state_at = lambda now_s: replace(RESTED, clocks=self._clocks(now_s, idle_mhz))

    def _clocks(self, now_s, cool_mhz=2914):
        return {"cpu7": {"limit_khz": 1000 * (1557 if now_s < self._cool_at_s else cool_mhz), "max_khz": 2914000}}

    def _run(self, launch, result):
        now_s = self._phone.clock.monotonic()
        start = self._clocks(now_s - 1)
        if self._is_heavy(launch):
            self._cool_at_s = now_s + self._cools_s
        result["clocks"] = {"start": start, "before": self._clocks(now_s), "after": self._clocks(now_s)}
        if now_s < self._cool_at_s:
            result["latencies_ns"] = [2 * latency_ns for latency_ns in result["latencies_ns"]]


@pytest.mark.parametrize("idle_mhz", [2914, 2000], ids=["plain", "a lower limit at rest"])
def test_a_cap_that_the_load_brings_on_counts_and_the_next_launch_waits_for_it_to_lift(lab, idle_mhz):
    Die(lab.phone, idle_mhz=idle_mhz)
    first, second = lab.check(), lab.check()
    assert [(word(one), left_out(one)) for one in (first, second)] == [("pass", [])] * 2
    assert [one.as_dict()["waited_s"] for one in (first, second)] == [12, 18]
    assert first.launches[0]["clock_cap"] == {"core": "cpu7", "limit_khz": 1557000, "full_khz": 2914000}
    (note,) = first.notes
    assert "the load made the phone cap its clocks in 3 launch(es)" in note


def test_a_cap_that_never_lifts_is_waited_for_once(lab):
    Die(lab.phone, cools_s=10**6)
    first, second = lab.check(), lab.check()
    assert [word(first), word(second)] == ["error/not-ready"] * 2
    assert 300 < first.as_dict()["waited_s"] <= 300 + 3 * 30
    assert second.as_dict()["waited_s"] == 3 * 30


@pytest.mark.parametrize(("heavy", "verdict"), [("m.onnx", "fail/regression"), ("old.onnx", "pass")])
def test_in_an_ab_a_cap_slows_only_the_side_that_brings_it_on(lab, project, heavy, verdict):
    project.write("m.onnx", models.layers(2, 16))
    project.write("old.onnx", models.layers(2, 16, seed=1))
    Die(lab.phone, lambda launch: launch.request["model"].endswith(heavy))
    result = lab.check(baseline={"model": "old.onnx"})
    (judged,) = [one for one in result.comparisons if one["metric"] == "latency_p50_ms"]
    assert word(result) == verdict
    assert judged["change_percent"] == pytest.approx(100 if heavy == "m.onnx" else -50, abs=5)
    assert any("cap its clocks" in note for note in result.notes)


def test_a_cached_load_waits_for_the_cap_that_writing_the_cache_brought_on(lab):
    lab.check()
    Die(lab.phone, lambda launch: launch.is_timed and launch.request.get("cache", {}).get("write"))
    result = lab.check(cache=True)
    assert (word(result), "cached_load_ms" in result.metrics) == ("pass", True)


def test_a_detached_job_waits_for_its_own_caps_and_they_count(lab):
    lab.phone.script = lambda launch: clocks(2914, 1557)
    result = lab.check(detached=True)
    (requests,) = lab.phone.jobs.staged.values()
    assert (word(result), left_out(result)) == ("pass", [])
    assert {request["ready"]["min_clock_share"] for request in requests} == {0.85}


def test_the_best_clocks_are_remembered_from_test_to_test(lab):
    lab.phone.script = lambda launch: clocks(2914)
    lab.check()
    lab.phone.script = lambda launch: clocks(1557)
    assert word(lab.check()) == "error/not-ready"


@pytest.mark.parametrize(
    ("skin_c", "die_c", "verdict"), [(30, 40, "pass"), (37.5, 40, "error/not-ready"), (30, 80, "error/not-ready")]
)
def test_a_limit_under_the_highest_clock_is_throttling_on_a_warm_phone_and_else_a_note(lab, skin_c, die_c, verdict):
    lab.phone.state_at = lambda now_s: replace(RESTED, thermal=Thermal(0, skin_c, die_c))
    lab.phone.script = lambda launch: clocks(2000)
    result = lab.check()
    assert word(result) == verdict
    assert "capped at 2000 of 2914 MHz before the model ran" in (result.message or result.notes[0])


def test_a_sustained_run_may_become_capped_but_not_begin_so(lab):
    sustained = iter([clocks(1557), clocks(2914, 1557)])
    lab.phone.script = lambda launch: next(sustained) if launch.request["monitor"] else clocks(2914)
    result = lab.check(sustain_s=10)
    assert (word(result), left_out(result)) == ("pass", ["it is the sustained run"] * 2)


@given(st.dictionaries(st.integers(0, 15), st.tuples(st.integers(1, 10**7), st.integers(1, 10**7))), st.text())
def test_the_clocks_that_a_shell_prints_are_read_among_any_other_text(khz_by_core, junk):
    lines = [
        f"/sys/devices/system/cpu/cpu{core}/cpufreq/{file}:{khz}\r"
        for core, pair in khz_by_core.items()
        for file, khz in zip(("scaling_max_freq", "cpuinfo_max_freq"), pair, strict=True)
    ]
    hidden = "/sys/devices/system/cpu/cpu99/cpufreq/cpuinfo_max_freq:1"
    read = parse_clocks("\n".join([junk, hidden, *lines]))
    assert read == {f"cpu{core}": {"limit_khz": limit, "max_khz": top} for core, (limit, top) in khz_by_core.items()}


def in_cpuset(name, cores):
    return lambda device, transcript: transcript.result.update(cpuset=name, cpus_allowed=cores)


@pytest.mark.parametrize("lesser_launch", [1, 2])
def test_the_launches_that_count_all_had_the_same_cpuset(lab, lesser_launch):
    lesser, top = in_cpuset("/foreground", "0-5"), in_cpuset("/top-app", "0-7")
    lab.phone.script = lambda launch: lesser if launch.number == lesser_launch else top
    result = lab.check()
    assert word(result) == "pass"
    assert [launch["cpuset"] for launch in result.launches if not launch["left_out"]] == ["/top-app"] * 3


def test_one_cpuset_throughout_passes_though_its_cores_go_offline_and_a_lesser_one_is_noted(lab):
    lab.phone.script = lambda launch: in_cpuset("/foreground", "0-5" if launch.number % 2 else "0-3")
    result = lab.check()
    assert (word(result), left_out(result)) == ("pass", [])
    assert "in the cpuset /foreground and not /top-app" in result.notes[0]


def settling(lab, settle_s, **run):
    other = ScriptedLab(lab.folder, readiness={"settle_s": settle_s})
    other.new_run(**run)
    return other


def test_only_phones_settle_and_the_wait_is_outside_the_timeout(lab):
    lab = settling(lab, 3)
    assert [lab.check(device=name, timeout_s=1).as_dict()["settle_s"] for name in ("phone", "board")] == [3, 0]
    assert {(one.request["settle_ms"], one.request["deadline_ms"]) for one in lab.phone.launches} == {(3000, 4000)}


def test_a_phones_own_settle_s_beats_the_racks(lab):
    lab = ScriptedLab(lab.folder, devices=DEVICES | {"phone": {"serial": "PHONE", "settle_s": 10}})
    assert [lab.check(device=name).as_dict()["settle_s"] for name in ("phone", "pool")] == [10, 0]


def test_a_stored_job_that_did_not_wait_is_recorded_so(lab):
    lab = settling(lab, 3)
    lab.phone.script = lambda launch: lambda device, transcript: transcript.result.pop("first_timed_ns")
    result = lab.check(detached=True)
    assert word(result) == "pass"
    assert result.as_dict()["settle_s"] == 0


def test_another_settle_s_starts_a_new_level_and_keeps_the_accepted_side(lab):
    settling(lab, 0, history="h", accept=True).check()
    nights = []
    for slowdown in 1.3, 1.3, 1.8:
        night = settling(lab, 3, history="h")
        night.phone.slowdown = slowdown
        nights.append(night.check())
    assert [word(night) for night in nights] == ["pass"] * 3
    assert [any("new level" in note for note in night.notes) for night in nights] == [True, False, False]
    assert [bool(night.warnings) for night in nights] == [False, False, True]
    assert not any("accepted" in note for night in nights for note in night.notes)


def test_a_launch_that_slows_down_is_noted(lab):
    def loses_its_boost(device, transcript):
        transcript.result["latencies_ns"] = [1_000_000] * 15 + [1_200_000] * 15

    lab.phone.script = lambda launch: loses_its_boost
    assert "20 % slower within a launch" in lab.check(runs=30).notes[0]


def test_model_memory_leaves_out_what_was_there_before_the_runtime(lab):
    result = lab.check(max={"model_memory_mb": 25})
    assert (word(result), result.peak_memory_mb, result.model_memory_mb) == ("pass", 50, 20)


def test_lmkd_finding_a_process_dead_is_no_kill():
    log = "01-01 00:00:00.000 1 1 W lowmemorykiller: Failed to open /proc/42/oom_score_adj; errno=2: process 42"
    assert diagnose(42, "pkg", "Process crashed.", "", "", f"{log} might have been killed").kind == "unknown"


def test_the_memory_limiter_is_told_from_other_reasons():
    dump = "timestamp=x pid=9 realUid=1\n process=p reason=13 (OTHER KILLS BY SYSTEM) status=0\n description={}\n"
    kinds = [diagnose(9, "p", "", "", dump.format(why), "").kind for why in ("MemoryLimiter:AnonSwap", "null")]
    assert kinds == ["low-memory", "unknown"]


@pytest.mark.parametrize(("started", "kind"), [("2026-03-01 10:00:00", "native"), ("2026-03-01 10:00:05", "unknown")])
def test_without_a_pid_an_older_crash_is_not_taken_for_this_one(started, kind):
    log = "03-01 10:00:02.000 7 7 F libc    : Fatal signal 11 (SIGSEGV), code 1 in tid 7 (x), pid 7 (pkg)"
    exits = "timestamp=2026-03-01 10:00:02.100 pid=7 realUid=1\n process=pkg reason=5 (APP CRASH) status=11\n"
    assert diagnose(None, "pkg", "Process crashed.", *since(started, log, exits), "").kind == kind


def test_a_long_job_is_looked_at_rarely_and_collected_soon():
    launch_s, launches, now_s, looks = 20, 17, 0.0, 0
    while now_s < launch_s * launches:
        now_s, looks = now_s + poll_s(now_s, int(now_s // launch_s), launches), looks + 1
    assert (looks < 20, now_s - launch_s * launches < 10) == (True, True)
