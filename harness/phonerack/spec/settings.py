"""The settings that a test passes on to the runtime."""

from __future__ import annotations

from dataclasses import dataclass, field

from phonerack.spec.slo_keys import SubjectKeys


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    session_config: dict[str, str] = field(default_factory=dict)
    provider_options: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: SubjectKeys) -> Settings:
        return cls(keys.threads, keys.session_config, keys.provider_options)
