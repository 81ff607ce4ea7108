"""`phonerack schema`, checked with a real validator."""

import functools
import json
import re
import textwrap
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from phonerack.cli import main
from phonerack.cli.schema import schema_text
from phonerack.errors import InputError
from phonerack.kinds import load_cases
from phonerack.spec.devices import DevicesFile, load_devices_file
from phonerack.spec.extends import file_keys
from phonerack.spec.metrics import METRICS
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.keys.work import PROVIDERS
from tests import models

ROOT = Path(__file__).parents[2]


@functools.cache
def validator(kind):
    return Draft7Validator(json.loads(schema_text(kind)))


def examples():
    """Yields each example's place, kind and data. Other YAML, such as a workflow, has none of our keys at its top."""
    texts = {str(path): path.read_text() for path in (*ROOT.glob("tests/slo/*.yaml"), ROOT / "devices.yaml")}
    for page in ROOT / "README.md", *ROOT.glob("docs/**/*.md"):
        for index, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)):
            texts[f"{page}, block {index + 1}"] = textwrap.dedent(block)
    for place, text in texts.items():
        data = yaml.safe_load(text)
        keys = set(data) if isinstance(data, dict) else set()
        if keys & set(DevicesFile.model_fields) - {"devices"} or (keys and isinstance(data.get("devices"), dict)):
            yield place, "devices", data
        elif keys & set(file_keys(ModelKeys).model_fields):
            yield place, "slo", data


def test_every_example_is_accepted_until_a_key_is_misspelt():
    found = list(examples())
    assert len(found) > 15
    assert {kind for _, kind, _ in found} == {"slo", "devices"}
    for place, kind, data in found:
        assert [error.message for error in validator(kind).iter_errors(data)] == [], place
        first = next(iter(data))
        assert not validator(kind).is_valid({f"{first}x": data[first]}), place


SLO_TEXTS = {
    "providers: cpu\ndevices: 12\nmarks: nightly\noutputs: y\ncustom_ops: ops.so": True,
    "providers: [CPUExecutionProvider, XNNPACK]": True,
    "energy: yes\nprofile: 'On'\ncache: 0\ndetached: n\nxfail: false": True,
    "threads: '2'\nruns: 1_000\nmax: {load_ms: 1e3, peak_memory_mb: '9.5'}": True,
    "threads:\ntolerance:\nruntime:\ngenerate:\nbaseline:\nproviders:\ncases: {a: , 1: {threads: 1}}": True,
    "baseline: {provider: cpu, runtime: {aar: 1.20}}\nregression: {load_ms: 5}": True,
    "alongside: {model: b.onnx, provider: xnnpack, period_ms: 30}": True,
    "shapes: {n: 1, x: [1, 2]}\nvalues: {sr: [[1]], on: true}\nsession_config: {a.b: 1, c: no}": True,
    "extends: base.yaml\ncases: {a: &a {threads: 1}, b: {<<: *a}}": True,
    "threds: 2": False,
    "threads: 0": False,
    "threads: many": False,
    "energy: maybe": False,
    "providers: [xnpack]": False,
    "max: {latency_p90: 1}": False,
    "max: {load_ms: 30 ms}": False,
    "generate: {prompt_tokens: 1}": False,
    "baseline: {modle: old.onnx}": False,
    "baseline: {baseline: {}}": False,
    "alongside: [{model: b.onnx, providers: cpu}]": False,
    "cases: {a: {tolerance: {rtoll: 1}}}": False,
    "cases: {a: {extends: base.yaml}}": False,
}
DEVICES_TEXTS = {
    "": True,
    "devices:": True,
    "discover: no\nreadiness:\ndevices: {host: , a: {serial: 0123456, tags: lab}, b: {serials: X}}": True,
    "devices: {a: {serial: A, charging: {stop: off.sh, resume: [hub, on, 2]}}}": True,
    "devices: {a: {serail: A}}": False,
    "devices: {a: {kind: phone, serial: A}}": False,
    "readiness: {max_thermal_status: 9}": False,
}


def is_loaded(load, path):
    try:
        load(path)
    except InputError:
        return False
    return True


@pytest.mark.parametrize(("text", "is_valid"), SLO_TEXTS.items())
def test_the_schema_and_the_reader_agree_on_an_slo_file(project, text, is_valid):
    project.write("base.yaml", "threads: 1")
    path = project.write("m.slo.yaml", f"model: m.onnx\n{text}")
    assert validator("slo").is_valid(yaml.safe_load(path.read_text())) == is_loaded(load_cases, path) == is_valid


@pytest.mark.parametrize(("text", "is_valid"), DEVICES_TEXTS.items())
def test_the_schema_and_the_reader_agree_on_devices(project, text, is_valid):
    path = project.write("devices.yaml", text)
    assert validator("devices").is_valid(yaml.safe_load(text)) == is_loaded(load_devices_file, path) == is_valid


@pytest.mark.parametrize("kind", ["slo", "devices"])
def test_the_command_prints_a_schema_that_describes_every_key(kind, capsys):
    assert main(["schema", kind]) == 0
    schema = json.loads(capsys.readouterr().out)
    Draft7Validator.check_schema(schema)
    for mapping in schema, *schema["definitions"].values():
        assert all(key["description"].endswith(".") for key in mapping["properties"].values())


def test_metrics_and_providers_are_listed_for_completion():
    definitions = validator("slo").schema["definitions"]
    assert list(definitions["Limits"]["properties"]) == [*METRICS, "download_mb", "installed_mb"]
    assert {"enum": list(PROVIDERS)} in definitions["OtherKeys"]["properties"]["provider"]["anyOf"]


def test_init_names_a_schema_that_exists_and_never_replaces_one(project):
    project.write("m.onnx", models.embedding())
    assert main(["init", "m.onnx", "-o", "gates/m.slo.yaml"]) == 0
    text = (project.dir / "gates/m.slo.yaml").read_text()
    schema = project.dir / "gates" / re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
    Draft7Validator(json.loads(schema.read_text())).validate(yaml.safe_load(text))
    schema.write_text("mine")
    assert main(["init", "m.onnx", "-o", "gates/other.slo.yaml"]) == 0
    assert schema.read_text() == "mine"
