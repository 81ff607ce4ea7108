"""Reads what llama.cpp's programs print. They can fail and still exit with 0, so nothing is taken on trust."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass

from phonerack.measure.launcher import EarlyVerdict
from phonerack.verdict.accuracy import Estimate
from phonerack.verdict.evidence import Finding

_Z_95 = 1.96
_NUMBER = r"(-?[\d.]+|-?nan|-?inf)"
_ERROR = re.compile(r"(?:error loading model|error|\bE [\w ]+|: failed)\b.*")


def samples_ns(output: str, prompt_tokens: int, new_tokens: int, depth: int) -> list[int]:
    """Returns the times of the one test of llama-bench that has these lengths, or none if it has no sound record."""
    found = []
    for line in re.findall(r'\{"[^\n]*"samples_ns"[^\n]*\}', output):
        try:
            record = json.loads(line)
            if (record["n_prompt"], record["n_gen"], record["n_depth"]) == (prompt_tokens, new_tokens, depth):
                found.append([int(sample) for sample in record["samples_ns"]])
        except (ValueError, KeyError, TypeError, OverflowError):
            return []
    return found[0] if len(found) == 1 and min(found[0], default=0) > 0 else []


def layer_devices(output: str) -> list[str]:
    """Returns the device of each layer. The log says "offloaded" even of layers that stay on the CPU."""
    return list(dict(re.findall(r"layer +(\d+) assigned to device (\w+)", output)).values())


def first_error(output: str) -> str | None:
    found = _ERROR.search(output)
    return found[0][:300] if found else None


def unloadable(said: str, device: str, model: str) -> EarlyVerdict:
    fix = " Use a newer build." if "architecture" in said else ""
    message = f"{device}: this build of llama.cpp cannot load {model}: {said}.{fix}"
    return EarlyVerdict(Finding("fail", "model", message), stage="load")


def has_ending(output: str) -> bool:
    """Returns whether llama-perplexity's log has one of the lines that it can end with."""
    return bool(re.search(r"Same top p:.*%|Final estimate.*\+/-|Unexpected negative|tokenizes to only \d+ ", output))


@dataclass(frozen=True)
class Closeness:
    """How close one model's predictions are to another's."""

    divergence: Estimate
    agreement_percent: Estimate

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.divergence.value + self.agreement_percent.value)


def closeness(output: str) -> Closeness | None:
    """Reads the statistics of llama-perplexity, which gives each with its standard error."""
    estimates = []
    for label, top in (r"Mean +KLD", math.inf), ("Same top p", 100):
        if not (found := re.search(rf"{label}: +{_NUMBER} +\S+ +{_NUMBER}", output)):
            return None
        value, error = map(float, found.groups())
        value = max(value, 0)  # rounding can give a little under 0
        margin = _Z_95 * error if math.isfinite(error) else 0
        estimates.append(Estimate(value, max(value - margin, 0), min(value + margin, top)))
    return Closeness(*estimates)
