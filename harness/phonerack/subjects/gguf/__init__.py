"""A GGUF language model as a subject. llama.cpp's own programs run it, so it needs no runner of ours."""
