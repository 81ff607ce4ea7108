"""`phonerack tune` on this machine."""

import json

from phonerack.cli import main
from tests import models
from tests.project import BRIEF_YAML
from tests.unit.test_tune import padded


def test_the_command_writes_its_case_and_replaces_the_json_of_release_0_2(project, capsys):
    project.write("large.onnx", padded(models.unary("Relu")))
    project.write("small.onnx", models.unary("Relu"))
    text = f"{BRIEF_YAML}model: large.onnx\ncases:\n  a: # why\n  b:\n"
    path = project.write("m.slo.yaml", text)
    device = {"soc": None, "best": {"threads": 1}, "ties": [], "rejected": [], "errors": []}
    released = {"format": 1, "devices": {"host": device}, "everywhere": {"threads": 1}}
    output = project.write("tuned.json", json.dumps(released, indent=2))
    flags = "--case a --devices host --try model=small.onnx --for model_size_mb --write -o tuned.json"
    assert main(["tune", "m.slo.yaml", *flags.split()]) == 0
    assert "wrote: m.slo.yaml::a: model=small.onnx (it was model=large.onnx)" in capsys.readouterr().out
    assert path.read_text() == text.replace("a: #", "a: {model: small.onnx} #")
    today = json.loads(output.read_text())
    assert (today["format"], today["everywhere"]) == (1, {"model": "small.onnx"})
    assert today["devices"]["host"].keys() > device.keys()
