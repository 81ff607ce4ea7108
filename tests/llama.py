"""llama.cpp from conda-forge, and tiny models for it."""

import re
import shutil
from pathlib import Path

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode

from tests.rack import assets

RELEASE = "llama.cpp=9222=cpu*"
WIDTH = 64
WITHOUT_BLAS = {"-ub": 16}
"""Larger batches go to MKL, which is too large for the flat build."""


@assets.asset()
def _installed(folder):
    if not shutil.which("micromamba"):
        raise assets.SetupError("the tests of GGUF models need micromamba, to install llama.cpp from conda-forge")
    assets.run("micromamba", "create", "-q", "-y", "-p", folder / "env", "-c", "conda-forge", RELEASE)


def programs():
    """A folder for PATH."""
    return _installed() / "env/bin"


@assets.asset()
def _for_phones(folder):
    (folder / "llama").mkdir()
    for name in "llama-bench", "llama-perplexity":
        shutil.copy(programs() / name, folder / "llama")
        for library in re.findall(rf"=> ({re.escape(str(_installed()))}\S+)", assets.run("ldd", programs() / name)):
            shutil.copy(library, folder / "llama" / Path(library).name)


def flat_build():
    """The programs with the libraries that they name, in one folder, as the published build for Android is."""
    return _for_phones() / "llama"


@assets.asset("unpack-debs")
def _lavapipe(folder):
    assets.run(assets.HERE / "unpack-debs", "--root", "amd64", folder, "bookworm", "mesa-vulkan-drivers")
    library = folder / assets.LIBRARY_DIR / "libvulkan_lvp.so"
    (folder / "icd.json").write_text(
        f'{{"file_format_version": "1.0.0", "ICD": {{"library_path": "{library}", "api_version": "1.3.0"}}}}'
    )
    for own in "libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1":
        library.with_name(own).unlink(missing_ok=True)


def software_vulkan():
    """The `env` with which llama.cpp finds Mesa's software GPU."""
    libraries = f"{_installed()}/env/lib:{_lavapipe() / assets.LIBRARY_DIR}"
    return {
        "VK_ICD_FILENAMES": str(_lavapipe() / "icd.json"),
        "GGML_VK_VISIBLE_DEVICES": 0,
        "LD_LIBRARY_PATH": libraries,
    }


def write_model(path, layers=2, seed=0, noise=0.0, architecture="llama", words=("<s>",), width=WIDTH):
    """A model whose tokens are bytes. Its predictions are far from even, so that a wrong one shows."""
    chance, other = np.random.default_rng(seed), np.random.default_rng(99)
    tokens = [*bytes_to_unicode().values(), "th", *words]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(1024)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(2 * width)
    writer.add_block_count(layers)
    writer.add_head_count(width // 32)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges(["t h"])
    writer.add_bos_token_id(len(tokens) - 1)
    writer.add_eos_token_id(len(tokens) - 1)

    def matrix(name, rows, columns, gain=0.5):
        values = chance.standard_normal((rows, columns)) + noise * other.standard_normal((rows, columns))
        writer.add_tensor(f"{name}.weight", (gain * values / columns**0.5).astype(np.float16))

    matrix("token_embd", len(tokens), width, gain=width**0.5)
    matrix("output", len(tokens), width, gain=3)
    norms = [f"blk.{index}.{name}_norm" for index in range(layers) for name in ("attn", "ffn")]
    for name in "output_norm", *norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    shapes = {f"attn_{name}": (1, 1) for name in ("q", "k", "v", "output")}
    for index in range(layers):
        for name, (rows, columns) in (shapes | {"ffn_gate": (2, 1), "ffn_up": (2, 1), "ffn_down": (1, 2)}).items():
            matrix(f"blk.{index}.{name}", rows * width, columns * width)
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
