"""What is in a model, its inputs, and whether its outputs are right."""
