"""The keys and the metrics of a program's test."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapValidator

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import Key, Names, always, if_added
from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, METRICS, Metric, Sampling, metrics_needing
from phonerack.spec.policy import Effort, Threshold
from phonerack.spec.schema import OneOrMore, Text, ZeroOrMore
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin

GOOGLE_BENCHMARK = "google-benchmark"
REAL_TIME, CPU_TIME = ".real_time_ms", ".cpu_time_ms"
_OF_EVERY_PROGRAM = {
    "wall_ms": Metric("wall_ms", "wall ms", has_column=True, is_always_compared=True),
    "cpu_ms": Metric("cpu_ms", "CPU ms", has_column=True, is_always_compared=True),
    **{name: METRICS[name] for name in ("peak_memory_mb", "battery_temperature_c", *metrics_needing("energy"))},
}


def _as_word(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) or hasattr(value, "__fspath__") else value


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"'{name}' cannot be the name of a variable. Use letters, digits and _.")
    return name


def _in_one_sentence(value: Any, handler: Any) -> Any:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(
            "write google-benchmark, or a pattern for each metric, as in {decode_ms: 'decode: ([\\d.]+) ms'} or"
            " {score: {pattern: 'score: (\\d+)', better: higher}}."
        ) from None


Word = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_as_word)]
Patterns = dict[str, str | dict[Literal["pattern", "better"], str]]
"""By metric: a regular expression, alone or with the direction that is better."""
Environment = Annotated[
    dict[Annotated[str, AfterValidator(_variable_name)], Word],
    Key("The environment variables to add.", is_tunable=True),
]
InOneSentence = WrapValidator(_in_one_sentence)


def expressions(patterns: Patterns) -> dict[str, str]:
    return {name: one if isinstance(one, str) else one.get("pattern", "") for name, one in patterns.items()}


def metric_read(name: str, patterns: Patterns) -> Metric:
    given = patterns[name]
    better = None if isinstance(given, str) else given.get("better")
    is_higher = better == "higher" if better else name.endswith("_per_s")
    return METRICS.get(name) or Metric(name, name, higher_is_better=is_higher, has_column=True)


def check_patterns(patterns: Patterns, origin: Origin) -> None:
    """Raises InputError."""
    for name, expression in expressions(patterns).items():
        where, given, ours = origin.where("read", name), patterns[name], METRICS.get(name)
        better = None if isinstance(given, str) else given.get("better")
        if better not in (None, "higher", "lower"):
            raise InputError(f"{where}: 'better' is '{better}', but must be higher or lower.")
        is_unlike_ours = ours and (
            ours.sampling is not Sampling.PER_LAUNCH or ours.difference_unit or better or ours.needs == "cache"
        )
        if name in _OF_EVERY_PROGRAM or is_unlike_ours:
            raise InputError(f"{where}: phonerack has a metric '{name}' of its own. Choose another name.")
        try:
            groups = re.compile(expression).groups
        except re.error as error:
            raise InputError(f"{where}: the pattern of {name} is no regular expression: {error}.") from None
        if not groups:
            raise InputError(f"{where}: the pattern of {name} has no group. Put the number in brackets: ([\\d.]+)")


def gated_by_default(metrics: Collection[Metric]) -> list[Threshold]:
    return [Threshold(metric, DEFAULT_THRESHOLD_PERCENT, is_default=True, may_be_new=True) for metric in metrics]


class CommandKeys(SloKeys):
    main_key, example = "command", "command: [./pipeline, --fast]"
    is_built = True

    command: Annotated[
        OneOrMore[Word] | None,
        Key("The program and its arguments. No shell reads them. It runs in a fresh folder that holds 'files'."),
    ] = None
    files: Annotated[
        ZeroOrMore[Text],
        Key(
            "The files and folders that the program needs, itself included. $ABI stands for the device's ABI.",
            Names.BUILT,
            always,
        ),
    ] = ()
    env: Environment = Field(default_factory=dict)
    read: Annotated[
        Annotated[Literal["google-benchmark"] | Patterns, InOneSentence] | None,
        Key("How to read what the program reports: google-benchmark, or a regular expression for each metric."),
    ] = None
    energy: Annotated[bool, Key("Measures energy even when there is no limit on it.", tighter=if_added)] = False

    @classmethod
    def subject_keys(cls) -> Collection[str]:
        return ("command", "files", "env", "read")

    @property
    def subject_name(self) -> str:
        return self.command[0] if self.command else ""

    @property
    def patterns(self) -> Patterns:
        return self.read if isinstance(self.read, Mapping) else {}

    @property
    def main_metric(self) -> str:
        return next(iter(self.patterns), "wall_ms")

    def metric(self, name: str) -> Metric:
        if name in self.patterns:
            return metric_read(name, self.patterns)
        if self.read == GOOGLE_BENCHMARK and name.endswith((REAL_TIME, CPU_TIME)):
            return Metric(name, name)
        if name not in _OF_EVERY_PROGRAM:
            others = [f"NAME{REAL_TIME}", f"NAME{CPU_TIME}"] if self.read == GOOGLE_BENCHMARK else self.patterns
            raise ValueError(f"this program has no metric '{name}'. {suggest(name, [*_OF_EVERY_PROGRAM, *others])}")
        return _OF_EVERY_PROGRAM[name]

    def default_thresholds(self, measured: Collection[str] | None) -> list[Threshold]:
        if self.read == GOOGLE_BENCHMARK:
            return gated_by_default([self.metric(name) for name in measured or () if name.endswith(REAL_TIME)])
        return gated_by_default(list(map(self.metric, self.patterns or ["wall_ms"])))

    def effort(self, device_kind: str, is_compared: bool) -> Effort:
        return replace(super().effort(device_kind, is_compared), wants_energy=self.energy)

    def check(self, origin: Origin) -> None:
        check_patterns(self.patterns, origin)
        super().check(origin)
        if self.read == GOOGLE_BENCHMARK and any(word.startswith("--benchmark_out") for word in self.command or ()):
            raise InputError(
                f"{origin.where('command')}: phonerack reads a results file of its own. Remove --benchmark_out and"
                " --benchmark_out_format."
            )
