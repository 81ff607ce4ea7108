# A scikit-learn forest, on real inputs.
model: models/digits.onnx
inputs: models/digits-inputs.npz
providers: cpu
threads: 1
max: {latency_p99_ms: 100}
cases:
  # Its probabilities are a sequence of maps, which is compared with this machine's.
  probabilities: {}
  # Its labels must be the ones that scikit-learn itself predicts.
  labels:
    outputs: output_label
    expected: models/digits-expected.npz
