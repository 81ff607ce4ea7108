"""whisper-tiny's encoder and token loop in both runners, against a plain loop on the same release of ONNX Runtime.

It has 30 s of seeded features, a prompt of 4 tokens and 24 new ones. The method is that of `decoder`.
"""

import functools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import phonerack
from benchmarks import Figure
from phonerack.subjects.model.backends.models import find_model
from tests.rack import assets
from tests.rack.virtual import VirtualRack

EXPORT = "hf://Xenova/whisper-tiny/onnx"
PROMPT = [50258, 50259, 50359, 50363]  # start, English, transcribe, no timestamps
NEW_TOKENS, RUNS, ROUNDS = 24, 2, 24
PLAIN = f"""
import json, statistics, sys, time, numpy, onnxruntime
from tests.decoders import plain_speech_loop
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
sessions = [onnxruntime.InferenceSession(path, options) for path in sys.argv[1:3]]
features, firsts, rests = numpy.load(sys.argv[3])["input_features"], [], []
for _ in range({RUNS + 1}):
    start, loop = time.perf_counter(), plain_speech_loop(*sessions, features, {PROMPT}, {NEW_TOKENS})
    tokens, times = zip(*((token, time.perf_counter()) for token in loop))
    firsts.append(times[0] - start)
    rests.append(times[-1] - times[0])
print(json.dumps([tokens, 1 / statistics.median(firsts[1:]), {NEW_TOKENS - 1} / statistics.median(rests[1:])]))
"""
SPEEDS = {1: "first tokens/s", 2: "later tokens/s"}


def run(folder: Path) -> Iterator[Figure]:
    encoder, decoder = (
        find_model(f"{EXPORT}/{name}.onnx", "the benchmark").path for name in ("encoder_model", "decoder_model_merged")
    )
    inputs, features = folder / "speech.npz", np.random.RandomState(0).normal(0, 0.5, (1, 80, 3000)).astype("f")
    np.savez(inputs, input_ids=[PROMPT], input_features=features)
    keys = {"generate": {"encoder": str(encoder), "prompt_tokens": len(PROMPT), "new_tokens": NEW_TOKENS}}
    keys |= {"inputs": inputs, "threads": 1, "warmup": 0, "runs": RUNS, "launches": 1}
    with VirtualRack(phones=1) as rack:
        os.environ.update(rack.environment)
        (folder / "devices.yaml").write_text(f"devices: {{phone: {{serial: '{rack.phones[0].serial}', settle_s: 0}}}}")
        peers = {"host": ("Python", sys.executable), "phone": ("Java, on a virtual phone", assets.python_with())}
        for name, (language, python) in peers.items():
            with phonerack.Rack(folder / "devices.yaml").open(name) as device:
                sides = (
                    functools.partial(_ours, device, decoder, keys),
                    functools.partial(_plain, python, encoder, decoder, inputs),
                )
                rounds = [{side: side() for side in order} for order in [sides, sides[::-1]] * (ROUNDS // 2)]
            ours, plain = ([one[side] for one in rounds] for side in sides)
            differing = sum(one[0] != other[0] for one, other in zip(ours, plain, strict=True))
            yield Figure(f"{language}: launches whose tokens differ", differing, at_most=0, note=f"of {ROUNDS}")
            for column, unit in SPEEDS.items():
                # A busy machine only ever slows a launch, so the quick ones show the loop best.
                speeds = [[launch[column] for launch in side] for side in (ours, plain)]
                quick, usual = np.percentile(speeds, [80, 50], axis=1)
                note = f"of {quick[1]:.2f}; by the medians, {100 * usual[0] / usual[1]:.1f} %"
                yield Figure(f"{language}: {unit}", 100 * quick[0] / quick[1], "%", at_least=95, note=note)


def _ours(device: phonerack.OnDevice, decoder: Path, keys: dict) -> tuple[list[int], float, float]:
    result = device.check(decoder, **keys)
    return result.as_dict()["generate"]["tokens"], 1000 / result.first_token_ms, result.tokens_per_s


def _plain(python: str, *files: Path) -> tuple[list[int], float, float]:
    return tuple(json.loads(assets.run(python, "-c", PLAIN, *files, cwd=assets.ROOT)))
