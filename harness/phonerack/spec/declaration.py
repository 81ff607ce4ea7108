"""What is known of a key besides its type. Each key says so once, where it is defined:

    inputs: Annotated[Text | None, Key("A file of real inputs.", names=Names.FILE)] = None

The JSON Schema, `extends`, `--slo-changed`, the merge base, `accept`, `loosened` and `tune` all read that.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, get_args

from phonerack.spec.schema import Keys
from phonerack.spec.yaml_file import KeyPath

HUB_PREFIX = "hf://"


def is_coordinates(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+:[\w.-]+:[\w.-]+", text))


def is_version(text: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)+(-[\w.-]+)?", text)) and not text.endswith((".aar", ".apk"))


def is_path(text: str) -> bool:
    return not (is_version(text) or is_coordinates(text))


class Names(Enum):
    """The kind of file that a key's value names."""

    DATA = auto()
    """A file or a folder of inputs, outputs or samples."""
    MODEL = auto()
    """A file with its external data, or a model on the hub."""
    LIBRARY = auto()
    """A file, a version or Maven coordinates."""
    BUILT = auto()
    """A file or a folder that a build makes, and that git therefore seldom has. Its path may have `$ABI` in it."""
    PROGRAM = auto()
    """A path, or a bare name that is looked for on PATH."""
    TOOL = auto()
    """The path of a program that decides no verdict."""
    SCORER = auto()
    """FILE.py:FUNCTION, or the name of one of our scorers."""

    def path_in(self, text: str) -> str | None:
        """Returns the start of a value that is a path, or None if the value names no file on this machine."""
        match self:
            case Names.MODEL if text.startswith(HUB_PREFIX):
                return None
            case Names.LIBRARY if not is_path(text):
                return None
            case Names.PROGRAM if not re.search(r"[/\\]", text):
                return None
            case Names.SCORER:
                return text.rpartition(":")[0] or None
        return text


Tighter = Callable[[Any, Any], bool]
"""Given a key's old and new value, says whether the gate is known to be at least as strict as it was."""


def never(old: Any, new: Any) -> bool:
    return False


def always(old: Any, new: Any) -> bool:
    """For a key that is itself under test, such as the model, or that has no bearing on the verdict."""
    return True


def if_added(old: Any, new: Any) -> bool:
    return not old


def if_lower(old: float | None, new: float | None) -> bool:
    return old is None or (new is not None and new <= old)


def if_higher(old: float | None, new: float | None) -> bool:
    return old is None or (new is not None and new >= old)


def if_raised(old: float | None, new: float | None) -> bool:
    """For a count that is chosen as the test goes when it is not given, so that no number is known to be more."""
    return old is not None and (new is None or new >= old)


def if_wider(old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> bool:
    """For a choice that takes everything when it is not given."""
    return not new or bool(old and set(old) <= set(new))


def if_fewer(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    return set(new) <= set(old)


@dataclass(frozen=True)
class Key:
    help: str
    """One or two sentences, which editors show."""
    names: Names | None = None
    tighter: Tighter = never
    """A pull request's change of the key is named to its reviewers, unless this allows it."""
    entry: str | None = None
    """For a mapping by metric: what one entry is called. `tighter` then judges each entry by itself."""
    is_tunable: bool = False
    """Whether `phonerack tune --try` takes it."""


def declared(kind: type[Keys], name: str) -> Key:
    return next(note for note in kind.model_fields[name].metadata if isinstance(note, Key))


def inner_keys(kind: type[Keys], name: str) -> type[Keys] | None:
    """Returns the class of a key that holds further keys, as `generate` and `alongside` do."""
    pending = [kind.model_fields[name].annotation]
    while pending:
        annotation = pending.pop()
        if isinstance(annotation, type) and issubclass(annotation, Keys):
            return annotation
        pending += get_args(annotation)
    return None


def given_values(keys: Keys, place: KeyPath = ()) -> Iterator[tuple[KeyPath, Key, Any]]:
    """Yields each value that is not its key's default, however deep it lies. Each file of a list is a value."""
    kind = type(keys)
    for name, value in keys:
        key = declared(kind, name)
        is_split = isinstance(value, tuple) and (key.names or inner_keys(kind, name))
        items = {(name, index): one for index, one in enumerate(value)} if is_split else {(name,): value}
        for inner_place, one in items.items():
            if isinstance(one, Keys):
                yield from given_values(one, place + inner_place)
            elif one != kind.model_fields[name].get_default(call_default_factory=True):
                yield place + inner_place, key, one
