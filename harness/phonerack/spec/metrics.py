"""What a metric is, and the table of those that the manual lists. A kind of subject may define more."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from phonerack.support.json_type import Json

DEFAULT_THRESHOLD_PERCENT = 3.0
DEFAULT_THRESHOLD_POINTS = 1.0
GROWTH_PERCENT, LEAST_SIZE_GROWTH_MB = 10.0, 1.0
"""The default threshold of a size."""
LEAST_GROWTH_MB = {"model_size_mb": LEAST_SIZE_GROWTH_MB, "model_memory_mb": 5.0}
"""A model's are gated by default, once they grow by this much too. A small model's 10 % matter to nobody."""
BYTES_PER_MB = 1_000_000
ACCURACY, DROP, AGREEMENT = "accuracy_percent", "accuracy_drop_points", "agreement_percent"
LATE = "late_percent"
CACHED_LOAD = "cached_load_ms"
PROMPT_RATE, DIVERGENCE = "prompt_tokens_per_s", "kl_divergence"


class Sampling(Enum):
    PER_LAUNCH = auto()
    """Each launch gives a value, and the launches vote on a limit."""
    PER_TEST = auto()
    """A test has one value, which has noise. A limit on it is judged without a vote."""
    EXACT = auto()
    """A test has one value, which has no noise."""


class Topic(Enum):
    """What a metric describes. This decides whether an operator profile can explain it."""

    INFERENCE = auto()
    PLACEMENT = auto()
    SIZE = auto()
    ACCURACY = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    """The heading of its column."""
    topic: Topic = Topic.OTHER
    sampling: Sampling = Sampling.PER_LAUNCH
    higher_is_better: bool = False
    needs: str | None = None
    """The SLO key that makes a test measure it."""
    why_missing: str = "it is not measured"
    percentile: int | None = None
    has_column: bool = False
    """Tables of results show it. One that `needs` a key is shown only when some result has it."""
    is_always_compared: bool = False
    """A comparison shows its change even when `regression` does not name it."""
    ratio_offset: float = 0
    """Added before two values are divided, for a metric that can be below zero."""
    difference_unit: str | None = None
    """If it has one, two sides are compared by their difference in this unit, and not by their ratio."""
    keeps_worst: bool = False
    """Its worst value counts, even if that came from a sustained launch, or from one that was made again."""
    takes_turns: bool = False
    """Two sides that take turns in one process can be compared on it. They share the heat and the memory."""
    hardly_scatters: bool = False
    """Two or three launches that agree on it decide."""

    def __str__(self) -> str:
        return self.name

    @property
    def is_exact(self) -> bool:
        return self.sampling is Sampling.EXACT

    def amount(self, value: float) -> float:
        """Returns a value of which a ratio can be taken, unless the metric is compared by difference."""
        return value if self.difference_unit else max(value + self.ratio_offset, 0)

    def definition(self) -> Json:
        """Returns what a result stores of a metric that is not in our table, so that a report can show it."""
        shown = {"label": self.label, "higher_is_better": self.higher_is_better, "has_column": self.has_column}
        return shown | {"sampling": self.sampling.name.lower(), "difference_unit": self.difference_unit}

    @classmethod
    def defined(cls, name: str, definition: Json) -> Metric:
        """The reverse of `definition`."""
        known = {key: value for key, value in definition.items() if key in cls.__dataclass_fields__}
        known["sampling"] = Sampling[known["sampling"].upper()]
        return cls(name, **known)


def _latency(rank: int, is_shown: bool = False) -> Metric:
    name, label = f"latency_p{rank}_ms", f"p{rank} ms"
    return Metric(
        name,
        label,
        Topic.INFERENCE,
        percentile=rank,
        has_column=is_shown,
        is_always_compared=is_shown,
        takes_turns=True,
    )


def _energy(name: str, label: str) -> Metric:
    why_missing = "energy is measured only for a limit on it, or with 'energy: true'"
    return Metric(name, label, Topic.INFERENCE, needs="energy", why_missing=why_missing)


def _tokens(name: str, label: str, higher_is_better: bool = False) -> Metric:
    return Metric(
        name,
        label,
        Topic.INFERENCE,
        higher_is_better=higher_is_better,
        needs="generate",
        why_missing="it needs 'generate'",
        has_column=True,
        is_always_compared=True,
        takes_turns=True,
    )


def _of_dataset(name: str, label: str, higher_is_better: bool) -> Metric:
    return Metric(
        name,
        label,
        Topic.ACCURACY,
        Sampling.EXACT,
        higher_is_better,
        needs="dataset",
        why_missing="it needs a 'dataset'",
        has_column=True,
        is_always_compared=True,
        difference_unit="points",
    )


_ROWS = (
    _latency(50, is_shown=True),
    _latency(90, is_shown=True),
    _latency(95),
    _latency(99),
    Metric("latency_mean_ms", "mean ms", Topic.INFERENCE, takes_turns=True),
    Metric("load_ms", "load ms", has_column=True, is_always_compared=True),
    Metric(CACHED_LOAD, "cached load ms", needs="cache", why_missing="it needs 'cache: true'", has_column=True),
    Metric("first_inference_ms", "first ms"),
    Metric("startup_ms", "start-up ms"),
    Metric(
        "peak_memory_mb",
        "peak MB",
        why_missing="the system does not report it",
        has_column=True,
        is_always_compared=True,
        hardly_scatters=True,
    ),
    Metric("model_memory_mb", "model RSS MB", why_missing="the system does not report it", hardly_scatters=True),
    Metric("model_size_mb", "model MB", Topic.SIZE, Sampling.EXACT, is_always_compared=True),
    Metric(
        "runtime_size_mb",
        "runtime MB",
        Topic.SIZE,
        Sampling.EXACT,
        why_missing="the runtime's libraries were not found",
        is_always_compared=True,
    ),
    Metric(
        "battery_temperature_c",
        "battery C",
        sampling=Sampling.PER_TEST,
        why_missing="the device reports no battery temperature",
    ),
    _energy("battery_drain_percent_per_hour", "drain %/h"),
    _energy("added_drain_percent_per_hour", "added %/h"),
    _energy("energy_per_inference_mj", "mJ"),
    _energy("power_mw", "mW"),
    Metric("cpu_fallback_nodes", "CPU nodes", Topic.PLACEMENT, Sampling.EXACT),
    Metric("partitions", "partitions", Topic.PLACEMENT, Sampling.EXACT),
    Metric(
        "sustained_slowdown_percent",
        "slowdown %",
        sampling=Sampling.PER_TEST,
        needs="sustain_s",
        why_missing="it needs a 'sustain_s' in which at least four runs end",
        ratio_offset=100,
    ),
    Metric(
        "memory_growth_mb",
        "growth MB",
        sampling=Sampling.PER_TEST,
        needs="sustain_s",
        why_missing="it needs a 'sustain_s' in which at least four runs end, on Android or Linux",
        difference_unit="MB",
    ),
    Metric(
        LATE,
        "late %",
        Topic.INFERENCE,
        needs="period_ms",
        why_missing="it needs 'period_ms'",
        has_column=True,
        is_always_compared=True,
        difference_unit="points",
        keeps_worst=True,
    ),
    Metric("real_time_factor", "RTF", Topic.INFERENCE, needs="period_ms", why_missing="it needs 'period_ms'"),
    _tokens("first_token_ms", "first token ms"),
    _tokens("tokens_per_s", "tokens/s", higher_is_better=True),
    replace(_tokens(PROMPT_RATE, "prompt tokens/s", higher_is_better=True), has_column=False),
    Metric(
        DIVERGENCE,
        "KL",
        Topic.ACCURACY,
        Sampling.EXACT,
        needs="reference",
        why_missing="it needs a GGUF model and its 'reference'",
        has_column=True,
        is_always_compared=True,
        difference_unit="nats",
    ),
    _of_dataset(ACCURACY, "accuracy %", higher_is_better=True),
    _of_dataset(DROP, "drop", higher_is_better=False),
    _of_dataset(AGREEMENT, "agree %", higher_is_better=True),
)
METRICS = {metric.name: metric for metric in _ROWS}
PERCENTILES = {metric.name: metric.percentile for metric in _ROWS if metric.percentile}

TIMES = frozenset(metric.name for metric in _ROWS if metric.topic is Topic.INFERENCE or metric.name.endswith("_ms"))
"""The times, and the metrics that follow from how much work a call does, such as its energy."""


def metrics_needing(key: str) -> list[str]:
    return [metric.name for metric in _ROWS if metric.needs == key]


def metrics_of(records: Iterable[Json]) -> dict[str, Metric]:
    """Returns our table, with the metrics that these stored results define for themselves."""
    own = {name: definition for record in records for name, definition in record.get("metric_definitions", {}).items()}
    return METRICS | {name: Metric.defined(name, definition) for name, definition in own.items()}


def power_metrics(added_mw: float, monitor: Json) -> dict[str, float]:
    """Returns the metrics that follow from the power which a launch added to the resting device's."""
    seconds_per_run = (monitor["load_end_ns"] - monitor["load_start_ns"]) / 1e9 / monitor["runs"]
    return {"power_mw": added_mw, "energy_per_inference_mj": added_mw * seconds_per_run}
