"""What each entry of an archive, or a plain file, adds to an app."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, NamedTuple

from phonerack.errors import InputError
from phonerack.subjects.package.keys import ABIS
from phonerack.support.cache import cache_dir, code_sha256, digest, file_sha256, made_once
from phonerack.support.files import check_file, opened_zip
from phonerack.support.paths import shown

_LIBRARY_FOLDERS = {".apk": "lib", ".aab": "[^/]+/lib", ".aar": "jni"}
_FOR_THE_STORE = "BUNDLE-METADATA/"  # symbols and maps, which no phone gets
_BLOCK_BYTES = 1 << 20
_FIX = "Build or download it again."


class Entry(NamedTuple):
    name: str
    installed_bytes: int
    download_bytes: int


def entries_of(path: Path, name: str, abi: str) -> list[Entry]:
    """`name` is the file's own, which a history's copy may lack. Deflating is slow, so this is cached."""

    def write(target: Path) -> None:
        target.write_text(json.dumps(_read(path, name, abi)), encoding="utf-8")

    check_file(path, "the file", _FIX)
    kept = made_once(cache_dir("facts") / f"{digest(code_sha256(), file_sha256(path), name, abi)}.json", write)
    return [Entry(*row) for row in json.loads(kept.read_bytes())]


def _read(path: Path, name: str, abi: str) -> list[Entry]:
    suffix = Path(name).suffix.lower()
    if suffix not in _LIBRARY_FOLDERS:
        with path.open("rb") as file:
            return [Entry(name, path.stat().st_size, _deflated_bytes(file))]
    library = re.compile(f"{_LIBRARY_FOLDERS[suffix]}/({'|'.join(ABIS)})/")
    with opened_zip(path, suffix[1:].upper(), _FIX) as archive:
        files = [one for one in archive.infolist() if not (one.is_dir() or one.filename.startswith(_FOR_THE_STORE))]
        abis = {one: found[1] for one in files if (found := library.match(one.filename))}
        if abis and abi not in abis.values():
            raise InputError(
                f"{shown(path)} has no native libraries for {abi}, only for {', '.join(sorted(set(abis.values())))}."
                " Build it for that ABI, or name one of those under 'abi'."
            )
        return [_entry(archive, one) for one in files if abis.get(one, abi) == abi]


def _entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Entry:
    """An APK stores its libraries and models as they are, so that they can be mapped. A store still compresses them."""
    if member.compress_type != zipfile.ZIP_STORED:
        return Entry(member.filename, member.file_size, member.compress_size)
    with archive.open(member) as file:
        return Entry(member.filename, member.file_size, _deflated_bytes(file))


def _deflated_bytes(file: IO[bytes]) -> int:
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return sum(len(deflater.compress(block)) for block in iter(lambda: file.read(_BLOCK_BYTES), b"")) + len(
        deflater.flush()
    )
