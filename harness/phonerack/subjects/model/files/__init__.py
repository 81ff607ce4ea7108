"""A model's file: where it is, and what is in it."""
