"""Finds the files of a build of llama.cpp: in a folder, in an archive, or on PATH.

A published build is one flat folder, or has `bin` and `lib`. Of either, only our two programs and the libraries count.
"""

from __future__ import annotations

import functools
import json
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from phonerack.errors import InputError
from phonerack.subjects.command.builds import Tree
from phonerack.support.cache import cache_dir, file_sha256, made_once
from phonerack.support.files import check_file
from phonerack.support.paths import shown

BENCH, PERPLEXITY = "llama-bench", "llama-perplexity"
ROOT = "llama"
"""The name of a build's folder in a launch's."""
WHERE_TO_GET = (
    "llama.cpp's releases on GitHub have llama-bNNNN-bin-android-arm64.tar.gz for phones. On this machine, install it"
    " from conda-forge or Homebrew."
)
_LIBRARY = re.compile(r"(.+\.(?:so|dylib))((?:\.\d+)*)")
_LLAMAS_OWN = ("libggml", "libllama", "libmtmd")


def build_at(path: Path, where: str) -> Tree:
    """Raises InputError unless the folder or the archive has llama.cpp's programs."""
    if path.is_dir():
        places = [path, *filter(Path.is_dir, path.glob("*")), *path.glob("*/bin"), *path.glob("*/lib")]
        files = {file.relative_to(path).as_posix(): file for place in places for file in place.iterdir()}
        files = {name: file for name, file in files.items() if file.is_file()}
    else:
        if not path.exists():
            raise InputError(f"{where}: there is no build of llama.cpp at {shown(path)}. {WHERE_TO_GET}")
        check_file(path, f"{where}: the archive", "Download it again.")
        files = _unpacked(path, where)
    chosen = _chosen(files)
    if missing := [name for name in (BENCH, PERPLEXITY) if not any(one.endswith(f"/{name}") for one in chosen)]:
        raise InputError(f"{where}: {shown(path)} has no {missing[0]}. {WHERE_TO_GET}")
    return _without_aliases({name: files[source] for name, source in chosen.items()})


def build_on_path() -> Tree:
    """Returns llama.cpp's own files. The other libraries beside them are this machine's."""
    programs = {name: shutil.which(name) for name in (BENCH, PERPLEXITY)}
    if not all(programs.values()):
        return {}
    own = (path for folder in libraries_on_path() for path in sorted(folder.glob("lib*")))
    libraries = {path.name: path for path in own if path.name.startswith(_LLAMAS_OWN) and _LIBRARY.fullmatch(path.name)}
    is_flat = any(path.parent == libraries_on_path()[0] for path in libraries.values())
    tree = {f"{ROOT}/{'' if is_flat else 'bin/'}{name}": Path(str(path)) for name, path in programs.items()}
    return _without_aliases(
        tree | {f"{ROOT}/{'' if is_flat else 'lib/'}{name}": path for name, path in libraries.items()}
    )


def libraries_on_path() -> list[Path]:
    """Returns the folders in which the build on PATH has its libraries."""
    found = shutil.which(BENCH)
    return [(folder := Path(found).resolve().parent), folder.with_name("lib")] if found else []


def program_in(tree: Tree, name: str) -> str:
    return next(path for path in tree if path.endswith(f"/{name}"))


def _chosen(names: Iterable[str]) -> dict[str, str]:
    """Returns, for each file's name in our tree, its name in the build. A published one has a folder around it all."""
    names = sorted(names, key=len)
    folder = posixpath.dirname(next((name for name in names if posixpath.basename(name) == BENCH), ""))
    places = {folder: ROOT}
    if posixpath.basename(folder) == "bin":
        places = {folder: f"{ROOT}/bin", posixpath.join(posixpath.dirname(folder), "lib"): f"{ROOT}/lib"}
    parts = ((*posixpath.split(name), name) for name in names)
    return {
        f"{places[parent]}/{base}": name
        for parent, base, name in parts
        if parent in places and (base in (BENCH, PERPLEXITY) or _LIBRARY.fullmatch(base))
    }


def _without_aliases(tree: Tree) -> Tree:
    """Of libx.so, libx.so.1 and libx.so.1.2, a program asks for the second, and the others would be pushed in vain."""
    versions = {name: found for name in tree if (found := _LIBRARY.fullmatch(name))}
    wanted = {found[1]: name for name, found in versions.items() if found[2].count(".") == 1}

    def is_alias(name: str) -> bool:
        kept = wanted.get(versions[name][1], name) if name in versions else name
        return kept != name and file_sha256(tree[name].resolve()) == file_sha256(tree[kept].resolve())

    return {name: path.resolve() for name, path in tree.items() if not is_alias(name)}


def _unpacked(archive: Path, where: str) -> dict[str, Path]:
    """Returns the files that count, by their names in the archive. No name of the archive's becomes a path here."""
    folder = cache_dir("llama") / file_sha256(archive)

    def write_names(target: Path) -> None:
        with _opened(archive, where) as (names, _):
            wanted = set(_chosen(names).values())
            target.write_text(json.dumps([name for name in names if name in wanted]), encoding="utf-8")

    def extract(name: str, target: Path) -> None:
        with opened[0](name) as member, target.open("wb") as file:
            shutil.copyfileobj(member, file)

    names = json.loads(made_once(folder / "names.json", write_names).read_bytes())
    with _opened(archive, where, is_listed=False) as (_, *opened):
        return {name: made_once(folder / str(at), functools.partial(extract, name)) for at, name in enumerate(names)}


@contextmanager
def _opened(path: Path, where: str, is_listed: bool = True) -> Iterator[tuple[list[str], Callable[[str], IO[bytes]]]]:
    """Yields an archive's names, and a function that opens one. Listing a tar file means reading all of it."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                yield zipped.namelist(), zipped.open
        else:
            with tarfile.open(path) as tar:
                names = [one.name for one in tar if not one.isdir()] if is_listed else []
                yield names, tar.extractfile  # type: ignore[misc]  # it gives None only for what is no file
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError) as error:
        raise InputError(
            f"{where}: {shown(path)} is cut short, or is no archive ({error}). Download it again."
        ) from None
