"""The user's own scoring function, with the modules that lie beside it."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np

from phonerack.errors import InputError, suggest
from phonerack.subjects.model.dataset.scoring import BadSample, Outputs, Scorer
from phonerack.subjects.model.inputs.dataset import Sample
from phonerack.support.cache import digest, file_sha256
from phonerack.support.files import check_file

_IMPORTING = threading.RLock()  # sys.modules belongs to the whole process


class OwnScorer(Scorer):
    needs_inputs = True

    def __init__(self, name: str, locate: Callable[[str], Path], where: str) -> None:
        super().__init__()
        file, _, function = name.rpartition(":")
        path = locate(file)
        check_file(path, f"{where}: the scorer's file", "Write the function in it.")
        self.name, self.identity, self._path = name, digest(file_sha256(path), function), path
        try:
            module, self._imports = _loaded(path, file_sha256(path))
        except (Exception, SystemExit) as error:
            raise InputError(f"{where}: {path.name} cannot be imported: {_raised(error, path)}. Correct it.") from None
        functions = {key: value for key, value in vars(module).items() if callable(value)}
        if function not in functions:
            fix = suggest(function, functions) if functions else "Define it there."
            raise InputError(f"{where}: {path.name} has no function '{function}'. {fix}")
        self._function = functions[function]

    def score(self, outputs: Outputs, sample: Sample) -> float:
        try:
            with self._imports.active():
                returned = self._function(outputs, {name: array.copy() for name, array in sample.arrays.items()})
        except (Exception, SystemExit) as error:
            raise BadSample(f"made the scorer {self.name} raise {_raised(error, self._path)}. Correct it.") from None
        self.read |= outputs.read
        try:
            score = float(np.asarray(returned, np.float64).item())
        except (TypeError, ValueError):
            score = math.nan
        if not 0 <= score <= 1:
            raise BadSample(
                f"made the scorer {self.name} return {returned!r:.60}. It must return a number from 0 to 1."
            )
        return score

    def imports_sha256(self) -> str:
        files = {name: getattr(module, "__file__", None) for name, module in self._imports.modules.items()}
        return digest({name: file_sha256(Path(file)) for name, file in files.items() if file})


class _Imports:
    """One scorer's own modules. They are in sys.modules only while it runs, because another may use their names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        names = {path.stem for path in folder.glob("*.py")} | {path.parent.name for path in folder.glob("*/*.py")}
        self._names = {name for name in names if not _is_installed(name)}
        self.modules: dict[str, ModuleType] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with _IMPORTING:
            hidden = self._taken_out()
            sys.modules.update(self.modules)
            sys.path.insert(0, str(self._folder))
            try:
                yield
            finally:
                sys.path.remove(str(self._folder))
                self.modules = self._taken_out()
                sys.modules.update(hidden)

    def _taken_out(self) -> dict[str, ModuleType]:
        tops = tuple(f"{name}." for name in self._names & sys.modules.keys())
        return {
            name: sys.modules.pop(name) for name in (list(sys.modules) if tops else ()) if f"{name}.".startswith(tops)
        }


def _is_installed(name: str) -> bool:
    """Whether the name belongs to Python or to a loaded package, which no file of the user's may displace."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name in sys.stdlib_module_names or name == __name__.partition(".")[0] or "-packages" in file


@functools.cache
def _loaded(path: Path, sha256: str) -> tuple[ModuleType, _Imports]:
    spec = importlib.util.spec_from_file_location(f"phonerack_scorer_{digest(str(path), sha256)[:16]}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    imports = _Imports(path.parent)
    with imports.active():
        # Not the loader's own way, whose cached bytecode can outlive an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module, imports


def _raised(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    place = f" at {path.name}:{lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place}: {error}"
