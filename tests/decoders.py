"""A tiny decoder with a real cache, and the token loop as anyone would write it."""

import numpy as np
import onnxruntime
from onnx import TensorProto

from tests.models import FLOAT, INT64, model, node, value

WIDTH, VOCABULARY = 16, 97


def decoder(layers=2, seed=0, ids=INT64, logits=FLOAT, has_branch=False):
    """Its tokens depend on the cache, the mask, the positions and the branch, so a loop that errs in any shows it."""
    random = np.random.RandomState(seed)
    weights = {"words": (VOCABULARY, WIDTH), "places": (64, WIDTH), "head": (WIDTH, VOCABULARY)}
    weights |= {f"{kind}{i}.w": (WIDTH, WIDTH) for i in range(layers) for kind in ("query", "key", "value")}
    weights = {name: random.normal(0, 0.5, shape).astype("f") for name, shape in weights.items()}
    weights |= {"one": [1], "two": [1, 2]}
    inputs = [value(name, ("batch_size", "sequence_length"), ids) for name in ("input_ids", "position_ids")]
    inputs.append(value("attention_mask", ("batch_size", "past_sequence_length + 1"), ids))
    outputs = [value("logits", ("batch_size", "sequence_length", VOCABULARY), logits)]
    nodes = [
        node("Gather", ["words", "input_ids"], ["word"], "embed"),
        node("Gather", ["places", "position_ids"], ["place"]),
        node("Add", ["word", "place"], ["sum"]),
        node("Unsqueeze", ["sum", "one"], ["h0"]),
        node("Cast", ["attention_mask"], ["mask"], to=FLOAT),
        node("Unsqueeze", ["mask", "two"], ["weighing"]),
    ]
    for i in range(layers):
        nodes += [node("MatMul", [f"h{i}", f"{k}{i}.w"], [f"{k}{i}"], f"{k}{i}") for k in ("query", "key", "value")]
        for kind in "key", "value":
            past, present = f"past_key_values.{i}.{kind}", f"present.{i}.{kind}"
            inputs.append(value(past, ("batch_size", 1, "past_sequence_length", WIDTH)))
            outputs.append(value(present, ("batch_size", 1, "total_length", WIDTH)))
            nodes.append(node("Concat", [past, f"{kind}{i}"], [present], axis=2))
        nodes += [
            node("Transpose", [f"present.{i}.key"], [f"keys{i}"], perm=[0, 1, 3, 2]),
            node("MatMul", [f"query{i}", f"keys{i}"], [f"scores{i}"]),
            node("Mul", [f"scores{i}", "weighing"], [f"masked{i}"]),
            node("Softmax", [f"masked{i}"], [f"attention{i}"]),
            node("MatMul", [f"attention{i}", f"present.{i}.value"], [f"mixed{i}"]),
            node("Add", [f"h{i}", f"mixed{i}"], [f"added{i}"]),
            node("Sin", [f"added{i}"], [f"h{i + 1}"]),
        ]
    last = f"h{layers}"
    if has_branch:
        inputs.append(value("use_cache_branch", (1,), TensorProto.BOOL))
        nodes += [
            node("Neg", [last], ["other"]),
            node("Where", ["use_cache_branch", last, "other"], [last := "chosen"]),
        ]
    nodes += [
        node("Squeeze", [last, "one"], ["hidden"]),
        node("MatMul", ["hidden", "head"], ["scores"], "head"),
        node("Cast", ["scores"], ["logits"], to=logits),
    ]
    return model(nodes, inputs, outputs, weights)


def plain_loop(session, prompt, new_tokens):
    inputs = {one.name: one for one in session.get_inputs()}
    dtype = "int32" if "32" in inputs["input_ids"].type else "int64"
    pasts = [name for name in inputs if name.startswith("past_key_values")]
    fetched = ["logits", *(name.replace("past_key_values", "present") for name in pasts)]
    cache = [np.zeros((1, inputs[name].shape[1], 0, inputs[name].shape[3]), "f") for name in pasts]
    ids, seen = list(prompt), 0
    for _ in range(new_tokens):
        feeds = {
            "input_ids": np.array([ids[seen:]], dtype),
            "attention_mask": np.ones((1, len(ids)), dtype),
            "position_ids": np.arange(seen, len(ids), dtype=dtype)[None],
            "use_cache_branch": np.array([seen > 0]),
        }
        feeds = {name: array for name, array in feeds.items() if name in inputs}
        logits, *cache = session.run(fetched, feeds | dict(zip(pasts, cache, strict=True)))
        seen = len(ids)
        ids.append(int(logits[0, -1].argmax()))
        yield ids[-1]


def tokens_of(path, prompt, new_tokens):
    return list(plain_loop(onnxruntime.InferenceSession(path), prompt, new_tokens))
