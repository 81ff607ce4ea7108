"""The ini keys, and base files under real git."""

import pytest

from phonerack.compare.loosened import loosened
from phonerack.compare.old_cases import changed_cases, old_case
from phonerack.history.git import merge_base
from phonerack.kinds import all_keys, load_cases
from tests import models
from tests.git import commit
from tests.plugin.oldest import oldest_pytest
from tests.plugin.test_changed import to_run
from tests.project import BRIEF_YAML, PYTEST

SHOW_OPTIONS = """
    import pytest

    def pytest_sessionstart(session):
        option = session.config.option
        pytest.exit(f"{option.slo_runtime} {option.slo_allow} {option.slo_strict} {option.slo_error_exit}")
"""


@pytest.mark.parametrize("args", [(), pytest.param(("-n1",), marks=pytest.mark.thorough)], ids=str)
def test_keys_stand_for_flags_with_paths_from_the_ini_file(project, args):
    keys = "slo_devices = here\nslo_devices_file = lab.yaml\nslo_results = out\nslo_history = h"
    project.write("pytest.ini", f"[pytest]\n{keys}\nslo_against = no-such-commit")
    project.write("lab.yaml", "devices: {here: {kind: host}}")
    project.write("sub/m.onnx", models.square())
    project.write("sub/m.slo.yaml", f"{BRIEF_YAML}launches: 1\nmodel: m.onnx")
    run = project.run(*PYTEST, "-o", "slo_against=", "--slo-accept", *args, cwd=project.dir / "sub")
    assert (run.status, [record["verdict"] for record in project.records()]) == (0, ["pass"]), run
    assert (project.dir / "h/history.sqlite3").exists()


@pytest.mark.thorough
@pytest.mark.parametrize("table", ["tool.pytest", "tool.pytest.ini_options", "the oldest pytest"])
def test_a_flag_beats_its_key_in_toml(project, table):
    env = oldest_pytest() if " " in table else None
    keys = """
        slo_devices = "no-such-device"
        slo_runtime = ["aar=my libs/ort.aar,plugins=org.example:ep:1.0", "litert=1.4.0"]
        slo_allow = ["too-hot"]
        slo_strict = true
        slo_error_exit = 125
    """
    project.write("pyproject.toml", f"[{'tool.pytest.ini_options' if env else table}]\n{keys}")
    project.write("sub/conftest.py", SHOW_OPTIONS)
    run = project.run(*PYTEST, "--devices=host", "--slo-allow=low-battery", cwd=project.dir / "sub", env=env)
    runtime = [f"aar={project.dir}/my libs/ort.aar,plugins=org.example:ep:1.0", "litert=1.4.0"]
    assert f"{runtime} ['low-battery'] True 125" in run.output, run


@pytest.mark.thorough
def test_only_flags_are_said_to_have_had_no_effect(project):
    project.write("pytest.ini", "[pytest]\nslo_history = h\nslo_strict = true\nslo_results = out")
    project.write("test_plain.py", "def test_plain(): pass")
    run = project.run(*PYTEST, "--slo-quick")
    assert (run.status, "phonerack: --slo-quick had no effect" in run.stdout) == (0, True), run
    assert not (project.dir / "out").exists()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("slo_strict = maybe", "pytest.ini: slo_strict: invalid truth value 'maybe'. Write true or false."),
        ("slo_error_exit = 0", "pytest.ini: slo_error_exit: '0' is not an exit code"),
        ("slo_changed = true", "--slo-changed was set by slo_changed in pytest.ini."),
        ("slo_runtime = 1.20.0", "--slo-runtime was set by slo_runtime in pytest.ini."),
    ],
)
def test_a_bad_key_is_named(project, key, message):
    project.write("pytest.ini", f"[pytest]\nslo_devices = host\n{key}")
    run = project.run(*PYTEST)
    assert (run.status, message in run.stderr, "Traceback" in run.output) == (4, True, False), run


BASE = "model: m.onnx\nmax: {load_ms: 9000}\ncases: {a: , b: {max: {load_ms: 8000}}}\n"


@pytest.fixture
def shared(project):
    project.write("shared/m.onnx", models.square())
    project.write("shared/base.yaml", BASE)
    project.write("team.yaml", f"extends: shared/base.yaml\n{BRIEF_YAML}launches: 1")
    project.write("m.slo.yaml", "extends: team.yaml")
    commit(project)
    return project


def test_only_the_cases_that_a_base_changed_are_run(shared):
    shared.write("shared/base.yaml", f"# A comment.\n{BASE}")
    assert to_run(shared) == []
    shared.write("shared/base.yaml", BASE.replace("9000", "9999"))
    assert to_run(shared) == ["a"]
    shared.write("shared/m.onnx", models.layers(1, 4))
    assert to_run(shared) == ["a", "b"]


def test_what_a_base_loosened_or_removed_is_found_even_if_it_was_replaced(shared):
    shared.write("shared/base.yaml", "model: m.onnx\nmax: {load_ms: 9999}\ncases: {a: }")
    base = merge_base(shared.dir, "main")
    assert [old.name for _, old, new in changed_cases(base, all_keys()) if new is None] == ["b"]
    (shared.dir / "shared/base.yaml").rename(shared.dir / "shared/new.yaml")
    shared.write("team.yaml", "extends: shared/new.yaml")
    (case,) = load_cases(shared.dir / "m.slo.yaml")
    old = old_case(case, base)
    assert loosened(old, case, base) == ["the maximum of load_ms went from 9000 to 9999", "'warmup' was removed"]
    assert old.origin.where("model") == f"{base.label}:shared/base.yaml:1"


def test_a_base_outside_git_is_never_taken_for_unchanged(shared):
    shared.write("ignored.yaml", "extends: team.yaml")
    shared.write("m.slo.yaml", "extends: ignored.yaml")
    commit(shared)
    assert to_run(shared) == ["a", "b"]


@pytest.mark.thorough
def test_a_pull_request_that_changes_only_a_base_is_compared(shared):
    shared.write("shared/base.yaml", BASE.replace("9000", "9999"))
    run = shared.pytest("--devices=host", "--slo-against=main", "--slo-changed")
    assert run.verdicts() == {"a[host-cpu]": "pass"}, run
    assert run.record["loosened"] == ["the maximum of load_ms went from 9000 to 9999"]
