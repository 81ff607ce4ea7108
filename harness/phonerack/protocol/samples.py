"""What a runner measured in one launch."""

from __future__ import annotations

from dataclasses import dataclass, field

from phonerack.support.json_type import Json


@dataclass(frozen=True)
class Samples:
    """PROTOCOL.md explains the fields. Those that a runner may leave out are None or empty."""

    latencies_ns: list[int]
    load_ns: int
    first_inference_ns: int
    peak_rss_bytes: int | None = None
    rss_before_runtime_bytes: int | None = None
    memory: list[Json] = field(default_factory=list)
    runtime_start_ns: int | None = None
    first_timed_ns: int | None = None
    was_steady: bool | None = None
    lags_ns: list[int] = field(default_factory=list)
    alongside: list[Json] = field(default_factory=list)
    first_tokens_ns: list[int] = field(default_factory=list)
    cpuset: str = ""
    cpus_allowed: str = ""
    in_front: bool | None = None
    worst_thermal_status: int | None = None
    clocks: Json = field(default_factory=dict)
    monitor: Json | None = None
    cache: Json = field(default_factory=dict)
    was_reset: bool = False
    outputs_sha256: str = ""
    as_sent: Json = field(default_factory=dict)
    """The runner's whole result, with any fields that we do not know. It is only for the record."""

    @classmethod
    def of(cls, result: Json) -> Samples:
        """Raises TypeError if a required field is missing."""
        known = {name: value for name, value in result.items() if name in cls.__dataclass_fields__}
        return cls(**known, as_sent=result)
