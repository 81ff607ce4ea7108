"""GGUF models, with the real llama.cpp."""

import json
import os
import shutil
import statistics
import tarfile

import pytest

import phonerack
from tests import llama
from tests.git import commit
from tests.project import verdict_of, word
from tests.rack import assets

BRIEF = {"threads": 1, "generate": {"prompt_tokens": 8, "new_tokens": 4}, "launches": 1}
BRIEF_YAML = "threads: 1\ngenerate: {prompt_tokens: 8, new_tokens: 4}\n"
NO_SPEED = {"tokens_per_s": "off", "prompt_tokens_per_s": "off"}


@pytest.fixture(autouse=True)
def _llama(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{llama.programs()}")
    llama.write_model(project.dir / "m.gguf")


@pytest.fixture
def check(host):
    return lambda model="m.gguf", **keys: verdict_of(host.check, model, **BRIEF | keys)


def test_it_is_gated_on_this_machine_and_on_a_phone(project, rack):
    (project.dir / f"llama-{assets.ABI}").symlink_to(llama.flat_build())
    llama.write_model(project.dir / "q, 8.gguf", noise=0.01)
    project.write("eval.txt", "The quick brown fox jumps over the lazy dog. " * 12)
    keys = "model: q, 8.gguf\nruntime: {llama_cpp: llama-$ABI}\nreference: m.gguf\ndataset: eval.txt\n"
    keys += f"flags: {json.dumps(llama.WITHOUT_BLAS)}\n"
    project.write("m.slo.yaml", keys + BRIEF_YAML + "min: {tokens_per_s: 1, agreement_percent: 80}")
    run = project.pytest("--devices=host,a")
    assert run.verdicts() == {"m[host-cpu]": "pass", "m[a-cpu]": "pass"}, run
    for record in run.records:
        metrics, samples = record["launches"][0]["metrics"], record["launches"][0]["samples"]
        assert metrics["tokens_per_s"] == pytest.approx(statistics.median(samples["tokens_per_s"]))
        assert metrics["prompt_tokens_per_s"] == pytest.approx(8000 / metrics["first_token_ms"])
        low, high = record["accuracy"]["intervals"]["kl_divergence"]
        assert 0 < low < record["metrics"]["kl_divergence"] < high < 0.01
        assert 0 < metrics["model_memory_mb"] < metrics["peak_memory_mb"]
    assert project.pytest("--devices=a", "--slo-quick").record["pushed_bytes"] == 0
    assert project.phonerack("export", "out", "--format=csv").status == 0


def test_a_reference_gates_the_divergence_by_default(project, check):
    result = check(llama.write_model(project.dir / "rough.gguf", noise=0.4), reference="m.gguf")
    assert word(result) == "fail/slo"
    assert "kl_divergence is" in result.message


def test_more_layers_fail_an_ab(project, check):
    result = check(llama.write_model(project.dir / "deep.gguf", layers=24), baseline={"model": "m.gguf"})
    assert word(result) == "fail/regression"
    assert "tokens_per_s is -" in result.message


def test_new_predictions_that_nothing_judged_are_a_doubt(project):
    project.write("m.slo.yaml", f"model: m.gguf\n{BRIEF_YAML}launches: 1\nregression: {json.dumps(NO_SPEED)}")
    commit(project)
    assert project.pytest("--devices=host", "--slo-history=h", "--slo-accept").status == 0
    llama.write_model(project.dir / "m.gguf", seed=1)
    for flag in "--slo-against=main", "--slo-history=h":
        run = project.pytest("--devices=host", flag)
        assert run.verdicts() == {"m[host-cpu]": "error/unavailable"}, run
        assert "with a KL divergence of" in run.record["message"]
    llama.write_model(project.dir / "m.gguf", noise=0.01)
    assert project.pytest("--devices=host", "--slo-against=main").status == 0


def build_with(project, name, script):
    """A build whose programs are the real ones behind a script."""
    for program in "llama-bench", "llama-perplexity":
        project.write(f"{name}/bin/{program}", f'#!/bin/sh\n{script}\nexec {llama.programs() / program} "$@"\n')
    return {"llama_cpp": name}


def test_a_build_that_computes_rubbish_at_full_speed_fails(project, check):
    wrong = llama.write_model(project.dir / "wrong.gguf", seed=1)
    result = check(runtime=build_with(project, "broken", f"ln -sf {wrong} model.gguf"))
    assert word(result) == "fail/output"
    assert "predicts other tokens than it does on this machine's CPU" in result.message


def test_two_builds_are_compared_and_one_may_be_an_archive(project, check):
    slow = build_with(project, "slow", f"ln -sf {llama.write_model(project.dir / 'deep.gguf', layers=24)} model.gguf")
    build_with(project, "fast", "")
    with tarfile.open(project.dir / "fast.tar.gz", "w:gz") as archive:
        archive.add(project.dir / "fast", "llama-b1")
    result = check(runtime=slow, baseline={"runtime": {"llama_cpp": "fast.tar.gz"}}, check_outputs=False)
    assert word(result) == "fail/regression"
    assert "the build of llama.cpp went from" in result.message


def test_a_provider_that_the_build_lacks_is_a_fallback(check):
    assert word(check(provider="opencl")) == "fail/fallback"


@pytest.mark.thorough
def test_vulkan_is_proved_by_its_layers(project, check):
    keys = {"provider": "vulkan", "env": llama.software_vulkan()}
    result = check(**keys)
    assert (word(result), result.metrics.get("cpu_fallback_nodes")) == ("pass", 0), result.message
    assert word(check(**keys, flags={"-ngl": 1}, check_outputs=False)) == "fail/fallback"
    on_cpu = build_with(
        project, "cpu", 'for word; do shift; set -- "$@" "$(printf %s "$word" | sed s/Vulkan0/none/)"; done'
    )
    result = check(**keys, runtime=on_cpu)
    assert word(result) == "fail/fallback"
    assert "vulkan took no layer" in result.message


def test_a_sustained_run_shows_its_slowdown(check):
    result = check(sustain_s=1, max={"sustained_slowdown_percent": 10_000})
    assert word(result) == "pass"
    assert 0.1 < result.as_dict()["sustained"][-1]["t_s"] < 20


def test_bad_input_names_its_cause(project, check):
    project.write("cut.gguf", (project.dir / "m.gguf").read_bytes()[:-1000])
    project.write("short.txt", "Too short.")
    project.write("cut.tar.gz", b"\x1f\x8b\x08 and no more")
    llama.write_model(project.dir / "odd.gguf", architecture="unheard-of")
    llama.write_model(project.dir / "words.gguf", words=["<t>"])
    for keys, verdict, said in [
        ({"model": "cut.gguf"}, "error/input", "cut.gguf is cut short"),
        ({"model": "odd.gguf"}, "fail/model", "unknown model architecture: 'unheard-of'"),
        ({"reference": "m.gguf", "dataset": "short.txt"}, "error/input", "short.txt has 10 tokens, and needs 256"),
        ({"reference": "words.gguf"}, "error/input", "has another vocabulary"),
        ({"dataset": "short.txt"}, "error/input", "as in 'reference: "),
        ({"flags": {"--mmapp": 1}}, "error/input", "invalid parameter for argument: --mmapp"),
        ({"flags": {"-fa": "0,1"}}, "error/input", "Give one value"),
        ({"threads": None}, "error/input", "needs 'threads'"),
        ({"runtime": {"llama_cpp": "cut.tar.gz"}}, "error/input", "is cut short, or is no archive"),
        (
            {"runtime": build_with(project, "mute", "exit 0"), "check_outputs": False},
            "error/unavailable",
            "no sound record",
        ),
    ]:
        result = check(**keys)
        assert (word(result), said in result.message) == (verdict, True), result.message


@pytest.mark.parametrize(
    ("lack", "said"), [("disk_mb", "need 30 MB, so they were not pushed"), ("memory_mb", "fit in the 20 MB of memory")]
)
def test_a_phone_needs_a_build_and_room(project, own_rack, lack, said):
    phone = own_rack.add(**{lack: 20})
    project.write("devices.yaml", "discover: true\nreadiness: {min_free_mb: 0}")
    with (project.dir / "m.gguf").open("ab") as file:
        file.truncate(30_000_000)
    with phonerack.Rack().open(phone.serial) as on_phone:
        assert "llama-bNNNN-bin-android-arm64" in verdict_of(on_phone.check, "m.gguf", **BRIEF).message
        result = verdict_of(on_phone.check, "m.gguf", **BRIEF, runtime=build_with(project, "small", ""))
    assert said in result.message
    assert result.as_dict()["pushed_bytes"] < 10_000


def test_the_tools_take_a_split_model(project):
    split = shutil.which("llama-gguf-split"), "--split-max-tensors", "12", "m.gguf", "part"
    assert project.run(*split).status == 0
    first = "part-00001-of-00002.gguf"
    found = json.loads(project.phonerack("inspect", first, "--json").stdout)
    assert (found["parts"], found["layers"], list(found["bytes_by_type"])) == (2, 2, ["F16", "F32"])
    assert "F16: 0.2 MB, 99 %" in project.phonerack("inspect", first).stdout
    assert "Name its first part" in project.phonerack("inspect", "part-00002-of-00002.gguf").stderr
    assert project.phonerack("init", first, "-o", "p.slo.yaml").status == 0
    project.write("p.slo.yaml", (project.dir / "p.slo.yaml").read_text().replace("threads: 4", "threads: 1"))
    assert project.pytest("--devices=host", "--slo-quick").verdicts() == {"p[host-cpu]": "pass"}
    assert "min tokens_per_s" in project.phonerack("limits", "out", "--write").stdout


@pytest.mark.thorough
def test_bench_and_tune_show_speed_memory_and_quality(project):
    benched = project.phonerack("bench", "m.gguf", "--threads=1", "--devices=host")
    assert benched.status == 0, benched
    assert "tokens/s against the best" in benched.stdout
    llama.write_model(project.dir / "rough.gguf", noise=0.4)
    project.write("m.slo.yaml", f"model: m.gguf\n{BRIEF_YAML}")
    tuned = project.phonerack("tune", "m.slo.yaml", "--devices=host", "--try=threads=1", "--try=model=rough.gguf")
    assert tuned.status == 0, tuned
    assert (
        " ".join(tuned.stdout.splitlines()[1].split())
        == "place setting tokens/s model RSS MB model MB agree % KL launches"
    )
    assert "rejected: threads=1 model=rough.gguf: kl_divergence is" in tuned.stdout
