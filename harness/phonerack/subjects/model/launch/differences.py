"""All that differs between the two sides of a comparison, so that a failure can be laid on what changed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.support.cache import file_sha256
from phonerack.support.json_type import Json
from phonerack.verdict.numbers import number_text

MODEL, RUNTIME = "the model", "the runtime"
_LONGEST_VALUE = 80


def differences(old: StagedModel, new: StagedModel, sizes_mb: tuple[float | None, float | None]) -> dict[str, str]:
    """Returns a sentence for each thing that differs. `sizes_mb` are those of the two runtimes."""
    found = {}
    if _models(old) != _models(new):
        names = old.subject.name, new.subject.name
        found[MODEL] = f"the model was {names[0]}" if not names[0].startswith(names[1]) else "the model has changed"
    if old.runner.command() != new.runner.command() or _runtime(old) != _runtime(new):
        was, now = _runtime(old), _runtime(new)
        text = f"the runtime went from {was} to {now}" if was != now else f"the runtime is another build of {now}"
        if sizes_mb[0] and sizes_mb[1]:
            change = f"{sizes_mb[1] - sizes_mb[0]:+.2f} MB"
            text += f", and its size from {number_text(sizes_mb[0])} to {number_text(sizes_mb[1])} MB ({change})"
        found[RUNTIME] = text
    before, after = _keys(old), _keys(new)
    for key in (key for key in before | after if before.get(key) != after.get(key)):
        found[f"'{key}'"] = _key_text(key, before.get(key), after.get(key))
    # Seeded inputs follow from the model and the keys.
    if not (found and new.workload.is_seeded) and file_sha256(old.workload.inputs) != file_sha256(new.workload.inputs):
        found["the inputs"] = "the inputs have changed"
    return found


def _models(side: StagedModel) -> list[str]:
    return [model.sha256 for model in side.workload.models]


def _runtime(side: StagedModel) -> str:
    return f"{side.workload.backend.row.title} {side.reported_runtime.get('version', '')}".strip()


def _keys(side: StagedModel) -> Json:
    """Returns the settings by their SLO key, where they are given."""
    subject, workload = side.subject, side.workload
    keys: Json = {
        "providers": subject.provider,
        **vars(subject.settings),
        "shapes": workload.shapes.dimensions,
        "period_ms": workload.period_ms,
        "custom_ops": [file_sha256(path)[:12] for path in workload.custom_ops.libraries],
        "alongside": [f"{other.sha256[:12]} on {other.provider}" for other in subject.others],
    }
    return {key: value for key, value in (keys | workload.identity()).items() if value}


def _key_text(key: str, was: Any, now: Any) -> str:
    if isinstance(was, Mapping) and isinstance(now, Mapping):
        same = {name for name in was if name in now and was[name] == now[name]}
        was, now = ({name: one[name] for name in one if name not in same} for one in (was, now))
    texts = [json.dumps(one).replace('"', "") if one else "its default" for one in (was, now)]
    return (
        f"'{key}' has changed" if max(map(len, texts)) > _LONGEST_VALUE else f"'{key}' went from {' to '.join(texts)}"
    )
