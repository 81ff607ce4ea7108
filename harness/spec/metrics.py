"""The metrics, each with its one spelling."""

from __future__ import annotations

PERCENTILES = {"latency_p50_ms": 50, "latency_p90_ms": 90, "latency_p95_ms": 95, "latency_p99_ms": 99}
TOKEN_METRICS = ("first_token_ms", "tokens_per_s")

METRICS = (
    *PERCENTILES,
    "latency_mean_ms",
    "load_ms",
    "first_inference_ms",
    "peak_memory_mb",
    "model_size_mb",
    "runtime_size_mb",
    "battery_temperature_c",
    "battery_drain_percent_per_hour",
    "energy_per_inference_mj",
    "power_mw",
    "cpu_fallback_nodes",
    "partitions",
    "sustained_slowdown_percent",
    *TOKEN_METRICS,
)

SIZES = frozenset({"model_size_mb", "runtime_size_mb"})
EXACT = SIZES | {"cpu_fallback_nodes", "partitions"}
# A test has one value of each of these, so a limit on it is judged without a vote.
SINGLE_VALUED = EXACT | {"battery_temperature_c", "sustained_slowdown_percent"}
HIGHER_IS_BETTER = frozenset({"tokens_per_s"})

ENERGY = ("energy_per_inference_mj", "power_mw", "battery_drain_percent_per_hour")
# An operator profile explains these.
INFERENCE_TIMES = frozenset({*PERCENTILES, "latency_mean_ms", *TOKEN_METRICS, *ENERGY})

DEFAULT_THRESHOLD_PERCENT = 3.0
BYTES_PER_MB = 1_000_000
