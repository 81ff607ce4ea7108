"""Helpers for the classes that FlatBuffers generates."""

from __future__ import annotations

from typing import Any

from phonerack.subjects.model.files.graph import IF_DAMAGED, BrokenModel


def items(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(index) for index in range(getattr(table, field + "Length")())]


def text(data: bytes | None) -> str:
    return (data or b"").decode()


def unreadable_tables(error: Exception) -> BrokenModel:
    what = "is cut short or damaged, or has a form that phonerack cannot read"
    return BrokenModel(f"{what} ({type(error).__name__}: {error})", IF_DAMAGED)
