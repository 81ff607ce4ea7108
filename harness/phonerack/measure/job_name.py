"""The name of a detached job. A later run of the same test finds the job by it, and a changed test never does."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import BaseModel
from pydantic_core import to_json

from phonerack.spec.slo import Case
from phonerack.support.cache import digest

# The first release hashed these keys, in this order, whatever their values. Never add to this table: a later key is
# hashed only when a test gives it, so that an upgrade does not orphan the jobs that are waiting on phones.
_FIRST_KEYS = {
    "": """model shapes devices providers inputs expected outputs tolerance check_outputs threads session_config
        provider_options runtime warmup runs launches timeout_s generate detached profile energy sustain_s marks xfail
        baseline regression max min""",
    "tolerance": "rtol atol min_cosine",
    "runtime": "aar apk plugins litert python benchmark_model",
    "generate": "prompt_tokens new_tokens",
}


@dataclass(frozen=True)
class JobIdentity:
    test_id: str
    fingerprint: str
    case: Case
    launches: int | None
    os_build: str | None

    def name(self, runner_package: str) -> str:
        keys = self.case.keys.model_copy(update={"regression": self.case.stored_thresholds()})
        measured = self.fingerprint, to_json(_hashed(keys, "")).decode(), self.launches
        return digest(self.test_id, measured, runner_package, self.os_build)[:24]


def _hashed(value: object, key: str) -> object:
    if not isinstance(value, BaseModel):
        return value
    first = _FIRST_KEYS.get(key, "").split()
    later = sorted(value.model_fields_set - set(first))
    return {name: _hashed(getattr(value, name), name) for name in (*first, *later)}
