"""`extends`, and the commands that read or write a file which has it."""

from pathlib import Path

import pytest

from phonerack.cli import main
from phonerack.errors import InputError
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options
from phonerack.kinds import load_cases
from phonerack.spec.declaration import declared
from phonerack.spec.runtime import Runtime, RuntimeKeys
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.keys.work import Generate
from phonerack.tune import summary
from phonerack.tune.settings import goal_of, settings_of
from phonerack.tune.tuner import tune_on
from tests import models
from tests.unit.test_limits_command import maxima, run


def test_a_chain_is_merged_as_a_case_is(project):
    project.write("all.yaml", "threads: 1\nruns: 7\nmax: {load_ms: 1, peak_memory_mb: 2}\ntolerance: {rtol: 1}")
    project.write("team/base.yaml", "extends: ../all.yaml\nthreads: 2\nmax: {load_ms: 3}\ntolerance: {atol: 1}")
    text = "extends: team/base.yaml\nmodel: m.onnx\nmax: {latency_p90_ms: 4}\ncases: {a: , b: {max: {load_ms: 5}}}"
    a, b = load_cases(project.write("m.slo.yaml", text))
    assert a.keys.max == {"load_ms": 3, "peak_memory_mb": 2, "latency_p90_ms": 4}
    assert b.keys.max == a.keys.max | {"load_ms": 5}
    assert (a.keys.threads, a.keys.runs, a.keys.tolerance.rtol, a.keys.model) == (2, 7, None, "m.onnx")
    assert [a.origin.where("max", metric) for metric in a.keys.max] == [
        "team/base.yaml:3",
        "all.yaml:3",
        "m.slo.yaml:3",
    ]


EVERY_FILE = """
model: @m.onnx
inputs: @in.npz
custom_ops: [@ops.so, "org.example:ops:1.0"]
runtime: {aar: @ort.aar, plugins: @p.aar, litert: 1.4.0, python: @env/python, benchmark_model: @tool}
alongside: [{model: @b.onnx, inputs: @b.npz, expected: @b-out.npz}]
values: {model: text}
session_config: {inputs: text}
cases:
  model: {expected: @out.npz, baseline: {model: @old.onnx, runtime: {apk: @old.apk, litert: [@l.aar]}}}
  scored: {reference: @r.onnx, dataset: @samples, scorer: "@score.py:f"}
  speech: {values: {}, generate: {prompt_tokens: 1, new_tokens: 2, encoder: @e.onnx}}
  gguf: {runtime: {llama_cpp: @llama}}
  no_paths: {model: "hf://org/repo/m.onnx", inputs: ~/in.npz, dataset: /d, scorer: top1, runtime: {python: python3}}
"""


def test_every_path_of_a_base_is_relative_to_the_base(project):
    kinds = ModelKeys, Generate, RuntimeKeys
    assert all(f"{key}:" in EVERY_FILE for kind in kinds for key in kind.model_fields if declared(kind, key).names)
    project.write("common/base.yaml", EVERY_FILE.replace("@", ""))
    inherited = load_cases(project.write("gates/a.slo.yaml", "extends: ../common/base.yaml"))
    written = load_cases(project.write("gates/b.slo.yaml", EVERY_FILE.replace("@", "../common/")))
    assert [case.keys for case in inherited] == [case.keys for case in written]


def test_an_interpreter_beside_the_slo_file_is_not_looked_for_on_path(project):
    project.write("common/base.yaml", "runtime: {python: ../python}")
    (case,) = load_cases(project.write("m.slo.yaml", "extends: common/base.yaml\nmodel: m.onnx"))
    assert Path(case.runtime().python) == project.dir / "python"


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("\nextends: absent.yaml", "d/base.yaml:2: extends: there is no file d/absent.yaml."),
        ("# Nothing.", "m.slo.yaml:2: extends: d/base.yaml has no keys."),
        ("extends: .", "d/base.yaml:1: extends: there is no file d."),
        ("extends: base.yaml", "d/base.yaml:1: extends: these files form a cycle"),
        (
            "\nextends: ../m.slo.yaml",
            "d/base.yaml:2: extends: these files form a cycle: m.slo.yaml -> d/base.yaml -> m.slo.yaml.",
        ),
        ("extends: [a, b]", "d/base.yaml:1: extends is ['a', 'b'], but must be a word or a path."),
        ("\n\nthreds: 2", "d/base.yaml:3: unknown key 'threds'. Did you mean 'threads'?"),
        ("max:\n  late_percent: 1", "d/base.yaml:2: this limit needs calls at a pace."),
        ("baseline:\n  threads: many", "d/base.yaml:2: threads is 'many'"),
        ("cases:\n  a:\n    scorer: top1", "d/base.yaml:3: a scorer needs samples"),
    ],
)
def test_a_fault_gets_one_message_with_its_file_and_line(project, base, message):
    project.write("d/base.yaml", base.encode())
    with pytest.raises(InputError) as error:
        load_cases(project.write("m.slo.yaml", "model: m.onnx\nextends: d/base.yaml\nmax: {load_ms: 9}"))
    assert str(error.value).startswith(message)
    assert "\n" not in str(error.value)


BASE = "model: ../m.onnx\nproviders: [cpu]\nmax: {latency_p90_ms: 3, peak_memory_mb: 900}\n"


def test_written_limits_only_tighten_inherited_ones_and_leave_the_base_alone(lab, project):
    lab.phone.noise = 0
    base = project.write("d/base.yaml", BASE)
    assert run(lab, "extends: d/base.yaml\n") == ["pass"]
    assert main(["limits", "out", "--write", "--headroom", "50"]) == 0
    assert maxima(lab) == {"m": {"latency_p90_ms": 3, "peak_memory_mb": 75}}
    assert (project.dir / "m.slo.yaml").read_text() == "extends: d/base.yaml\nmax:\n  peak_memory_mb: 75\n"
    assert base.read_text() == BASE


@pytest.mark.parametrize("name", ["flagship", "m"])
def test_no_limit_is_written_for_a_case_of_the_base(lab, project, capsys, name):
    base = project.write("d/base.yaml", text := f"{BASE}cases: {{{name}: }}")
    run(lab, "extends: d/base.yaml\n")
    assert main(["limits", "out", "--write"]) == 2
    assert f"the case '{name}' is not written in this file" in capsys.readouterr().err
    assert (base.read_text(), (project.dir / "m.slo.yaml").read_text()) == (text, "extends: d/base.yaml\n")


def test_no_limit_is_written_into_an_slo_file_that_another_extends(lab, project, capsys):
    run(lab, text := "model: m.onnx\nproviders: [cpu]\n")
    results = project.dir / "out/results.jsonl"
    results.write_text(results.read_text() + results.read_text().replace("m.slo.yaml", "sub/m.slo.yaml"))
    heir = project.write("sub/m.slo.yaml", "extends: ../m.slo.yaml\n")
    assert main(["limits", "out", "--write"]) == 1
    assert "not written: m.slo.yaml::m: sub/m.slo.yaml extends this file" in capsys.readouterr().out
    assert (project.dir / "m.slo.yaml").read_text() == text
    assert "latency_p90_ms" in heir.read_text()


def test_tune_holds_each_setting_to_the_inherited_limits(lab, project):
    project.write("d/own.onnx", models.layers(2, 16))
    base = project.write("d/base.yaml", text := "model: own.onnx\nmax: {latency_p90_ms: 3.5}")
    (case,) = load_cases(project.write("m.slo.yaml", "extends: d/base.yaml"))
    settings, goal = settings_of(case, ["threads=1,2"]), goal_of(case, "latency_p50_ms")
    tuned = tune_on(Lab(lab.inventory, lab.clock), *lab.inventory.select("phone"), settings, goal, Options(Runtime()))
    found = summary.record([tuned], goal)["devices"]["phone"]
    assert [(one["setting"], one["causes"]) for one in found["rejected"]] == [({"threads": 1}, ["slo"])]
    assert found["best"]
    assert base.read_text() == text
