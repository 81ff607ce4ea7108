"""`phonerack inspect`. What it says of real models is held against ONNX's own reading of them."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from phonerack import model as edits
from tests import models


@pytest.fixture
def inspect(project):
    def found(*args):
        outcome = project.phonerack("inspect", "--aar=1.29.0", *args)
        assert outcome.status == 0, outcome
        return json.loads(outcome.stdout) if "--json" in args else " ".join(outcome.stdout.split())

    return found


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def test_quantised_minilm(inspect):
    from huggingface_hub import hf_hub_download

    repository, file = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
    found = inspect(f"hf://{repository}/{file}", "--json")
    free = ["batch_size", "sequence_length"]
    names = "input_ids", "attention_mask", "token_type_ids"
    assert found["inputs"] == [{"name": name, "type": "int64", "shape": free} for name in names]
    assert found["outputs"] == [{"name": "last_hidden_state", "type": "float32", "shape": [*free, 384]}]
    assert found["operators"] == operators(hf_hub_download(repository, file))
    assert (found["precision"], found["opsets"]["ai.onnx"], found["problems"]) == ("quantised", 11, [])
    assert "MatMulInteger" in found["providers"]["nnapi"]["lacks"]
    assert found["advice"][0].startswith("Give sequence_length under 'shapes'")
    assert found["advice"][1].startswith("Start on cpu")
    assert found["advice"][2].startswith("Beware of many partitions")


def test_resnet_50(inspect):
    path = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"  # with weights made at load
    found = inspect(path, "--json")
    assert found["inputs"] == [{"name": "gpu_0/data_0", "type": "float32", "shape": [1, 3, 224, 224]}]
    assert found["outputs"] == [{"name": "gpu_0/softmax_1", "type": "float32", "shape": [1, 1000]}]
    assert (found["operators"], found["operators"]["Conv"]) == (operators(path), 53)
    assert "Conv" not in found["providers"]["xnnpack"]["lacks"]
    assert found["advice"][0].startswith("Start on xnnpack")


def test_external_data_and_constant_outputs_are_listed(project, inspect):
    models.save_external(models.layers(), project.dir / "m.onnx")
    edits.store_arrays("m.onnx", "labels.onnx", {"labels\x1b[2J": np.zeros(100_000, "f")})
    text = inspect("labels.onnx")
    assert "external data labels.onnx.data: 65536 bytes" in text
    assert "copied on every run labels?[2J: 0.4 MB" in text
    assert "once, and leave it out of 'outputs'" in text


def test_a_model_that_is_too_new_for_the_phones_or_has_custom_operators(project, inspect):
    proto = models.unary("Relu", opset=23, ir_version=11)
    project.write("new.onnx", proto)
    assert inspect("new.onnx", "--json")["problems"] == []
    assert "it has IR version 11, and ONNX Runtime 1.20.0 loads up to 10" in inspect("new.onnx", "--aar=1.20.0")
    proto.graph.node[0].domain = proto.opset_import[1].domain = "org.example"
    project.write("custom.onnx", proto)
    assert "custom operators, which the runtime lacks: org.example:Relu. Name their libraries" in inspect("custom.onnx")
