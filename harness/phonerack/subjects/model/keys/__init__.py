"""The keys of a model's test."""
