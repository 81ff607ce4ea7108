"""Whether a model's outputs are right, how they have changed, and in which layer a wrong one begins."""
