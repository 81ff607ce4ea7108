"""The onnx package refuses external data that is a link, though ONNX Runtime loads it."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from phonerack.model.source import Model
from phonerack.support.files import temporary_folder


@contextlib.contextmanager
def without_links(model: Model) -> Iterator[Path]:
    """Yields the model's path, or if its data is a link of either kind, that of a temporary copy."""
    if not any(path.is_symlink() or path.stat().st_nlink > 1 for path in model.side_files.values()):
        yield model.path
        return
    with temporary_folder() as folder:
        for name, source in {model.path.name: model.path, **model.side_files}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, Path(folder, name))
        yield Path(folder, model.path.name)
