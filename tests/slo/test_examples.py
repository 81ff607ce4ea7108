"""The same models, gated from Python."""

import pytest

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"


def test_cnn_is_quick_to_start(on_device):
    result = on_device.measure("models/mobilenet.onnx", threads=1)
    assert result.load_ms + result.first_inference_ms < 5000


def test_forest_keeps_its_budget(on_device):
    on_device.check("models/digits.onnx", threads=1, max={"latency_p90_ms": 50, "model_size_mb": 1})


def test_longer_sentences_cost_more(on_device):
    short, long = (
        on_device.measure(MINILM, shapes={"sequence_length": tokens}, threads=1, runs=10, launches=2)
        for tokens in (4, 128)
    )
    assert short.latency_p50_ms < long.latency_p50_ms


@pytest.mark.slo(devices=["android"])
def test_runtime_fits_the_app(on_device):
    on_device.check("models/digits.onnx", threads=1, max={"runtime_size_mb": 60})
