"""distilgpt2's token loop in both runners, against a plain loop on the same release of ONNX Runtime.

It runs on one thread, with a prompt of 16 tokens and 32 new ones, in 24 rounds of alternating order. A busy machine
only ever slows a launch, so the speeds are each side's 80th percentile.
"""

import functools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import phonerack
from benchmarks import Figure
from tests.rack import assets
from tests.rack.virtual import VirtualRack

EXPORTER = ("optimum-onnx[onnxruntime]==0.1.0", "torch==2.16.0", "transformers==4.57.6")
PROMPT = [464, 3072, 7558, 284, 1057, 262, 2746, 11, 290, 340, 373, 3049, 1576, 780, 262, 6555]
NEW_TOKENS, RUNS, ROUNDS = 32, 3, 24
PLAIN = f"""
import json, statistics, sys, time, onnxruntime
from tests.decoders import plain_loop
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, speeds = onnxruntime.InferenceSession(sys.argv[1], options), []
for _ in range({RUNS + 1}):
    tokens, times = zip(*((token, time.perf_counter()) for token in plain_loop(session, {PROMPT}, {NEW_TOKENS})))
    speeds.append({NEW_TOKENS - 1} / (times[-1] - times[0]))
print(json.dumps([tokens, statistics.median(speeds[1:])]))
"""


@assets.asset()
def distilgpt2(folder: Path) -> None:
    """The command of docs/language-models.md. Its tools take some 6 GB, and are removed again."""
    assets.run(sys.executable, "-m", "venv", tools := folder / "tools")
    assets.run(tools / "bin/pip", "install", "-q", *EXPORTER)
    task = "--model", "distilbert/distilgpt2", "--task", "text-generation-with-past"
    assets.run(tools / "bin/optimum-cli", "export", "onnx", *task, folder)
    shutil.rmtree(tools)


def run(folder: Path) -> Iterator[Figure]:
    model = distilgpt2() / "model.onnx"
    np.savez(folder / "prompt.npz", input_ids=[PROMPT])
    keys = {"generate": {"prompt_tokens": len(PROMPT), "new_tokens": NEW_TOKENS}, "inputs": folder / "prompt.npz"}
    keys |= {"threads": 1, "warmup": 0, "runs": RUNS, "launches": 1}
    with VirtualRack(phones=1) as rack:
        os.environ.update(rack.environment)
        (folder / "devices.yaml").write_text(f"devices: {{phone: {{serial: '{rack.phones[0].serial}', settle_s: 0}}}}")
        peers = {"host": ("Python", sys.executable), "phone": ("Java, on a virtual phone", assets.python_with())}
        for name, (language, python) in peers.items():
            with phonerack.Rack(folder / "devices.yaml").open(name) as device:
                sides = functools.partial(_ours, device, model, keys), functools.partial(_plain, python, model)
                rounds = [{side: side() for side in order} for order in [sides, sides[::-1]] * (ROUNDS // 2)]
            ours, plain = ([one[side] for one in rounds] for side in sides)
            differing = sum(one[0] != other[0] for one, other in zip(ours, plain, strict=True))
            yield Figure(f"{language}: launches whose tokens differ", differing, at_most=0, note=f"of {ROUNDS}")
            # A busy machine only ever slows a launch, so the quick ones show the loop best.
            quick, usual = ([np.percentile([s for _, s in side], rank) for side in (ours, plain)] for rank in (80, 50))
            note = f"of {quick[1]:.1f} tokens/s; by the medians, {100 * usual[0] / usual[1]:.1f} %"
            yield Figure(f"{language}: its speed", 100 * quick[0] / quick[1], "%", at_least=95, note=note)


def _ours(device: phonerack.OnDevice, model: Path, keys: dict) -> tuple[list[int], float]:
    result = device.check(model, **keys)
    return result.as_dict()["generate"]["tokens"], result.tokens_per_s


def _plain(python: str, model: Path) -> tuple[list[int], float]:
    return tuple(json.loads(assets.run(python, "-c", PLAIN, model, cwd=assets.ROOT)))
