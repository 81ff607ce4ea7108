"""How numbers are written in messages and reports."""

from __future__ import annotations

from collections.abc import Sequence


def number_text(value: float) -> str:
    """Gives three significant digits, and never an exponent for a large number."""
    return f"{value:.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def change_text(change_percent: float, interval_percent: Sequence[float] | None, unit: str | None = None) -> str:
    if change_percent > 1e9:
        return "up from none"
    interval = " ({:+.1f} to {:+.1f})".format(*interval_percent) if interval_percent else ""
    if unit:
        return f"{change_percent:+.2f} {unit}{interval}"
    return f"{change_percent:+.1f} %{interval}"


def plus_minus(uncertainty: float | None) -> str:
    return "" if uncertainty is None else f" +/- {number_text(float(f'{uncertainty:.2g}'))}"


def beside(value: float, limit: float) -> str:
    """Writes `value` with as many digits as it takes to show which side of `limit` it is on."""
    texts = (number_text(value), *(f"{value:.{digits}g}" for digits in range(4, 18)))
    return next(text for text in texts if (float(text) > limit, float(text) < limit) == (value > limit, value < limit))


def rounded_span(start: float, length: float, digits: int) -> tuple[float, float]:
    """Rounds the start and the end. Rounding the length instead could make a span overlap the one that follows it."""
    rounded_start = round(start, digits)
    return rounded_start, round(round(start + length, digits) - rounded_start, digits)
