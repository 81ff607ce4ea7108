"""The default tolerance for numbers. docs/models.md gives the reasons for its rules."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from phonerack.subjects.model.files.arrays import BLOCK_ELEMENTS, Array
from phonerack.subjects.model.files.facts import Precision
from phonerack.subjects.model.tolerance.labels import is_border
from phonerack.subjects.model.tolerance.pairs import (
    Moments,
    Side,
    channel_axes,
    channel_moments,
    errors,
    finite_peak,
    finite_sizes,
    offenders,
    real_pair,
    whole_moments,
)


@dataclass(frozen=True)
class _Default:
    overall: float
    """The error's RMS, over the expected values' RMS."""
    element: float
    """One element's error, over its expected size plus that RMS."""
    channel: float
    """The least error of one channel, over that RMS, that is taken for a loss and not for rounding."""
    grain: float
    """The finest variation that this arithmetic keeps, over the RMS."""
    near_zero: float
    """The size of rounding noise where 0 is the right answer."""
    faint_score: float
    """A probability that this arithmetic may round to 0."""


_DEFAULTS: dict[Precision, _Default] = {
    "full": _Default(overall=0.005, element=0.01, channel=1e-4, grain=1e-5, near_zero=1e-7, faint_score=1e-6),
    "half": _Default(overall=0.03, element=0.1, channel=0.01, grain=5e-4, near_zero=1e-4, faint_score=1e-3),
    "quantised": _Default(overall=0.3, element=2.5, channel=0.1, grain=4e-3, near_zero=1e-4, faint_score=0.02),
}
_MAX_GAIN_ERROR = 0.1  # rounding scatters values, but does not scale them
_PATTERN_ELEMENTS = 8  # fewer values can be equal, or change places, by chance
_MAX_RESIDUE = 1e-6  # a few of float32's last bits, in numbers of about 1


def number_problem(actual: Array, expected: Array, precision: Precision) -> str | None:
    """Both sides have any NaN or infinity in the same places. Integers are taken for quantised numbers."""
    reason = _Comparison(*real_pair(actual, expected), precision).reason()
    if not reason and expected.dtype.kind == "c":
        reason = _lost_complex_pattern(actual, expected, precision)
    return reason


def _lost_complex_pattern(actual: Array, expected: Array, precision: Precision) -> str | None:
    """The real and the imaginary part each have an offset of their own. One that is only noise has no pattern."""
    least = _DEFAULTS[precision].overall * finite_peak(expected)
    parts = (actual.real, expected.real), (actual.imag, expected.imag)
    reasons = (_Comparison(a, b, precision).lost_pattern() for a, b in parts if finite_peak(b) > least)
    return next(filter(None, reasons), None)


class _Comparison:
    """Two arrays of numbers, in units of the largest expected value, so that no rule depends on an output's scale."""

    def __init__(self, actual: Array, expected: Array, precision: Precision) -> None:
        self._actual, self._expected = actual, expected
        self._precision, self._default = precision, _DEFAULTS[precision]
        self._unit = finite_peak(expected) or 1.0
        self._whole = whole = whole_moments(actual, expected, self._unit)
        self._is_integer = actual.dtype.kind in "iu"
        self._step = _step_of(actual) / self._unit
        # A quantised tensor's zero point is no part of its signal.
        self._centre = whole.expected.mean.item() if self._is_integer and expected.size > 1 else 0.0
        self._scale = math.sqrt(max(whole.expected.square.item() - self._centre**2, 0))

    def reason(self) -> str | None:
        if not self._whole.error.peak.item() or self._is_noise_around_zero() or self._is_same_faint_score():
            return None
        if self._is_within_a_step():
            return self.lost_pattern()
        return self._too_far() or self.lost_pattern() or self._lost_channel()

    def _with_worst(self, reason: str) -> str:
        wrong = offenders(self._actual, self._expected, errors)
        return f"{reason}; {wrong.worst}" if wrong else reason

    def _is_within_a_step(self) -> bool:
        if not self._is_integer and not self._whole.actual.peak.item():
            return False  # floats that all underflowed are of no use, however small the right ones are
        return bool(self._whole.error.peak.item() <= self._step * 1.001)

    def _is_noise_around_zero(self) -> bool:
        peak = self._whole.actual.peak.item() * self._unit
        if not self._whole.expected.peak.item():
            return bool(peak <= self._default.near_zero)
        is_tiny = self._unit <= _MAX_RESIDUE and peak <= max(self._default.near_zero, _MAX_RESIDUE)
        return is_tiny and _is_residue(self._expected)

    def _is_same_faint_score(self) -> bool:
        """A lone score near 0 is the exponential of a logit, and it is the logit that was rounded."""
        if self._actual.size > 1 or self._precision == "full":
            return False
        got, wanted = float(self._actual.item()), float(self._expected.item())
        if not (0 < got <= self._default.near_zero and 0 < wanted <= self._default.near_zero):
            return False
        return abs(math.log(got) / math.log(wanted) - 1) <= min(self._default.overall, _MAX_GAIN_ERROR)

    def _too_far(self) -> str | None:
        whole, centre, scale = self._whole, self._centre, self._scale
        overall = whole.error.rms.item() / scale if scale else math.inf
        gain = (whole.product.item() - centre * whole.actual.mean.item()) / scale**2 if scale else 1.0
        if overall <= self._default.overall and abs(gain - 1) <= _MAX_GAIN_ERROR and not self._has_outlier():
            return None
        return self._with_worst(f"is off by {overall:.2%} of its RMS, past the {self._precision}-precision tolerance")

    def _has_outlier(self) -> bool:
        def excess(got: Array, wanted: Array) -> Array:
            size = finite_sizes(wanted - self._centre * self._unit if self._centre else wanted) / self._unit
            return errors(got, wanted) / self._unit - self._default.element * (size + self._scale) - self._step

        if self._whole.error.peak.item() <= self._default.element * self._scale:
            return False
        return offenders(self._actual, self._expected, excess) is not None

    def lost_pattern(self) -> str | None:
        """An offset that all values share makes their RMS large, and so hides what happened to their variation."""
        whole, default = self._whole, self._default
        if not whole.has_lost_pattern.item():
            return None
        is_constant = whole.actual.is_constant.item()
        is_inverted = not is_constant and whole.correlation.item() < -0.9
        if (is_constant or is_inverted) and whole.count >= _PATTERN_ELEMENTS // 2:
            # A few values can all fall on one side of a step by chance, but many do not.
            flicker = self._step / 4 if whole.count >= _PATTERN_ELEMENTS**2 else self._step / 2
            finest = max(min(default.grain, _DEFAULTS["half"].grain) * self._scale, flicker * 1.001)
        elif whole.count < _PATTERN_ELEMENTS:
            finest = max(default.overall / 3 * self._scale, self._step)
        else:
            finest = max(default.grain * self._scale, self._step)
        if whole.expected.variance.item() <= finest**2:
            return None
        if is_constant:
            return self._with_worst("is constant, though the expected values vary")
        return self._with_worst("is inverted" if is_inverted else "does not rise and fall with the expected values")

    def _lost_channel(self) -> str | None:
        """One channel among many, or one of a smaller scale, adds little to the error of the whole."""
        for axis in channel_axes(self._actual):
            for first, channels in channel_moments(self._actual, self._expected, axis, self._unit):
                is_lost = self._is_blank(channels)
                if channels.count >= _PATTERN_ELEMENTS:
                    is_lost |= self._is_scrambled(channels)
                for index in np.flatnonzero(is_lost & self._matters(channels)).tolist():
                    if not is_border(self._actual, self._expected, axis, first + index):
                        got, wanted = (self._span(side, index) for side in (channels.actual, channels.expected))
                        return f"has lost channel {first + index} of axis {axis}: {got} where {wanted} was expected"
        return None

    def _span(self, side: Side, channel: int) -> str:
        low, high = side.low[channel] * self._unit, side.high[channel] * self._unit
        return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"

    def _matters(self, channels: Moments) -> Array:
        """Leaves out the channels that rounding may empty: unlikely classes, and noise beside far larger values."""
        whole = self._whole.expected
        are_scores = whole.low.item() >= 0 and 0.05 <= self._unit <= 1.001
        least = self._default.faint_score if are_scores else 1e-5 * min(self._unit, 100)
        is_visible = channels.expected.peak * self._unit > least
        return np.asarray(is_visible & (channels.error.peak > 2.001 * self._step))

    def _stands_out(self, channels: Moments, times_the_noise: float, share_of_rms: float) -> Array:
        """Whether a channel's error is large, both beside that of the other channels and beside the output."""
        whole = self._whole
        others = (whole.error.square * whole.count - channels.error.square * channels.count).clip(0)
        noise = np.sqrt(others / (whole.count - channels.count))
        return np.asarray(channels.error.rms > np.maximum(times_the_noise * noise, share_of_rms * self._scale))

    def _is_blank(self, channels: Moments) -> Array:
        got, wanted, share = channels.actual, channels.expected, self._default.channel
        is_zero = got.is_constant & (got.low == 0)
        if self._is_integer:
            is_zero |= got.high == np.iinfo(self._actual.dtype).min / self._unit
        if channels.count < _PATTERN_ELEMENTS:
            # Where a ReLU leaves most elements exact, the noise of the others is that much above the mean.
            erring = max(self._whole.error.nonzero.item(), 0.05)
            is_lost = is_zero & self._stands_out(channels, 6 / math.sqrt(erring), share)
            if is_lost.any() and self._precision == "quantised" and not self._is_integer:
                is_lost &= wanted.peak > 2.001 * self._first_level
            return np.asarray(is_lost)
        varies = wanted.variance > 0.01 * (wanted.square - 2 * self._centre * wanted.mean + self._centre**2)
        is_flat = got.is_constant & varies
        # A channel that a ReLU has nearly shut is mostly zeros. One that has none is alive, whatever its scale.
        is_alive = (wanted.nonzero > 0.9) & (wanted.variance > 0.01 * wanted.square)
        is_large = self._stands_out(channels, 2, share)
        return np.asarray((got.is_constant & is_alive) | ((is_zero | is_flat) & is_large))

    @functools.cached_property
    def _first_level(self) -> float:
        """The smallest size above 0, in an output that has zeros too. If it was dequantised, that is its step."""
        sizes = finite_sizes(self._expected.reshape(-1)[:BLOCK_ELEMENTS]) / self._unit
        return 0.0 if sizes.all() else float(sizes.min(initial=1, where=sizes > 0))

    def _is_scrambled(self, channels: Moments) -> Array:
        wanted = channels.expected
        # A channel whose variation lies in one or two elements says no more than those elements do.
        reach = np.maximum(wanted.high - wanted.mean, wanted.mean - wanted.low)
        is_broad = wanted.variance * channels.count > 3 * reach**2
        is_mirrored = (channels.correlation < -0.99) & (abs(channels.actual.variance / wanted.variance - 1) < 0.2)
        is_large = self._stands_out(channels, 4, 3 * self._default.channel)
        return np.asarray(is_broad & channels.has_lost_pattern & (is_mirrored | is_large))


def _step_of(values: Array) -> float:
    """Returns the gap between two neighbouring values near 0, for the types in which that is large enough to see."""
    if values.dtype.kind in "iu":
        return 1.0
    return 2.0**-24 if values.dtype == np.float16 else 0.0


def _is_residue(values: Array) -> bool:
    """Whether these are what is left when equal numbers cancel. Such values have both signs, and only a few bits."""
    if values.dtype not in (np.float32, np.float64):
        return False
    sample = values.reshape(-1)[:BLOCK_ELEMENTS]
    fractions = np.frexp(sample[sample != 0])[0]
    has_both_signs = (fractions > 0).any() and (fractions < 0).any()
    return bool(has_both_signs and (fractions * 2**6 % 1 == 0).mean() >= 0.75)
