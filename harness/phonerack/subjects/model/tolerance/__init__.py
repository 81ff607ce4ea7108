"""Whether one set of outputs is close enough to another."""
