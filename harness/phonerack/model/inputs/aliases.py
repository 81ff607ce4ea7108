"""The names that a model's signature gives its tensors. A test may use those, or the tensors' own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from phonerack.errors import InputError

T = TypeVar("T")


def by_tensor_name(entries: Mapping[str, T], aliases: Mapping[str, str], where: str) -> dict[str, T]:
    """Replaces each key that is an alias. Raises InputError if a tensor is there under both its names."""
    for alias, name in aliases.items():
        if alias in entries and name in entries:
            raise InputError(f"{where}: '{alias}' and '{name}' are two names of one tensor. Keep one of them.")
    return {aliases.get(key, key): value for key, value in entries.items()}
