"""Models that are named as hf://org/repo/path, from the Hugging Face hub."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from phonerack.errors import InputError, NotFetched, refuse_if_full
from phonerack.subjects.model.files.source import refuse_escape
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once
from phonerack.support.files import check_file, link_or_copy
from phonerack.support.progress import Progress

_TRIES = 2  # the client has retries of its own
_ASK_TIMEOUT_S = 10


def from_hub(name: str, where: str, side_files: Callable[[Path], Iterable[str]], progress: Progress) -> Path:
    """Downloads a model and its external data, and returns the path of the model."""
    parts = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?/(.+)", name)
    if not parts or ".." in parts[3].split("/"):
        raise InputError(f"{where}: write a hub model as hf://org/repo/path or hf://org/repo@revision/path.")

    def download(file: str) -> Path:
        if isinstance(found := _download(parts[1], parts[2], file, progress), str):
            raise NotFetched(
                f"{where}: cannot download {file} of {parts[1]}: {found}. Check the name and the network;"
                " a private model needs HF_TOKEN."
            )
        return found

    path = download(parts[3])
    check_file(path, f"{where}: the model", "Name another file.")
    files = {path.name: path}
    for location in side_files(path):
        refuse_escape(name, location, where)
        files[location] = download((PurePosixPath(parts[3]).parent / location).as_posix())
    if len(files) == 1:
        return path
    # The client's files may be links that leave the model's folder, which the runtime refuses to follow.
    folder = cache_dir("hub") / digest({location: file_sha256(file) for location, file in files.items()})
    for location, file in files.items():
        made_once(folder / location, functools.partial(link_or_copy, file))
    return folder / path.name


_downloads: dict[tuple[str, str | None, str], Path | str] = {}


def _download(repo: str, revision: str | None, file: str, progress: Progress) -> Path | str:
    """Returns the file, or the reason why it cannot be had. A process asks once, so its tests share one model."""
    if (repo, revision, file) not in _downloads:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        found: Path | str = ""
        is_damaged = False
        for _ in range(_TRIES):
            try:
                if is_damaged or not try_to_load_from_cache(repo, file, revision=revision):
                    progress(f"downloading {file} of {repo}")
                found = Path(hf_hub_download(repo, file, revision=revision, force_download=is_damaged))
            except Exception as error:  # the client raises its own errors, its HTTP library's and Python's
                refuse_if_full(error, constants.HF_HUB_CACHE)
                found = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
                continue
            if not (is_damaged := _published_sha256(repo, revision, file) not in (None, file_sha256(found))):
                break
            found = "its content does not have the hub's checksum"
        _downloads[repo, revision, file] = found
    return _downloads[repo, revision, file]


def _published_sha256(repo: str, revision: str | None, file: str) -> str | None:
    """Asks the hub, whose ETag for a large file is its SHA-256. Returns None for a small file, and when offline."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        etag = get_hf_file_metadata(hf_hub_url(repo, file, revision=revision), timeout=_ASK_TIMEOUT_S).etag or ""
    except Exception:
        return None
    return etag if re.fullmatch(r"[0-9a-f]{64}", etag) else None
