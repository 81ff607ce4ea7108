"""A team's own program, on this machine, a board and a phone."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

import phonerack
from tests import programs
from tests.git import commit
from tests.project import verdict_of, word
from tests.rack import assets
from tests.rack.virtual import wait_until

BENCH = "command: [./bench, --benchmark_min_time=0.0005]\nread: google-benchmark\nenv: {STEADY: 1}\n"
HANG = "sleep 7701 & setsid sleep 7702 & env -i sleep 7703 & (sleep 7704 &); echo stuck; sleep 7705"


@pytest.fixture(params=["host", "a"])
def device(request, rack):
    return request.param


@pytest.fixture
def run(device):
    """The result of one launch of a shell script, whatever its verdict."""
    with phonerack.Rack().open(device) as on_device:
        yield lambda script, *words, **keys: verdict_of(
            on_device.check, command=["sh", "-c", script, "sh", *words], **{"launches": 1} | keys
        )


def sleepers():
    """A virtual phone's processes are this machine's too."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] if b"sleep\x00770" in path.read_bytes() else []
        except OSError:
            continue
    return found


def test_a_pattern_gates_what_a_program_prints_to_stderr(project, device):
    for abi in assets.ABI, f"linux-{os.uname().machine}":
        project.write(f"build/{abi}/work", programs.work())
    keys = "command: [./work, 20, 50]\nfiles: [build/$ABI/work]\nread: {decode_ms: 'decode: ([\\d.]+) ms'}\n"
    project.write("p.slo.yaml", keys + "cases: {ok: {max: {decode_ms: 5000}}, slow: {max: {decode_ms: 2}}}")
    run = project.pytest(f"--devices={device}")
    assert run.verdicts() == {f"ok[{device}]": "pass", f"slow[{device}]": "fail/slo"}, run
    ok, slow = run.records
    assert 20 <= ok["metrics"]["decode_ms"] <= ok["metrics"]["wall_ms"]
    assert ok["metrics"]["peak_memory_mb"] == pytest.approx(52, abs=2)
    assert (ok["provider"], slow["pushed_bytes"]) == (None, 0)
    assert ("does not schedule such a process" in run.stdout) == (device == "a")


def test_one_slowed_benchmark_among_ten_is_named(project, device):
    project.write("b.slo.yaml", BENCH + "files: [new/bench]\nbaseline: {files: [old/bench]}")
    commit(project)
    project.write("old/bench", programs.google_benchmark())
    project.write("new/bench", programs.google_benchmark(slowed=7))
    run = project.pytest(f"--devices={device}", "--slo-against=main")
    assert run.verdicts() == {f"b[{device}]": "fail/regression"}, run
    gated = {one["metric"]: one["verdict"] for one in run.record["comparisons"] if one["verdict"]}
    assert gated == {f"Step/{n}/manual_time.real_time_ms": "fail" if n == 7 else "pass" for n in range(10)}
    assert "At fault: the program" in run.stdout
    if device == "host":
        (line,) = run.record["lines_to_add"]
        project.write("b.slo.yaml", f"{(project.dir / 'b.slo.yaml').read_text()}\n{line}")
        assert project.pytest("--devices=host", "--slo-against=main").status == 0


def test_a_benchmark_that_reports_an_error_or_is_gone_never_passes(project, host):
    project.write("bench", programs.google_benchmark())

    def check(*words, **keys):
        keys = {"files": "bench", "read": "google-benchmark", "env": {"STEADY": 1}, "launches": 1} | keys
        return verdict_of(host.check, command=["./bench", "--benchmark_min_time=0.0005", *words], **keys)

    broken = check(env={"BROKEN": 1})
    assert word(broken) == "error/unavailable"
    assert "Step/9 reported an error: the camera is missing" in broken.message
    assert word(check("--benchmark_filter=None")) == "error/unavailable"
    two = {"command": ["./bench", "--benchmark_min_time=0.0005", "--benchmark_filter=/[12]/"]}
    gone = check("--benchmark_filter=/1/", baseline=two)
    assert word(gone) == "error/unavailable"
    assert "reports Step/2/manual_time.real_time_ms, and the new side does not" in gone.message
    off = {"Step/2/manual_time.real_time_ms": "off"}
    assert word(check("--benchmark_filter=/1/", baseline=two, regression=off)) == "pass"
    assert word(check("--benchmark_filter=/[123]/", baseline=two)) == "pass"
    assert word(check(baseline={"env": {"STEADY": 1, "BROKEN": 1}})) == "pass"


def test_a_deadline_leaves_no_process_behind(run):
    result = run(HANG, timeout_s=1)
    assert word(result) == "error/timeout"
    assert "output:\nstuck" in result.message
    assert sleepers() == []
    assert word(run("sleep 7701 & setsid sleep 7702 &")) == "pass"
    assert sleepers() == []


def test_ctrl_c_leaves_no_process_behind(project, device):
    project.write("p.slo.yaml", f"command: [sh, -c, '{HANG}']\ntimeout_s: 60")
    with project.start_pytest(f"--devices={device}") as process:
        wait_until(lambda: len(sleepers()) == 5, "the program's children", 60)
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert sleepers() == []


def test_arguments_and_variables_stay_text(run):
    odd = "a b'c\"; $(exit 3) `false` *\né"
    check = f'[ "$#" = 2 ] && [ "$1" = "$ODD" ] && [ -z "$2" ] && [ $(printf %s "$1" | wc -c) = {len(odd.encode())} ]'
    assert word(run(check, odd, "", env={"ODD": odd})) == "pass"


def test_each_launch_has_a_clean_folder_and_the_users_files_stay(project, run):
    small, large = project.write("data/small.txt", "one\n"), project.write("large.bin", bytes(11_000_000))
    script = '[ "$(ls | xargs) $(cat data/*)" = "data large.bin one" ] && echo two >data/small.txt && : >new'
    assert word(run(script, files=["data", "large.bin"], launches=2)) == "pass"
    assert word(run("echo x >large.bin", files="large.bin")) in ("error/input", "fail/crash")  # root may write
    assert word(run("[ $(wc -c <large.bin) = 11000000 ]", files="large.bin")) == "pass"
    assert (small.read_text(), large.stat().st_size) == ("one\n", 11_000_000)


def test_too_much_output_is_refused(run):
    result = run("cat /dev/zero")
    assert word(result) == "error/input"
    assert "reported over 8 MB" in result.message


def test_a_failure_shows_its_output_and_can_be_repeated(project, device):
    project.write("p.sh", "echo the $WHAT is missing >&2; exit 3")
    project.write("p.slo.yaml", "command: [sh, p.sh]\nfiles: p.sh\nenv: {WHAT: model}")
    run = project.pytest(f"--devices={device}")
    assert run.verdicts() == {f"p[{device}]": "fail/crash"}, run
    assert "exit status 3. The end of its output:\nthe model is missing" in run.record["message"]
    (script,) = project.dir.glob("out/reproduce/*/repeat.sh")
    again = project.run("sh", script, env={"PATH": f"{Path(assets.adb()).parent}:{os.environ['PATH']}"})
    assert (again.status, again.output.strip()) == (3, "the model is missing")
    assert project.pytest(f"--devices={device}").status == 1  # it replaces its own files


def test_a_program_that_cannot_start_is_bad_input(project, device):
    program = programs.work()
    project.write("other/work", program[:18] + (243).to_bytes(2, "little") + program[20:])
    project.write("needy/work", program.replace(b"libc.so.6", b"libq.so.6"))
    project.write("riscv64/work", program)
    cases = {name: {"files": f"{name}/work"} for name in ("other", "needy", "$ABI", "none")}
    cases["absent"] = {"command": "no-such-program"}
    project.write("p.slo.yaml", f"\n\ncommand: [./work, 1, 1]\ncases: {json.dumps(cases)}")
    run = project.pytest(f"--devices={device}")
    assert set(run.verdicts().values()) == {"error/input"}, run
    said = (
        "1: work was built for riscv64",
        "1: .*libq.so.6",
        "2: .*needs .ABI to be",
        "2: .*does not exist",
        "2: .*no-such",
    )
    for record, words in zip(run.records, said, strict=True):
        assert re.match(f"p.slo.yaml:{words}", record["message"]), record["message"]


def test_a_history_keeps_the_old_program(project):
    project.write("b.slo.yaml", BENCH + "files: bench")
    project.write("bench", programs.google_benchmark())
    assert project.pytest("--devices=host", "--slo-history=h", "--slo-accept").status == 0
    project.write("bench", programs.google_benchmark(slowed=7))
    for _ in range(2):
        run = project.pytest("--devices=host", "--slo-history=h")
        assert run.verdicts() == {"b[host]": "fail/regression"}, run
    assert "that night's A/B stands" in run.stdout
    assert project.phonerack("limits", "out", "--write").status == 0
    assert "Step/7/manual_time.real_time_ms" in (project.dir / "b.slo.yaml").read_text()
    assert "Step/7/manual_time.real_time_ms" in project.phonerack("export", "h", "--format=csv").stdout


def test_what_a_build_puts_into_a_tracked_folder_is_no_old_side(project):
    project.write("bin/README", "what the build makes")
    project.write("bin/ignored-work", programs.work())
    project.write("p.slo.yaml", "command: [bin/ignored-work, 1, 1]\nfiles: bin")
    commit(project)
    run = project.pytest("--devices=host", "--slo-against=main")
    assert run.verdicts() == {"p[host]": "error/input"}, run
    assert "name it under 'baseline'" in run.record["message"]


def test_tune_races_the_values_of_a_variable(project):
    project.write("p.slo.yaml", "command: [sh, -c, 'echo got $N']\nenv: {N: 5}\nread: {got_per_s: 'got (\\d+)'}")
    tuned = project.phonerack("tune", "p.slo.yaml", "--devices=host", "--try=env.N=2,9")
    assert tuned.status == 0, tuned
    assert "everywhere: env.N=9 (got_per_s is at worst 9" in tuned.stdout


def test_a_test_that_uses_the_serial_holds_the_lease(project, phone):
    test = f"""
        import subprocess

        def test_own(on_device):
            adb = [{str(assets.adb())!r}, "-s", on_device.serial, "shell"]
            assert b"pid" in subprocess.check_output([*adb, "cat /data/local/tmp/phonerack.lease"])
        """
    project.write("test_own.py", test)
    run = project.pytest("--devices=a")
    assert run.status == 0, run
    assert phone.shell("ls /data/local/tmp").count("lease") == 0


def test_android_7_has_a_time_and_no_memory(phone, on_phone):
    phone.set(api_level=24)
    result = on_phone.measure(command=["sleep", 0.05], launches=1)
    assert result.wall_ms >= 50
    assert "Android 9" in result.unavailable["peak_memory_mb"]


@pytest.mark.thorough
@pytest.mark.parametrize("state", [{"rails": 1}, {"usb_powered": "false", "battery_status": 3}], ids=["rails", "gauge"])
def test_a_programs_energy_is_read_from_outside(project, phone, on_phone, state):
    phone.set(suspended_s=0, **state)
    project.write("work", programs.work())
    result = on_phone.check(command=["./work", 300, 1], files="work", energy=True, launches=1)
    assert result.as_dict()["energy"]["source"] == ("rails" if "rails" in state else "gauge")
    assert result.energy_per_inference_mj == pytest.approx(2000 * 0.3, rel=0.1)


@pytest.mark.thorough
def test_a_board_runs_a_program_over_ssh(project, board):
    project.write("devices.yaml", f"devices: {{board: {{kind: linux, ssh: board, python: {sys.executable}}}}}")
    project.write("work", programs.work())
    with phonerack.Rack().open("board") as on_board:
        assert on_board.check(command=["./work", 20, 50], files="work").peak_memory_mb == pytest.approx(52, abs=2)
        assert word(verdict_of(on_board.check, command=["sh", "-c", HANG], timeout_s=1)) == "error/timeout"
    assert sleepers() == []
