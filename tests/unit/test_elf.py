"""Reading a real shared library, whole and damaged."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from numpy.random import _sfc64

from phonerack.support import elf

LIBRARY, ENTRY_POINT = Path(_sfc64.__file__).read_bytes(), "PyInit__sfc64"


def test_a_library_exports_what_it_defines_and_not_what_it_uses():
    assert elf.exports(LIBRARY, ENTRY_POINT)
    assert b"PyErr_Occurred" in LIBRARY
    assert not elf.exports(LIBRARY, "PyErr_Occurred")
    assert not elf.exports(LIBRARY, "PyInit")


def test_the_start_of_a_library_gives_its_alignment():
    assert elf.alignment_bytes(LIBRARY[:4096]) in (4096, 16384, 65536)
    assert elf.alignment_bytes(LIBRARY[:100]) is None
    assert elf.alignment_bytes(b"not a library") is None


@given(st.integers(0, 4096))
def test_a_library_that_is_cut_short_exports_nothing(size):
    assert not elf.exports(LIBRARY[:size], ENTRY_POINT)


@given(st.integers(0, 1000), st.binary(min_size=1, max_size=16))
def test_a_damaged_library_raises_no_error_and_gains_no_symbol(offset, damage):
    damaged = LIBRARY[:offset] + damage + LIBRARY[offset + len(damage) :]
    assert not elf.exports(damaged, "RegisterCustomOps")
    assert isinstance(elf.alignment_bytes(damaged[:4096]), int | None)
