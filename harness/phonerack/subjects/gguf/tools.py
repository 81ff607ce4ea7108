"""What `phonerack inspect` and `phonerack init` say of a GGUF model."""

from __future__ import annotations

from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.gguf.models import GgufModel
from phonerack.support.json_type import Json

TEMPLATE = """\
# yaml-language-server: $schema=./{schema}
# Run with: pytest --devices all    (or --devices host, for this machine)
model: {model}

# Speed depends on these. They are guesses: put in what your app uses.
threads: 4
generate: {{prompt_tokens: 128, new_tokens: 32}}

# Phones need a build of llama.cpp, as a folder or an archive. This machine uses the one on PATH.
# runtime: {{llama_cpp: llama-$ABI}}

# Limits, such as min: {{tokens_per_s: 12}}. To fill them in from what your devices measure, run:
#   pytest --devices all --slo-results=slo-results/first
#   phonerack limits slo-results/first --write
max: {{}}

# reference: chat.f16.gguf      # the model that it was quantised from, which gives kl_divergence
# providers: [cpu, vulkan]      # default: cpu
"""


def inspected(model: GgufModel) -> Json:
    facts = {key: value for key, value in model.facts.items() if key != "vocabulary_sha256"}
    bits = 8 * sum(facts["bytes_by_type"].values()) / facts["parameters"]
    about = {"name": model.name, "format": "gguf", "size_bytes": model.size_bytes, "parts": len(model.parts)}
    return about | {"precision": model.quantisation, "bits_per_weight": round(bits, 2)} | facts


def sections(found: Json) -> dict[str, list[str]]:
    total_bytes = sum(found["bytes_by_type"].values())
    return {
        "model": [
            f"{found['architecture']}, {found['layers']} layers, {found['parameters'] / 1e6:.1f} million weights",
            f"a context of {found['context_tokens']} tokens, and a vocabulary of {found['vocabulary']}",
        ],
        f"tensors ({found['bits_per_weight']} bits a weight; the file calls itself {found['declared_type']})": [
            f"{name}: {size_bytes / BYTES_PER_MB:.1f} MB, {100 * size_bytes / total_bytes:.0f} %"
            for name, size_bytes in found["bytes_by_type"].items()
        ],
    }
