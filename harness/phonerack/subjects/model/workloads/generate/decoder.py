"""Which of a decoder's inputs and outputs is which, and the inputs of its first step."""

from __future__ import annotations

import re

from phonerack.errors import InputError, suggest
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.models import backend_of
from phonerack.subjects.model.files.facts import Facts
from phonerack.subjects.model.files.source import Model
from phonerack.subjects.model.inputs.shapes import Shape, Shapes, split_shapes
from phonerack.subjects.model.inputs.user_data import UserData
from phonerack.subjects.model.keys.work import Generate
from phonerack.subjects.model.protocol.types import Dimension, ValueType, element_name, shape_text
from phonerack.subjects.model.protocol.values import Tensor, ValueSet
from phonerack.support.json_type import Json

OUTPUTS = ("tokens", "margins", "logits")
ENCODED = "encoder_hidden_states"
_ROLES = {"tokens": "input_ids", "mask": "attention_mask", "positions": "position_ids", "branch": "use_cache_branch"}
_LOGIT_COUNTS = ("num_logits_to_keep", "logits_to_keep")
_PAST = re.compile(r"^past(_key_values)?")
_EXPORT = "Export it with its cache, such as by `optimum-cli export onnx --task text-generation-with-past`."
_MERGED = "Of an encoder-decoder model's export, only the merged decoder can generate: decoder_model_merged.onnx."
_ONE_STEP = (
    "To time one step of it, leave 'generate' out, and give its free dimensions under 'shapes' and any input that"
    " must have a certain value under 'values'."
)


def is_decoder(model: Model) -> bool:
    """Whether `generate` can run it."""
    facts = model.facts
    return backend_of(model).can_generate and bool(_cache(facts)) and _unsupported(facts) is None


def why_unsupported(model: Model) -> str | None:
    """For a decoder that `generate` cannot run, says so in sentences. For any other model, returns None."""
    facts = model.facts
    has_a_past = bool(_cache(facts)) or ENCODED in facts.inputs
    reads_tokens = bool(facts.inputs.keys() & {"input_ids", "inputs_embeds"})
    if not (backend_of(model).can_generate and has_a_past and reads_tokens):
        return None
    reason = _unsupported(facts)
    return reason and f"It is a kind of decoder that is not supported by 'generate': {reason}. {_way_out(facts)}"


def _way_out(facts: Facts) -> str:
    is_half_of_a_pair = (ENCODED in facts.inputs) != bool(_of_encoder(_cache(facts)))
    return f"{_MERGED} {_ONE_STEP}" if is_half_of_a_pair else _ONE_STEP


def token_loop(model: Model, generate: Generate, where: str) -> Json:
    """Returns the request's field `generate`, which tells a runner the role of each input and output."""
    inputs, outputs, cache = model.facts.inputs, model.facts.outputs, _cache(model.facts)
    if not backend_of(model).can_generate:
        raise InputError(
            f"{where}: only ONNX decoders can generate, and {model.name} is a .{model.facts.format}. Remove the key."
        )
    is_other_kind = bool(inputs.keys() - _ROLES.values()) and ("logits" in outputs or "input_ids" in inputs)
    if not cache and not is_other_kind:
        needed = {"the input input_ids": "input_ids" in inputs, "the output logits": "logits" in outputs}
        lacking = [what for what, is_there in needed.items() if not is_there]
        raise InputError(f"{where}: {model.name} lacks {', '.join([*lacking, 'past_key_values inputs'])}. {_EXPORT}")
    if reason := _unsupported(model.facts):
        fix = _way_out(model.facts)
        raise InputError(f"{where}: {model.name} is a kind of decoder that is not supported: {reason}. {fix}")
    if ENCODED in inputs and not generate.encoder:
        raise InputError(
            f"{where}: {model.name} reads an encoder's output. Name that model under 'generate', as in"
            " 'encoder: encoder_model.onnx'."
        )
    roles = {role: name if name in inputs else "" for role, name in _ROLES.items()}
    kept = _of_encoder(cache) if ENCODED in inputs else {}
    carried = {output: name for output, name in cache.items() if output not in kept}
    optional = {"kept": kept, "constants": [name for name in _LOGIT_COUNTS if name in inputs]}
    loop = roles | {"new_tokens": generate.new_tokens, "logits": "logits", "cache": carried}
    return loop | {key: value for key, value in optional.items() if value}


def _of_encoder(cache: dict[str, str]) -> dict[str, str]:
    """Returns the cross-attention's part of a cache. After the first step, a merged decoder gives it empty."""
    return {output: name for output, name in cache.items() if ".encoder." in name}


def can_feed(given: ValueType, taken: ValueType) -> bool:
    """Whether nothing in their types keeps an output from being an input."""
    if (given.kind, given.element) != (taken.kind, taken.element):
        return False
    if not given.shape or not taken.shape:
        return True
    if len(given.shape) != len(taken.shape):
        return False
    sizes = zip(given.shape, taken.shape, strict=True)
    return all(one == other for one, other in sizes if isinstance(one, int) and isinstance(other, int))


def _cache(facts: Facts) -> dict[str, str]:
    """Returns the cache's inputs, by the output that each is fed from."""
    return {_PAST.sub("present", name): name for name in facts.inputs if _PAST.match(name)}


def _unsupported(facts: Facts) -> str | None:
    """Says why the token loop cannot run a decoder."""
    inputs, cache = facts.inputs, _cache(facts)
    if unknown := inputs.keys() - {*_ROLES.values(), *cache.values(), *_LOGIT_COUNTS, ENCODED}:
        return f"the token loop does not know how to fill the input '{min(unknown)}'"
    if "input_ids" not in inputs:
        return "it has no input 'input_ids'"
    for name in "logits", *cache:
        if name not in facts.outputs:
            return f"it has no output '{name}'"
    if not cache:
        return "it has no past_key_values inputs"
    for output, name in cache.items():
        if not inputs[name].shape:
            return f"its state '{name}' has no shape"
        if not _growing_axes(inputs[name].shape or ()) and not can_feed(facts.outputs[output], inputs[name]):
            return f"its state '{name}' is {inputs[name]}, so it cannot take '{output}', {facts.outputs[output]}"
    for name in sorted(inputs.keys() & set(_LOGIT_COUNTS)):
        if len(inputs[name].shape or ()) > 1 or element_name(inputs[name].element) not in ("int32", "int64"):
            return f"'{name}' is {inputs[name]}, and not one whole number"
    for name in sorted(inputs.keys() & {_ROLES["tokens"], _ROLES["positions"]}):
        has_other_rank = bool(inputs[name].shape) and len(inputs[name].shape or ()) != 2
        if has_other_rank or element_name(inputs[name].element) not in ("int32", "int64"):
            return f"'{name}' is {inputs[name]}, and not a batch of whole numbers"
    for name in sorted(inputs.keys() - {*cache.values(), _ROLES["branch"], ENCODED}):
        if any(isinstance(size, int) for size in (inputs[name].shape or ())[1:]):
            return f"'{name}' is {inputs[name]}, of a fixed length"
    return None


def _growing_axes(shape: tuple[Dimension, ...]) -> list[int]:
    """Returns the free axes that are not the batch."""
    free = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
    return [axis for axis in free if axis > 0 and "batch" not in str(shape[axis]).lower()]


def prompt_shapes(
    facts: Facts, loop: Json, asked: dict[str, int | Shape], origin: Origin, prompt_tokens: int
) -> Shapes:
    """A batch of one, and an empty cache. No dimension is fixed before the load, because the lengths change."""
    sizes, shapes = split_shapes(facts, asked, origin)[0], {}
    for name, kind in facts.inputs.items():
        if name == ENCODED:
            continue
        if name == loop["branch"] or name in _LOGIT_COUNTS:
            shapes[name] = (1,) * len(kind.shape or ())
        elif name in _cache(facts).values():
            shapes[name] = _empty_cache(name, kind.shape or (), sizes, origin.where("generate"))
        else:
            shapes[name] = (1, prompt_tokens)
    return Shapes(shapes)


def _empty_cache(name: str, shape: tuple[Dimension, ...], sizes: dict[str, int], where: str) -> tuple[int, ...]:
    others = _growing_axes(shape)
    batch = [axis for axis, size in enumerate(shape) if not isinstance(size, int) and axis not in others]
    lengths = [axis for axis in others if re.search("seq|past|len", str(shape[axis]), re.IGNORECASE)] or others
    known = dict.fromkeys(batch, 1) | dict.fromkeys(lengths[:1], 0)
    for axis in set(others) - set(known):
        if shape[axis] not in sizes:
            raise InputError(f"{where}: the cache '{name}' is {shape_text(shape)}. Give {shape[axis]} under 'shapes'.")
    return tuple(
        known.get(axis, size if isinstance(size, int) else sizes.get(str(size), 0)) for axis, size in enumerate(shape)
    )


def first_step(facts: Facts, loop: Json, shapes: Shapes, given: UserData | None, where: str) -> ValueSet:
    import numpy as np

    from phonerack.subjects.model.files.arrays import dtype_of, to_array, to_tensor

    name = loop["tokens"]
    count, vocabulary = shapes.by_input[name][1], _vocabulary(facts, name)
    prompt = to_array(tokens_in(given, name, count, where)) if given else None
    if prompt is None:
        prompt = np.random.RandomState(0).randint(0, vocabulary or 1, count, dtype=np.int64)
    elif prompt.min() < 0 or prompt.max() >= (vocabulary or np.inf):
        raise InputError(
            f"{where}: '{name}' has a token outside 0 to {(vocabulary or 0) - 1}. Use the model's tokeniser."
        )
    filled = {name: prompt, loop["mask"]: 1, loop["positions"]: np.arange(count)} | dict.fromkeys(_LOGIT_COUNTS, 1)
    return {
        one: to_tensor(np.full(shape, filled.get(one, 0), dtype_of(facts.inputs[one].element)))
        for one, shape in shapes.by_input.items()
    }


def tokens_in(data: UserData, name: str, count: int, where: str) -> Tensor:
    """Returns the tokens in a user's file, as one row of 64-bit numbers."""
    from phonerack.subjects.model.files.arrays import to_array, to_tensor

    if not isinstance(value := (values := data.read_npz()).get(name), Tensor):
        raise InputError(f"{where}: with 'generate', this file must have '{name}'. {suggest(name, values)}")
    array = to_array(value)
    if array.dtype.kind not in "iu" or array.shape not in ((count,), (1, count)):
        found = f"{array.dtype}{shape_text(array.shape)}"
        raise InputError(f"{where}: '{name}' is {found}, and 'generate' asks for {count} tokens. Change one of them.")
    return to_tensor(array.reshape(-1).astype("int64"))


def _vocabulary(facts: Facts, tokens: str) -> int | None:
    """A table of one row stands for one whose size is not known."""
    sizes = facts.ranges[tokens].below, *(facts.outputs["logits"].shape or ())[-1:]
    return min((size for size in sizes if isinstance(size, int) and size > 1), default=None)
