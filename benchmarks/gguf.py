"""SmolLM2 through the gate: what quantising cost, our rates against llama-bench's, and what a 2 GB model needs.

The model is downloaded from Hugging Face and converted here. Both sides of the rates run on one thread, with a prompt
of 16 tokens and 16 new ones, in 30 rounds of alternating order.
"""

import contextlib
import json
import os
import shlex
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np

import phonerack
from benchmarks import Figure
from tests import llama
from tests.project import Project, verdict_of, word
from tests.rack import assets
from tests.rack.virtual import VirtualRack

REPO, ROUNDS, TOKENS, RUNS = "HuggingFaceTB/SmolLM2-135M-Instruct", 30, 16, 3
KEYS = {"threads": 1, "generate": {"prompt_tokens": TOKENS, "new_tokens": TOKENS}, "flags": llama.WITHOUT_BLAS}
TWICE = """
import json, re, sys, phonerack
with phonerack.Rack().open(sys.argv[1]) as device:
    pushed = [device.check("large.gguf", **json.loads(sys.argv[2])).as_dict()["pushed_bytes"] for _ in range(2)]
print(json.dumps([*pushed, int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024]))
"""


@assets.asset()
def smollm(folder: Path) -> None:
    names = "config.json", "tokenizer.json", "model.safetensors"
    config, tokenizer, weights = (Path(huggingface_hub.hf_hub_download(REPO, name)) for name in names)
    _convert(json.loads(config.read_text()), json.loads(tokenizer.read_text()), weights, folder / "F16.gguf")
    for kind in "Q8_0", "Q4_0":
        assets.run(llama.programs() / "llama-quantize", folder / "F16.gguf", folder / f"{kind}.gguf", kind)


def _convert(config: dict, tokenizer: dict, weights: Path, target: Path) -> None:
    writer = gguf.GGUFWriter(target, "llama")
    for key, add in {
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "num_hidden_layers": writer.add_block_count,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "bos_token_id": writer.add_bos_token_id,
        "eos_token_id": writer.add_eos_token_id,
    }.items():
        add(config[key])
    words = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([words[number] for number in range(len(words))])
    writer.add_token_merges(tokenizer["model"]["merges"])
    renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, values in _tensors(weights):
        rows = np.arange(len(values))
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and not a head's halves
            rows = rows.reshape(-1, 2, half_head).transpose(0, 2, 1).ravel()
        writer.add_tensor(renamed.get_name(name, [".weight"]), values[rows].astype("f2" if values.ndim > 1 else "f4"))
    llama.finish(writer)


def _tensors(safetensors: Path) -> Iterator[tuple[str, np.ndarray]]:
    with safetensors.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.read()
    index.pop("__metadata__", None)
    for name, entry in index.items():
        yield name, np.frombuffer(data[slice(*entry["data_offsets"])], ml_dtypes.bfloat16).reshape(entry["shape"])


def run(folder: Path) -> Iterator[Figure]:
    os.environ["PATH"] += f"{os.pathsep}{llama.programs()}"
    (folder / f"llama-{assets.ABI}").symlink_to(llama.flat_build())
    keys = KEYS | {"runtime": {"llama_cpp": "llama-$ABI"}}
    with VirtualRack(phones=1) as rack, contextlib.chdir(folder):
        os.environ.update(rack.environment)
        (phone,) = rack.phones
        rack.adb("-s", phone.serial, "push", llama.flat_build(), smollm() / "Q8_0.gguf", "/data/local/tmp")
        on_host = f"{llama.programs()}/llama-bench -m {smollm()}/Q8_0.gguf"
        on_phone = "cd /data/local/tmp; LD_LIBRARY_PATH=llama llama/llama-bench -m Q8_0.gguf"
        for label, name, own_keys, bench in [
            ("host", "host", KEYS, lambda flags: Project(folder).run(*shlex.split(f"{on_host} {flags}")).stdout),
            ("a virtual phone", phone.serial, keys, lambda flags: phone.shell(f"{on_phone} {flags} 2>/dev/null")),
        ]:
            with phonerack.Rack().open(name) as device:
                yield from _quality(label, device, own_keys)
                yield from _beside_llama_bench(label, device, own_keys, bench)
                yield from _warm_test(label, device, own_keys, bench)
        llama.write_model(folder / "large.gguf", layers=24, width=2048)
        brief = keys | {"generate": {"prompt_tokens": 1, "new_tokens": 1}, "runs": 1, "launches": 1, "threads": 2}
        ran = Project(folder).run(sys.executable, "-c", TWICE, phone.serial, json.dumps(brief))
    assert ran.status == 0, ran
    first_bytes, again_bytes, memory_bytes = json.loads(ran.stdout.splitlines()[-1])
    yield Figure(f"our memory, pushing {first_bytes / 1e9:.1f} GB", memory_bytes / 1e6, "MB", at_most=300)
    yield Figure("pushed again", again_bytes, "bytes", at_most=0)


def _quality(label: str, device: phonerack.OnDevice, keys: dict) -> Iterator[Figure]:
    gate = {"reference": smollm() / "F16.gguf", "max": {"kl_divergence": 0.05}, "launches": 1}
    for kind, verdict, bar in ("Q8_0", "pass", "at_most"), ("Q4_0", "fail/slo", "at_least"):
        result = verdict_of(device.check, smollm() / f"{kind}.gguf", **keys, **gate)
        assert word(result) == verdict, result.message
        note = f"{verdict}, and {result.agreement_percent:.0f} % agree"
        yield Figure(f"{label}, the divergence of {kind}", result.kl_divergence, note=note, **{bar: 0.05})


def _beside_llama_bench(label: str, device: phonerack.OnDevice, keys: dict, bench) -> Iterator[Figure]:
    def by_hand() -> dict[str, float]:
        usual = f"-t 1 -ub 16 -r {RUNS} -o jsonl"
        tests = {"prompt_tokens_per_s": f"-p {TOKENS} -n 0", "tokens_per_s": f"-p 0 -n {TOKENS} -d {TOKENS}"}
        return {metric: json.loads(bench(f"{usual} {flags}"))["avg_ts"] for metric, flags in tests.items()}

    def ours() -> dict[str, float]:
        return device.measure(smollm() / "Q8_0.gguf", **keys, launches=1, check_outputs=False).metrics

    rounds = [{way: way() for way in (ours, by_hand)[:: 1 if index % 2 else -1]} for index in range(ROUNDS)]
    for metric in "prompt_tokens_per_s", "tokens_per_s":
        mine, theirs = (statistics.median(one[way][metric] for one in rounds) for way in (ours, by_hand))
        yield Figure(f"{label}, {metric} against {theirs:.3g}", mine / theirs, "times", at_most=1.03, at_least=0.97)


def _warm_test(label: str, device: phonerack.OnDevice, keys: dict, bench) -> Iterator[Figure]:
    """The bar is for the default lengths. The check of the outputs reads 256 tokens, which outweighs a short test."""
    for prompt, new, bar in (128, 32, 1.3), (TOKENS, TOKENS, None):
        lengths, started = {"generate": {"prompt_tokens": prompt, "new_tokens": new}}, time.monotonic()
        result = device.check(smollm() / "Q8_0.gguf", **keys | lengths)
        took_s, started = time.monotonic() - started, time.monotonic()
        for flags in [f"-p {prompt} -n 0", f"-p 0 -n {new} -d {prompt}"] * len(result.launches):
            bench(f"-t 1 -ub 16 -r {RUNS} {flags}")
        what = f"{label}, a warm test of {prompt} + {new} tokens against {len(result.launches)} bare launches"
        yield Figure(what, took_s / (time.monotonic() - started), "times", at_most=bar)
