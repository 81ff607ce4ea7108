"""ONNX Runtime, which runs .onnx and .ort files."""
