"""The keys of a program's test, and the readers of what it reports. All samples here are synthetic."""

import json
import os
import statistics
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.devices.android.instrument import parse_instrumentation
from phonerack.errors import HarnessError, InputError
from phonerack.kinds import load_cases
from phonerack.subjects.command.readers import Readout, read_google_benchmark, read_patterns
from phonerack.subjects.command.script import split_usage
from phonerack.subjects.instrument import androidx
from phonerack.verdict.alternation import Alternation, Sample
from tests.project import word

REAL_OUTPUT = Path(os.environ.get("PHONERACK_CAPTURES", "/none/captures")).parent / "program-output"
JSON = st.recursive(
    st.none() | st.floats() | st.text(max_size=3) | st.sampled_from(["ns", "iteration", "median"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["benchmarks", "name", "real_time", "cpu_time", "time_unit", "metrics", "className", "runs", "median"]
            ),
            inner,
        )
    ),
)


def read(reader, *given):
    reader(readout := Readout(), *given)
    return readout


def google(*rows):
    usual = {"name": "A", "run_type": "iteration", "real_time": 2, "cpu_time": 1, "time_unit": "us"}
    return read(read_google_benchmark, json.dumps({"benchmarks": [usual | row for row in rows]}))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("command: ./p\nread:\n  a_ms: 'a: \\d+'", ":3: the pattern of a_ms has no group"),
        ("command: ./p\nread: {a_ms: '(a'}", ":2: the pattern of a_ms is no regular expression"),
        ("command: ./p\nread: {a: {pattern: '(1)', better: more}}", ":2: 'better' is 'more'"),
        ("command: ./p\nread: {wall_ms: '(1)'}", ":2: phonerack has a metric 'wall_ms'"),
        ("command: ./p\nread: gbench", ":2: read: write google-benchmark, or a pattern"),
        ("command: ./p\nthreads: 2", ":2: 'threads' is a key of a test with 'model: "),
        ("command: ./p\nmax: {latency_p50_ms: 2}", ":2: this program has no metric 'latency_p50_ms'"),
        ("command: ./p\nenv: {A-B: 1}", ":2: .*cannot be the name of a variable"),
        ("command: [./p, --benchmark_out=x]\nread: google-benchmark", ":1: .*Remove --benchmark_out"),
        ("instrument: {apks: a.apk}\nmax: {timeNs: 2}", ":2: 'timeNs' is no metric of a benchmark"),
        ("instrument:\n  apks: a.apk\n  arguments: {listener: a.SideEffectRunListener}", ":3: SideEffectRunListener"),
    ],
)
def test_a_bad_key_is_refused_with_its_line(project, keys, said):
    with pytest.raises(InputError, match=said):
        load_cases(project.write("p.slo.yaml", keys))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("command: ./p --fast", "give its words as a list: [./p, --fast]"),
        ("command: build/m.onnx\nfiles: m.onnx", "Did you mean './m.onnx'?"),
        ("command: ./p\nfiles: [m.onnx, ./m.onnx]", "two entries are named m.onnx"),
        ("command: ./p\nfiles: $ABI/p", "there is no $ABI/p for any ABI"),
        ("instrument: {apks: m.onnx}", "is cut short or unreadable"),
    ],
)
def test_files_that_cannot_run_cost_no_devices_time(lab, keys, said):
    (result,) = lab.run_file(keys).values()
    assert word(result) == "error/input"
    assert said in result.message


def test_a_name_says_which_way_is_better(project):
    keys = "command: p\nread: {a_per_s: (1), b: (1), c: {pattern: (1), better: higher}, tokens_per_s: (1)}"
    (case,) = load_cases(project.write("p.slo.yaml", keys))
    directions = {one.metric.name: one.metric.higher_is_better for one in case.keys.thresholds()}
    assert directions == {"a_per_s": True, "b": False, "c": True, "tokens_per_s": True}


@given(st.lists(st.floats(0.001, 1e9), min_size=1, max_size=9), st.sampled_from(["\n", "\r\n"]))
def test_several_matches_give_their_median(values, newline):
    output = "".join(f"took \x1b[1m{value!r}\x1b[0m{newline}" for value in values)
    assert read(read_patterns, {"a_ms": r"^took (\S+)$"}, output).values == {"a_ms": statistics.median(values)}


@pytest.mark.parametrize("output", ["", "took 0", "took nan", "took inf", "took -1", "took 1,5", "took 1 took nan"])
def test_a_value_that_is_no_time_is_a_problem(output):
    readout = read(read_patterns, {"a_ms": r"took (\S+)"}, output)
    assert (readout.values, list(readout.problems)) == ({}, ["a_ms"])


def test_google_benchmarks_rows_are_read_in_their_own_units():
    aggregate = {"run_type": "aggregate", "run_name": "A"}
    rows = (
        {},
        {"real_time": 4, "time_unit": "ms"},
        {"real_time": 3},
        aggregate | {"aggregate_name": "cv", "real_time": 0},
    )
    assert google(*rows).values["A.real_time_ms"] == 0.003
    assert google(aggregate | {"aggregate_name": "median"}).values == {"A.real_time_ms": 0.002, "A.cpu_time_ms": 0.001}
    fit = {"name": "A_BigO", "run_name": "A", "run_type": "aggregate", "aggregate_name": "BigO", "real_time": None}
    readout = google({"name": "A/8"}, fit, {"name": "B", "skipped": True, "real_time": 0})
    assert (list(readout.values), readout.problems) == (["A/8.real_time_ms", "A/8.cpu_time_ms"], {})


@pytest.mark.parametrize(
    "row", [{"real_time": 0}, {"real_time": float("nan")}, {"error_occurred": True}, {"time_unit": "x"}]
)
def test_a_row_that_shows_no_work_is_a_problem(row):
    assert google(row).problems


@given(JSON | st.builds(lambda rows: {"benchmarks": rows}, st.lists(JSON, max_size=2)))
def test_no_json_makes_a_reader_raise(data):
    assert read(read_google_benchmark, json.dumps(data)).problems or data["benchmarks"]
    assert all(value > 0 for value in read(androidx.read_benchmarks, json.dumps(data)).values.values())


@given(st.permutations(["Real time (s): 0.5", "User time (s): 0.25", "System time (s): 0.125", "Max RSS (KiB): 1000"]))
def test_the_timers_lines_are_found_in_any_order(lines):
    text, usage = split_usage("Real time (s): 9.0\nno newline" + "\n".join([*lines, "Major faults: 1\n"]))
    assert text == "Real time (s): 9.0\nno newline"
    assert usage == {"wall_ms": 500, "cpu_ms": 375, "peak_memory_mb": 1.024}


def test_a_sampled_metric_has_a_value_for_each_percentile():
    sampled = {"frameOverrunMs": {"P50": -3, "P90": 0, "runs": [[-3, -4], [0]]}}
    benchmark = {"className": "a.B", "name": "c", "metrics": {}, "sampledMetrics": sampled}
    readout = read(androidx.read_benchmarks, json.dumps({"benchmarks": [benchmark]}))
    assert readout.values == {"B.c.frameOverrunMs.P50": -3, "B.c.frameOverrunMs.P90": 0}
    assert read(androidx.read_benchmarks, json.dumps({"benchmarks": [benchmark] * 2})).problems


@pytest.mark.parametrize(
    ("stack", "cause"),
    [
        ("java.lang.AssertionError: ERRORS (not suppressed): EMULATOR NEW-ID", "unavailable"),
        ("java.lang.AssertionError: ERRORS (not suppressed): DEBUGGABLE", "input"),
        ("java.lang.RuntimeException: Failed loading specified test class 'a.Bx'", "input"),
        ("java.io.IOException: Make sure the instrumentation argument additionalTestOutputDir is set", "device"),
    ],
)
def test_some_failed_tests_are_not_the_apps_fault(stack, cause):
    text = f"INSTRUMENTATION_STATUS: stack={stack}\nINSTRUMENTATION_STATUS: test=c\nINSTRUMENTATION_STATUS_CODE: -2"
    with pytest.raises(HarnessError) as raised:
        androidx.failures(parse_instrumentation(text), "phone", "b.slo.yaml:1")
    assert raised.value.cause == cause


def test_eight_pairs_can_fail_one_of_many_times(project):
    (case,) = load_cases(project.write("b.slo.yaml", "instrument: {apks: a.apk}"))
    names, launches = [f"A.b.t{index}Ms" for index in range(20)], iter(range(99))
    sides = [lambda _, ms=ms: Sample(dict.fromkeys(names, ms + next(launches) / 100)) for ms in (110, 100)]
    judged = Alternation(*sides).judge(case.keys.thresholds(names), case.keys.max_pairs)
    assert {(one.verdict, one.pairs) for _, one in judged} == {("fail", 8)}


@pytest.mark.parametrize("path", sorted(REAL_OUTPUT.glob("androidx/*.json")), ids=lambda path: path.stem)
def test_real_files_of_androidx_give_their_own_medians(path):
    readout, benchmarks = read(androidx.read_benchmarks, path.read_text()), json.loads(path.read_text())["benchmarks"]
    assert readout.problems == {}
    assert list(readout.values.values()) == [
        metric["median"] for one in benchmarks for metric in one["metrics"].values()
    ]


@pytest.mark.parametrize("path", sorted(REAL_OUTPUT.glob("google-benchmark/*.json")), ids=lambda path: path.stem)
def test_a_real_file_of_google_benchmark_has_a_sound_and_a_failed_one(path):
    readout = read(read_google_benchmark, path.read_text())
    assert len(readout.samples["ok.real_time_ms"]) == 2
    assert any("reported an error" in text for text in readout.problems.values())
