"""A team's own program as a subject. `instrument` and `gguf` build on its parts."""
