"""Whether a model's outputs are right."""
