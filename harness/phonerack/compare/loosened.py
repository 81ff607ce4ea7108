"""Names each change of a pull request to its own gate that is not known to be tighter. Its reviewers must see those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from phonerack.history.git import MergeBase
from phonerack.spec.declaration import Key, always, declared, inner_keys
from phonerack.spec.schema import Keys
from phonerack.spec.slo import Case, NamedFile
from phonerack.spec.slo_keys import SloKeys

_MAX_VALUE_CHARACTERS = 80


def loosened(old: Case, new: Case, base: MergeBase) -> list[str]:
    if type(old.keys) is not type(new.keys):
        return [f"it tested a {old.keys.main_key}, and now tests a {new.keys.main_key}"]
    keys = _changed_keys(_in_effect(old.keys, new.keys), _in_effect(new.keys, old.keys), "")
    return [*keys, *new.keys.loosened_since(old.keys), *_changed_files(old, new, base)]


def added_waivers(old: SloKeys, new: SloKeys) -> list[str]:
    """Returns the sentences of `loosened` that are about a new `accept`, `allow` or `off`."""
    if type(old) is not type(new):
        return []
    kept = {"accept": new.accept, "allow": new.allow}
    kept_off = {metric: None for metric, percent in new.regression.items() if percent is None}
    only_waived = old.model_copy(update=kept | {"regression": old.regression | kept_off})
    return list(_changed_keys(_in_effect(old, new), _in_effect(only_waived, new), ""))


def _in_effect(keys: SloKeys, other: SloKeys) -> SloKeys:
    """Writes out the default limits and thresholds, which a new line can loosen.

    A metric that is known only after a launch has a default too, so those that the `other` side names are added.
    """
    off = dict.fromkeys(keys.regression)
    thresholds = {one.metric.name: one.percent for one in (*keys.thresholds(), *keys.thresholds(other.regression))}
    return keys.model_copy(update={"max": keys.maxima(), "regression": off | thresholds})


def _changed_keys(old: Keys, new: Keys, prefix: str) -> Iterator[str]:
    kind = type(old)
    for name, was in old:
        key, now, label = declared(kind, name), getattr(new, name), f"{prefix}{name}"
        if key.entry:
            yield from _changed_entries(key, was, now)
        elif was == now or key.tighter(was, now):
            continue
        elif not (inner := inner_keys(kind, name)) or inner.is_one_value or not (was and now):
            yield _sentence(f"'{label}'", was, now)
        elif isinstance(was, Keys):
            yield from _changed_keys(was, now, f"{label}.")
        else:
            for index, (one, other) in enumerate(zip(was, now, strict=False)):
                yield from _changed_keys(one, other, f"{label}[{index}].")
            yield from (f"'{label}[{index}]' was removed" for index in range(len(now), len(was)))


def _changed_entries(key: Key, old: dict[str, float | None], new: dict[str, float | None]) -> Iterator[str]:
    for metric, was in old.items():
        now = new.get(metric)
        if key.tighter(was, now):
            continue
        if now is None:
            yield f"{key.entry} of {metric}, {was:g}, was {'turned off' if metric in new else 'removed'}"
        else:
            yield f"{key.entry} of {metric} went from {was:g} to {now:g}"


def _sentence(label: str, was: Any, now: Any) -> str:
    if isinstance(now, bool):
        return f"{label} was turned {'on' if now else 'off'}"
    if not _text(was):
        return f"{label} was added: {_text(now)}"
    return f"{label} went from {_text(was)} to {_text(now)}" if _text(now) else f"{label} was removed"


def _text(value: Any) -> str:
    if isinstance(value, Keys):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        text = ", ".join(f"{name} {_text(inner)}" for name, inner in value.items())
    elif isinstance(value, tuple | list):
        text = ", ".join(map(_text, value))
    else:
        text = f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)
    return text if len(text) <= _MAX_VALUE_CHARACTERS else f"{text[:_MAX_VALUE_CHARACTERS]}..."


def _changed_files(old: Case, new: Case, base: MergeBase) -> Iterator[str]:
    """A file can loosen a gate under its old name, as a set of samples does that has lost its hard ones."""
    before = _judging_files(old)
    for label, now in _judging_files(new).items():
        then = before.get(label)
        if then and then.path and then.text == now.text and base.has_changed(then.path):
            yield f"{now.text}, the file of '{label}', has changed"


def _judging_files(case: Case) -> dict[str, NamedFile]:
    """Leaves out the files that are themselves under test."""
    own = [file for file in case.files() if file.key.tighter is not always and file.place[0] != "runtime"]
    baselines = (
        [file for file in case.baseline.files() if file.place[0] in (case.keys.baseline or {})] if case.baseline else []
    )
    labelled = [("", file) for file in own] + [("baseline.", file) for file in baselines]
    return {prefix + ".".join(map(str, file.place)): file for prefix, file in labelled}
