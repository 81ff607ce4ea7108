"""Reads the arrays in an .npz file. Nothing is ever unpickled."""

from __future__ import annotations

import zipfile
from pathlib import Path, PurePosixPath

import numpy as np

from phonerack.errors import InputError
from phonerack.subjects.model.files.arrays import to_tensor
from phonerack.subjects.model.protocol.values import ValueSet

_SAVE = "Save it with numpy.savez(path, name=array), or name a folder of .pb files."
_ENCRYPTED_FLAG = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def read_npz(path: Path, where: str) -> ValueSet:
    """Raises InputError, whose message begins with `where`."""
    try:
        if not zipfile.is_zipfile(path):
            raise InputError(f"{where} is not an .npz file, or is cut short. {_SAVE}")
        with zipfile.ZipFile(path) as archive:
            return _arrays(archive, where)
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{where} is damaged, or has an array too large for this machine's memory. {_SAVE}") from None
    except Exception as error:  # zipfile, its decompressors and numpy's parser raise a dozen kinds for a damaged file
        if "Object arrays" in str(error):
            raise InputError(
                f"{where} holds pickled objects, which are never loaded. Save text with dtype=str."
            ) from None
        raise InputError(f"{where} cannot be read: {str(error)[:200] or 'it is cut short'}. {_SAVE}") from None


def _arrays(archive: zipfile.ZipFile, where: str) -> ValueSet:
    values: ValueSet = {}
    for member in archive.infolist():
        if _is_debris(member):
            continue
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise InputError(f"{where} is protected by a password. {_SAVE}")
        if member.compress_type not in _METHODS:
            raise InputError(f"{where} is compressed by a method that Python lacks, such as Deflate64. {_SAVE}")
        with archive.open(member) as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
                raise InputError(f"{where} holds {member.filename!r}, which is not a numpy array. {_SAVE}")
            file.seek(0)
            array = np.lib.format.read_array(file, allow_pickle=False)
            if file.read(1):  # reading to the end is also what makes zipfile test the checksum
                raise ValueError(f"{member.filename!r} is longer than its shape says")
        values[member.filename.removesuffix(".npy")] = to_tensor(array)
    return values


def _is_debris(member: zipfile.ZipInfo) -> bool:
    """Whether it is a folder, or one of the files that macOS and Windows add to an archive."""
    path = PurePosixPath(member.filename)
    is_hidden = path.name.startswith("._") or path.name in (".DS_Store", "Thumbs.db", "desktop.ini")
    return member.filename.endswith("/") or is_hidden or "__MACOSX" in path.parts
