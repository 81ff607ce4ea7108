"""LiteRT, formerly TensorFlow Lite, which runs .tflite files."""
