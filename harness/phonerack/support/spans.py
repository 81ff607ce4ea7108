"""Stretches of time on a timeline."""

from __future__ import annotations


def rounded_span(start: float, length: float, digits: int) -> tuple[float, float]:
    """Rounds the start and the end. Rounding the length instead could make a span overlap the one that follows it."""
    rounded_start = round(start, digits)
    return rounded_start, round(round(start + length, digits) - rounded_start, digits)
