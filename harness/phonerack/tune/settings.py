"""Reads `--try`, and makes a case of each setting."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from phonerack.errors import InputError, suggest
from phonerack.kinds import kind_of
from phonerack.spec.declaration import Names, declared, inner_keys
from phonerack.spec.schema import Keys, validated
from phonerack.spec.slo import Case, checked_case
from phonerack.spec.slo_edit import with_value
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import KeyPath, Origin
from phonerack.tune.race import Goal

MAX_SETTINGS = 200
_ANY_NAME = ".NAME"

Value = str | int | None


@dataclass(frozen=True, eq=False)
class Setting:
    keys: dict[str, Value]
    """A value for each key that is tried. It is None where the file's own setting leaves the key to the runtime."""
    case: Case
    """The file's case with those values."""
    provider: str

    def __str__(self) -> str:
        return " ".join(f"{key}={'default' if value is None else value}" for key, value in self.keys.items())


def settings_of(case: Case, tries: Sequence[str]) -> list[Setting]:
    """Returns the file's own setting, and then every other combination of the values. Raises InputError."""
    choices: dict[str, list[Value]] = {}
    for text in tries:
        key, values = _read(text, case)
        if place_of(key, case.keys) in (place_of(other, case.keys) for other in choices):
            raise InputError(f"--try: '{key}' is given twice. List all its values at once, as {key}=A,B.")
        choices[key] = values
    if (count := math.prod(map(len, choices.values()))) > MAX_SETTINGS:
        raise InputError(f"--try: these values make {count} settings, and the limit is {MAX_SETTINGS}. Try fewer.")
    own = {key: _value_in(case.keys, key) for key in choices}
    combinations = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    cases = ((keys, _case_with(case, keys)) for keys in (own, *(one for one in combinations if one != own)))
    return [Setting(keys, tried, _provider_of(tried.keys)) for keys, tried in cases]


def goal_of(case: Case, name: str | None) -> Goal:
    """Reads `--for`. Raises InputError."""
    keys = case.keys
    if (name := name or keys.main_metric) is None:
        raise InputError("--for: name the metric by which to rank, as the test's results spell it.")
    try:
        metric = keys.metric(name)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None
    if metric.needs not in (None, "energy") and not getattr(keys, metric.needs or "", True):
        raise InputError(
            f"--for: {name} is measured only with '{metric.needs}'. Add that key to {case.origin.where()}."
        )
    return Goal(metric)


def place_of(key: str, keys: SloKeys) -> KeyPath:
    """Returns where a key of `--try` stands in an SLO file. Raises InputError if it cannot be tried."""
    known = list(_tunable(type(keys)))
    key = "providers" if key == "provider" else key
    for one in known:
        mapping = one.removesuffix(_ANY_NAME)
        if key == one == mapping:
            return tuple(key.split("."))
        if mapping != one and (name := key.removeprefix(f"{mapping}.")) not in (key, ""):
            return (*mapping.split("."), name)
    is_session_key = key.startswith(("session.", "ep."))
    fix = f"For a session key, write session_config.{key}." if is_session_key else suggest(key, known)
    raise InputError(f"--try: '{key}' cannot be tried. {fix if known else 'This kind of test has no settings.'}")


def _tunable(kind: type[Keys]) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        if declared(kind, name).is_tunable:
            yield name + (_ANY_NAME if field.default_factory is dict else "")
        elif name == getattr(kind, "main_key", None) and (inner := inner_keys(kind, name)):
            yield from (f"{name}.{one}" for one in _tunable(inner))


def _read(text: str, case: Case) -> tuple[str, list[Value]]:
    key, _, listed = (part.strip() for part in text.partition("="))
    words = [word.strip() for word in listed.split(",")]
    if not (key and all(words)):
        raise InputError(f"--try: write KEY=A,B, such as threads=1,2,4, not '{text}'.")
    place, origin, values = place_of(key, case.keys), Origin(f"--try {key}", case.origin.folder), []
    own = case.keys.model_dump(exclude_unset=True, include={str(place[0])})
    for word in words:
        tried = replace(case, keys=validated(type(case.keys), with_value(own, place, word), origin), origin=origin)
        value = _value_in(tried.keys, key)
        for file in tried.files():
            if file.names is Names.MODEL:
                kind_of(case).sha256_of(file, tried)  # it must be there
                own_value = _value_in(case.keys, key)
                value = own_value if case.path(word) == case.path(str(own_value)) else value
        values.append(value)
    return key, list(dict.fromkeys(values))


def _provider_of(keys: SloKeys) -> str:
    return keys.providers_on("android")[0]


def _value_in(keys: SloKeys, key: str) -> Value:
    if (place := place_of(key, keys)) == ("providers",):
        return _provider_of(keys)
    value: Any = keys.model_dump(include={str(place[0])})
    for name in place:
        value = value.get(name)
    return value  # type: ignore[no-any-return]


def _case_with(case: Case, tried: dict[str, Value]) -> Case:
    keys = case.keys
    data = keys.model_dump(exclude_unset=True, exclude={"baseline", "regression", "better"})
    changes = {place_of(key, keys): value for key, value in tried.items() if value is not None}
    if own_provider := _provider_of(keys):
        data["providers"] = changes.pop(("providers",), own_provider)
        if data["providers"] not in (keys.named_providers or ()):  # options belong to their provider
            data.pop("provider_options", None)
    for place, value in changes.items():
        data = with_value(data, place, value)
    if (keys.main_key,) in changes:
        data = keys.among_other_subjects(data, case.origin)
    return checked_case(type(keys), case.name, data, case.origin, case.file)
