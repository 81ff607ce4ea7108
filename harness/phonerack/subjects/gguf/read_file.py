"""Prints what a GGUF file holds, as JSON.

It is run as a script, because the `gguf` package takes hundreds of megabytes to read a large vocabulary.
"""

import hashlib
import json
import sys
from collections import Counter
from typing import Any

import gguf


def facts_of(path: str) -> dict[str, Any]:
    reader = gguf.GGUFReader(path)

    def value(name: str) -> Any:
        return reader.fields[name].contents() if name in reader.fields else None

    bytes_by_type: Counter[str] = Counter()
    for tensor in reader.tensors:
        bytes_by_type[tensor.tensor_type.name] += int(tensor.n_bytes)
    architecture, tokens, words = (
        value("general.architecture"),
        reader.get_field("tokenizer.ggml.tokens"),
        hashlib.sha256(),
    )
    for index in tokens.data if tokens else ():
        words.update(tokens.parts[index].tobytes() + b"\0")  # type: ignore[union-attr]
    file_types = {one.value: one.name.removeprefix("MOSTLY_") for one in gguf.LlamaFileType}
    return {
        "architecture": architecture,
        "declared_type": file_types.get(value("general.file_type")),
        "layers": value(f"{architecture}.block_count"),
        "context_tokens": value(f"{architecture}.context_length"),
        "vocabulary": len(tokens.data) if tokens else 0,
        "vocabulary_sha256": words.hexdigest(),
        "parameters": sum(int(tensor.n_elements) for tensor in reader.tensors),
        "bytes_by_type": bytes_by_type,
    }


if __name__ == "__main__":
    json.dump(facts_of(sys.argv[1]), sys.stdout)
