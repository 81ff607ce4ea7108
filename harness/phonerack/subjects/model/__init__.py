"""A model that a runner loads and times."""
