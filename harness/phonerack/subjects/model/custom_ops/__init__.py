"""The key `custom_ops`: libraries of operators, which a runner registers before it loads a model."""
