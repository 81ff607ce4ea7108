"""Reads `--try`, and makes a case of each setting."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import declared
from phonerack.spec.metrics import AGREEMENT, DROP, METRICS, metrics_needing
from phonerack.spec.schema import validated
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.models import find_model
from phonerack.subjects.model.keys.test import ModelCase, ModelKeys, make_case
from phonerack.support.progress import Progress, silent
from phonerack.tune.race import Goal

MAX_SETTINGS = 200
_TUNABLE = [name for name in ModelKeys.model_fields if declared(ModelKeys, name).is_tunable]
_MAPPINGS = [name for name in _TUNABLE if ModelKeys.model_fields[name].default_factory is dict]
_PLAIN_KEYS = [*(name for name in _TUNABLE if name not in _MAPPINGS), "provider"]

Value = str | int | None


@dataclass(frozen=True, eq=False)
class Setting:
    keys: dict[str, Value]
    """A value for each key that is tried. It is None where the file's own setting leaves the key to the runtime."""
    case: ModelCase
    """The file's case with those values."""
    provider: str

    def __str__(self) -> str:
        return " ".join(f"{key}={'default' if value is None else value}" for key, value in self.keys.items())


def settings_of(case: ModelCase, tries: Sequence[str], progress: Progress = silent) -> list[Setting]:
    """Returns the file's own setting, and then every other combination of the values. Raises InputError."""
    choices: dict[str, list[Value]] = {}
    for text in tries:
        key, values = _read(text, case, progress)
        if key in choices or {key, *choices} >= {"provider", "providers"}:
            raise InputError(f"--try: '{key}' is given twice. List all its values at once, as {key}=A,B.")
        choices[key] = values
    if (count := math.prod(map(len, choices.values()))) > MAX_SETTINGS:
        raise InputError(f"--try: these values make {count} settings, and the limit is {MAX_SETTINGS}. Try fewer.")
    own = {key: _value_in(case.keys, key) for key in choices}
    combinations = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    cases = ((keys, _case_with(case, keys)) for keys in (own, *(one for one in combinations if one != own)))
    return [Setting(keys, tried, _provider_of(tried.keys)) for keys, tried in cases]


def goal_of(case: ModelCase, metric: str) -> Goal:
    """Reads `--for`. Raises InputError."""
    if metric not in METRICS:
        raise InputError(f"--for: unknown metric '{metric}'. {suggest(metric, METRICS)}")
    needs = METRICS[metric].needs
    if needs and needs != "energy" and not getattr(case.keys, needs):
        raise InputError(f"--for: {metric} is measured only with '{needs}'. Add that key to {case.origin.where()}.")
    return Goal(metric)


def _read(text: str, case: ModelCase, progress: Progress) -> tuple[str, list[Value]]:
    key, _, listed = (part.strip() for part in text.partition("="))
    words = [word.strip() for word in listed.split(",")]
    if not (key and all(words)):
        raise InputError(f"--try: write KEY=A,B, such as threads=1,2,4, not '{text}'.")
    mapping, _, name = key.partition(".")
    if key not in _PLAIN_KEYS and not (mapping in _MAPPINGS and name):
        known = [*_PLAIN_KEYS, *(f"{one}.NAME" for one in _MAPPINGS)]
        fix = f"For a session key, write session_config.{key}." if mapping in ("session", "ep") else suggest(key, known)
        raise InputError(f"--try: '{key}' cannot be tried. {fix}")
    origin = Origin(f"--try {key}", case.origin.folder)
    values = [_value_in(validated(ModelKeys, _with({}, key, word), origin), key) for word in words]
    if key == "model":
        for word in words:
            find_model(word, origin.name, case.path, progress)
        values = [case.keys.model if case.path(word) == case.path(case.keys.model or "") else word for word in words]
    return key, list(dict.fromkeys(values))


def _provider_of(keys: ModelKeys) -> str:
    return keys.providers[0] if keys.providers else "cpu"


def _value_in(keys: ModelKeys, key: str) -> Value:
    field, _, name = key.partition(".")
    if field in ("provider", "providers"):
        return _provider_of(keys)
    value: Value = getattr(keys, field).get(name) if name else getattr(keys, field)
    return value


def _with(data: dict[str, Any], key: str, value: Value) -> dict[str, Any]:
    field, _, name = key.partition(".")
    if name:
        return data | {field: data.get(field, {}) | {name: value}}
    return data | {"providers" if field == "provider" else field: value}


def _case_with(case: ModelCase, tried: dict[str, Value]) -> ModelCase:
    keys = case.keys
    data = keys.model_dump(exclude_unset=True, exclude={"baseline", "regression"})
    data["providers"] = tried.get("provider") or tried.get("providers") or _provider_of(keys)
    if data["providers"] not in (keys.providers or ()):  # options belong to their provider
        data.pop("provider_options", None)
    for key, value in tried.items():
        if value is not None:
            data = _with(data, key, value)
    if data["model"] != keys.model:
        _require_a_check(case)
    if "model" in tried and not (keys.expected or keys.reference):
        needs_original = bool(keys.gates_on([DROP, AGREEMENT])) if keys.dataset else data["model"] != keys.model
        if needs_original:
            data["reference"] = keys.model
    return make_case(case.name, data, case.origin, case.file)


def _require_a_check(case: ModelCase) -> None:
    """Raises InputError if another model would win just by being fast, because nothing could show it to be wrong."""
    keys, where = case.keys, case.origin.where
    has_accuracy_limit = bool({*keys.max, *keys.min} & set(metrics_needing("dataset")))
    if has_accuracy_limit or (keys.check_outputs and (keys.expected or keys.reference or not keys.dataset)):
        return
    if keys.dataset:
        raise InputError(
            f"{where('dataset')}: with a dataset, another model is judged by the limits on its accuracy, and there are"
            " none. Add a line such as 'min: {agreement_percent: 99}'."
        )
    raise InputError(
        f"{where('check_outputs')}: with 'check_outputs: false', nothing would show that another model is wrong."
        " Remove it, or add a 'dataset' with a limit on its accuracy."
    )
