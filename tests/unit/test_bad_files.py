"""A damaged model, data file or shape is the user's to mend, and is never called our bug."""

import contextlib
import gzip
import io
import random
import zipfile
import zlib

import numpy as np
import pytest

from phonerack.api import script_origin
from phonerack.errors import InputError, Unavailable
from phonerack.subjects.model.files.arrays import BLOCK_ELEMENTS, to_array
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.values import read_values
from phonerack.subjects.model.subject import prepare
from tests import models, tflite_models
from tests.project import BRIEF, word

X = np.arange(16, dtype="f").reshape(1, 16)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def archive(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as zipped:
        for name, content in members.items():
            zipped.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def with_header_byte(offset, byte):
    """Sets one byte of the entry in the archive's directory."""
    content = bytearray(archive({"x.npy": npy(X)}))
    content[content.rindex(b"PK\1\2") + offset] = byte
    return bytes(content)


def untyped():
    proto = models.unary("Relu")
    proto.graph.input[0].type.tensor_type.elem_type = 0
    return proto


def prepared(**keys):
    return prepare(make_case("m", {"model": "m.onnx"} | keys, script_origin()))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (untyped(), "its input 'x' has no element type"),
        (models.unary("Relu", ("batch", 3)).SerializeToString().replace(b"batch", b"\xe2atch", 1), "is not text"),
        (models.layers(1, 4).SerializeToString().replace(b"dense0", b"\xe4ense0"), "is not text"),
    ],
    ids=["type", "dimension", "node"],
)
def test_a_flipped_bit_in_a_model_is_an_input_error(lab, project, content, said):
    project.write("m.onnx", content)
    result = lab.check()
    assert word(result) == "error/input"
    assert "m.onnx is damaged" in result.message
    assert said in result.message


def nested(depth):
    proto = models.unary("Relu")
    graph = proto.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    return proto


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"GGUF\3\0\0\0", "is a GGUF file, not an ONNX model. To test it"),
        (b"\x10\0\0\0\0\0\0\0" + b'{"w":{"dtype":1}}', "is a safetensors file"),
        (b"\x20\0\0\0ET12\0\0", "is an ExecuTorch program"),
        (gzip.compress(models.unary("Relu").SerializeToString(), mtime=0), "Unpack it"),
        (str(models.unary("Relu")), "is ONNX as text"),
        (nested(40), "Error parsing message"),
        (models.layers(1, 4).SerializeToString().replace(b"dense0", b"d\xe9nse0"), r"the name b'd\xe9nse0' is not"),
        (tflite_models.unary("RELU")[:-40], "cannot read ("),
    ],
    ids=["gguf", "safetensors", "executorch", "gzip", "text", "nested", "latin-1", "tflite"],
)
def test_a_file_that_may_be_a_sound_copy_gets_its_reason_and_is_not_to_be_downloaded_again(lab, project, content, said):
    project.write("m.onnx", content)
    message = lab.check().message
    assert said in message
    assert "download" not in message.lower()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (with_header_byte(8, 1), "is protected by a password"),
        (with_header_byte(10, 9), "such as Deflate64"),
        (archive({"archive/data.pkl": b"\x80\x02"}), "holds 'archive/data.pkl', which is not a numpy array"),
        (archive({"x.npy": npy(X)[:-4]}), "cannot be read"),
        (archive({"x.npy": npy(X).replace(b"(1, 16)", b"(1, 15)")}), "is longer than its shape says"),
        (archive({"x.npy": npy(X).replace(b"(1, 16), }" + b" " * 16, b"(1, 16" + b"0" * 16 + b"), }")}), "too large"),
        (archive({"x.npy": npy(np.zeros(3, "datetime64[s]"))}), "ONNX has no type"),
    ],
    ids=["password", "deflate64", "torch", "cut", "long", "huge", "dates"],
)
def test_an_unreadable_npz_is_an_input_error(lab, project, content, said):
    project.write("in.npz", content)
    result = lab.check(inputs="in.npz")
    assert word(result) == "error/input"
    assert all(part in result.message for part in ("in.npz", said, "numpy.savez")), result.message


@pytest.mark.parametrize(
    "content",
    [
        archive({"x.npy": npy(X), "__MACOSX/": b"", "__MACOSX/._x.npy": b"\0\5\26\7", ".DS_Store": b"\0"}),
        archive({"x.npy": npy(np.asfortranarray(X.astype(">f4")))}),
        archive({"x.npy": npy(X)}, zipfile.ZIP_DEFLATED),
    ],
    ids=["mac", "big-endian", "compressed"],
)
def test_ordinary_variants_of_an_npz_are_read(lab, project, content):
    project.write("in.npz", content)
    assert np.array_equal(to_array(read_values(prepared(inputs="in.npz").inputs)[0]["x"]), X)


@pytest.mark.parametrize(
    "shape", [[10**5, 10**5], [10**23, 1], [0, 10**23], [1] * 70], ids=["many", "long", "empty", "deep"]
)
def test_a_huge_shape_is_an_input_error(lab, project, shape):
    project.write("m.onnx", models.unary("Relu", None))
    result = lab.check(shapes={"x": shape}, **BRIEF)
    assert (word(result), "Choose smaller 'shapes'" in result.message) == ("error/input", True), result.message


def test_seeding_in_blocks_gives_the_values_of_one_draw(lab, project):
    count = BLOCK_ELEMENTS + 1
    for element, draw in (1, lambda r: r.uniform(-1, 1, count).astype("f")), (3, lambda r: r.randint(-127, 128, count)):
        project.write("m.onnx", models.unary("Identity", (count,), element))
        seeded = to_array(read_values(prepared().inputs)[0]["x"])
        assert np.array_equal(seeded, draw(np.random.RandomState(zlib.crc32(b"x"))))


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("m.onnx", models.unary("Relu", ("batch", 3)).SerializeToString(), {}),
        ("m.tflite", tflite_models.unary("RELU"), {"model": "m.tflite"}),
        ("in.npz", archive({"x.npy": npy(X)}, zipfile.ZIP_DEFLATED), {"inputs": "in.npz"}),
    ],
    ids=["onnx", "tflite", "npz"],
)
def test_no_flipped_bit_raises_anything_but_our_own_errors(lab, project, name, content, keys):
    places, read = random.Random(0).sample(range(len(content) * 8), 60), []
    for place in places:
        flipped = bytearray(content)
        flipped[place // 8] ^= 1 << place % 8
        project.write(f"{place}{name}", bytes(flipped))
        with contextlib.suppress(InputError, Unavailable):
            read.append(prepared(**dict.fromkeys(keys or ["model"], f"{place}{name}")))
    assert 0 < len(read) < len(places)
