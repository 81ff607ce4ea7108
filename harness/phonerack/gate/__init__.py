"""One test as a short list of steps: the proof of its provider, its limits, its comparisons, and its result."""
