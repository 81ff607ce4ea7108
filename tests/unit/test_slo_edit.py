"""Writing values of any kind into an SLO file. The tests of `limits` and `tune` cover their own uses of it."""

import pytest

from phonerack.errors import InputError
from phonerack.kinds import all_keys, load_cases
from phonerack.spec.slo_edit import write_values

HEAD = "model: m.onnx\n"
ODD = ["BM_sort/8: real", "a, b", "x #y", "{a}", "[0]", "*a", "&a", "it's", 'a"b\\', "é😀", "a\nb", "null", "-", "? a"]


def edited(project, text, changes):
    path = project.write("m.slo.yaml", text)
    write_values({path: changes}, all_keys(), "Do it by hand.")
    return path.read_text()


@pytest.mark.parametrize("limits", ["", "max: {}", "max: {wall_ms: 9}", "max:\n  wall_ms: 9", "cases: {m: }"])
@pytest.mark.parametrize("name", ODD)
def test_a_metric_with_an_odd_name_gets_quotes(project, name, limits):
    text, metric = f"command: [bench]\nread: google-benchmark\n{limits}\n", f"{name}.real_time_ms"
    for limit in 2, 1.5:
        text = edited(project, text, {"m": {("max", metric): limit}})
        assert load_cases(project.dir / "m.slo.yaml")[0].keys.max[metric] == limit


@pytest.mark.parametrize("old", ["x", "'x'", '"\\x41"', "''", "&anchor x"])
@pytest.mark.parametrize("value", [*ODD, "plain"])
def test_any_text_replaces_any_other(project, old, value):
    text = edited(project, f"{HEAD}session_config:\n  a.b: {old} # why\n", {"m": {("session_config", "a.b"): value}})
    assert load_cases(project.dir / "m.slo.yaml")[0].keys.session_config == {"a.b": value}
    assert text.endswith(" # why\n")


@pytest.mark.parametrize(
    ("before", "place", "value", "after"),
    [
        ("providers: [cpu] # x", ("providers",), "qnn", "providers: [qnn] # x"),
        ("providers:\n- cpu # x\n", ("providers",), "qnn", "providers:\n- qnn # x\n"),
        ("threads: 1\ncases:\n  m: # x\n  b:\n", ("threads",), 2, "threads: 1\ncases:\n  m: {threads: 2} # x\n  b:\n"),
        (
            "session_config: {a: x}\ncases: {m: {}, b: {}}",
            ("session_config", "b"),
            "z",
            "session_config: {a: x}\ncases: {m: {session_config: {a: x, b: z}}, b: {}}",
        ),
        (
            "cases:\n  m: &m {threads: 1}\n  b: *m\n",
            ("threads",),
            2,
            "cases:\n  m: &m {threads: 2}\n  b: {<<: *m, threads: 1}\n",
        ),
    ],
)
def test_a_setting_changes_in_its_own_case_alone(project, before, place, value, after):
    assert edited(project, HEAD + before, {"m": {place: value}}) == HEAD + after


@pytest.mark.parametrize(
    ("text", "value", "said"),
    [("cases:\n  m: &m {runs: 5}\n  b: *m\n", 2, "'b' shares an anchor"), ("", 0, "would not be valid")],
)
def test_an_edit_that_does_not_read_back_leaves_the_file_as_it_was(project, text, value, said):
    with pytest.raises(InputError, match=said):
        edited(project, HEAD + text, {"m": {("threads",): value}})
    assert [path.read_text() for path in project.dir.iterdir()] == [HEAD + text]
