"""`phonerack init`"""

from __future__ import annotations

import json
import os
import re
import textwrap
from argparse import Namespace
from pathlib import Path

from phonerack.cli.common import say, show
from phonerack.cli.schema import schema_text
from phonerack.errors import InputError
from phonerack.spec.declaration import HUB_PREFIX
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.subjects.gguf import tools as gguf_tools
from phonerack.subjects.gguf.keys import is_gguf
from phonerack.subjects.gguf.models import find_gguf
from phonerack.subjects.model.backends.models import find_model, with_signature
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.lengths import doubtful_batches
from phonerack.subjects.model.inputs.shapes import assumed_batches, free_dimensions, yaml_key
from phonerack.subjects.model.workloads.generate.decoder import ENCODED, is_decoder, why_unsupported
from phonerack.support.cache import replacing
from phonerack.support.paths import absolute, shown

_SCHEMA_NAME = "slo.schema.json"
_TEMPLATE = """\
# yaml-language-server: $schema=./{schema}
# Run with: pytest --devices all    (or --devices host, for this machine)
{signature}
model: {model}
{sizes}
# Limits, such as {{latency_p90_ms: 30, load_ms: 500}}. To fill them in from what your devices measure, run:
#   pytest --devices all --slo-results=slo-results/first
#   phonerack limits slo-results/first --write
max: {{}}

# providers: [cpu, xnnpack]     # default: each that the device has. A named one must run
# threads: 2
# inputs: inputs.npz            # default: seeded inputs
# expected: expected.npz        # default: this machine's CPU outputs

# cases:                        # each overrides any key above
#   everywhere: {{}}
#   flagship: {{devices: [flagship], max: {{latency_p90_ms: 10}}}}
"""
_GENERATE = """
# One run is the whole token loop. Put in the lengths that your app uses.
generate: {prompt_tokens: 32, new_tokens: 16}
"""
_WITH_ENCODER = """
# One run is the encoder and then the whole token loop. Check the encoder's name, and put in your app's lengths.
generate:
  encoder: {encoder}
  prompt_tokens: 4
  new_tokens: 16
"""
_WHISPERS_SIZES = {"feature_size": "80", "encoder_sequence_length": "3000"}


def run_init(args: Namespace) -> int:
    target = absolute(args.output or Path(args.model.replace("\\", "/")).stem + SLO_SUFFIXES[0])
    if not target.name.endswith(SLO_SUFFIXES):
        raise InputError(f"-o: pytest collects only files named *{SLO_SUFFIXES[0]}. Rename {shown(target)}.")
    name = args.model if args.model.startswith(HUB_PREFIX) else _relative(absolute(args.model), target.parent)
    if is_gguf(args.model):
        find_gguf(args.model, "init", progress=say)
        text = gguf_tools.TEMPLATE.format(schema=_SCHEMA_NAME, model=_quoted(name))
    else:
        model = with_signature(find_model(args.model, "init", progress=say), args.signature, "--signature")
        text = _text_for(model, name, target.parent)
    if os.path.lexists(target):
        raise InputError(f"{shown(target)} exists, and was left as it is. Name another file with -o.")
    target.parent.mkdir(parents=True, exist_ok=True)
    schema = target.with_name(_SCHEMA_NAME)
    if not os.path.lexists(schema):
        _write(schema, schema_text("slo") + "\n")
        show(f"wrote {shown(schema)}, with which your editor completes and checks keys.")
    _write(target, text)
    show(f"wrote {shown(target)}. It has no limits yet. Check its shapes, then measure it and set them:")
    show("  pytest --devices all --slo-results=slo-results/first\n  phonerack limits slo-results/first --write")
    return 0


def _text_for(model: Model, name: str, folder: Path) -> str:
    facts = model.facts
    outputs = {tensor: alias for alias, tensor in facts.output_aliases.items()}
    lines = [f"input {facts.input_label(key)}: {kind}" for key, kind in facts.inputs.items()]
    lines += [f"output {outputs.get(key, key)}: {kind}" for key, kind in facts.outputs.items()]
    if is_decoder(model) and ENCODED in facts.inputs:
        sizes = _with_encoder(name, folder)
    elif is_decoder(model):
        sizes = _GENERATE
    else:
        sizes = _signature(model) + _shapes(facts) + _values(facts)
    if unsupported := why_unsupported(model):
        say(f"{model.name}: {unsupported}")
        sizes = "".join(f"\n{_comment(line)}" for line in textwrap.wrap(unsupported, 110)) + f"\n{sizes}"
    return _TEMPLATE.format(
        schema=_SCHEMA_NAME,
        signature="\n".join(map(_comment, lines[:20])),
        model=_quoted(name),
        sizes=sizes,
    )


def _write(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w./][\w./:@-]*\w", name) else json.dumps(name, ensure_ascii=False)


def _with_encoder(decoder: str, folder: Path) -> str:
    """An export has encoder_model.onnx beside decoder_model_merged.onnx, and their variants end alike."""
    parent, slash, file = decoder.rpartition("/")
    ending = file.removeprefix("decoder_model_merged") if file.startswith("decoder_model_merged") else ".onnx"
    name = f"{parent}{slash}encoder_model{ending}"
    text = _WITH_ENCODER.format(encoder=_quoted(name))
    if not (folder / name).is_file():
        return text
    free = free_dimensions(find_model(str(folder / name), "init").facts)
    lines = [f"  {yaml_key(key)}: {_WHISPERS_SIZES.get(key, size)}\n" for key, size in free.items()]
    header = "\n# The sizes of the encoder's inputs. These are guesses: put in your model's.\nshapes:\n"
    return text + (header + "".join(lines) if lines else "")


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _shapes(facts: Facts) -> str:
    lines = [f"  {yaml_key(facts.input_label(name))}: {size}\n" for name, size in free_dimensions(facts).items()]
    header = "\n# Speed depends on these sizes. 128 is a guess: put in what your app uses.\nshapes:\n"
    doubts = "".join(f"\n{_comment(doubt)}\n" for doubt in doubtful_batches(facts, assumed_batches(facts)))
    return (header + "".join(lines) if lines else "") + doubts


def _signature(model: Model) -> str:
    layout, keys = model.facts.layout, model.facts.signatures
    if not (layout and layout.signature and (model.signature or len(keys) > 1)):
        return ""
    return f"signature: {yaml_key(layout.signature)}   {_comment('the model has ' + ', '.join(keys))}\n"


def _values(facts: Facts) -> str:
    lines = [
        f"  {yaml_key(facts.input_label(name))}: VALUE   # decides {what}" for name, what in facts.deciders.items()
    ]
    header = ["Speed depends on these inputs' values. Put in what your app uses, or give real inputs.", "values:"]
    return "\n" + "".join(_comment(line) + "\n" for line in (*header, *lines)) if lines else ""


def _comment(text: str) -> str:
    return "# " + "".join(filter(str.isprintable, text))
