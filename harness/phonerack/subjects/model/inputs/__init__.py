"""A model's inputs: their shapes, seeded values, and the user's own files."""
