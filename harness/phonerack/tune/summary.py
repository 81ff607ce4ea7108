"""The outcome of tuning, as tables for a person and as JSON for an app."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from phonerack.report.terminal import metric_cells, render_table
from phonerack.spec.metrics import ACCURACY, AGREEMENT, DIVERGENCE, DROP, METRICS
from phonerack.support.json_type import Json
from phonerack.tune.race import Goal, best_everywhere
from phonerack.tune.settings import Setting
from phonerack.tune.tuner import Tuned
from phonerack.verdict.evidence import Decision
from phonerack.verdict.numbers import change_text, number_text

FORMAT = 1
SIGNATURE = rb'\A\{\s*"format": \d+,\s*"devices": \{(?s:.*)"everywhere": '
_BESIDE = ("model_memory_mb", "model_size_mb", ACCURACY, DROP, AGREEMENT, DIVERGENCE)
"""What a setting may cost besides the goal."""
K = TypeVar("K", bound=Setting | None)


def record(devices: Sequence[Tuned], goal: Goal) -> Json:
    everywhere = best_everywhere([one.standings for one in devices], goal)
    by_name = {
        one.device: {
            "soc": one.soc,
            "best": _keys(one.standings.best),
            "app_code": one.app_code,
            "ties": [setting.keys for setting in one.standings.ties],
            "measured": [{"setting": key.keys, "metrics": _measured(one, key, goal)} for key in one.metrics],
            "rejected": _left_out(one.rejected),
            "errors": _left_out(one.errors),
        }
        for one in devices
    }
    return {"format": FORMAT, "devices": by_name, "everywhere": _keys(everywhere)}


def text(devices: Sequence[Tuned], own: Setting, goal: Goal) -> str:
    parts = ["\n".join(_device_lines(one, own, goal)) for one in devices]
    if everywhere := best_everywhere([one.standings for one in devices], goal):
        worst = max(devices, key=lambda one: goal.cost(one.standings.value(everywhere)))
        value = number_text(worst.standings.value(everywhere))
        parts.append(f"everywhere: {everywhere} ({goal.metric} is at worst {value}, on {worst.device})")
    else:
        parts.append("everywhere: no setting was shown to pass on every device")
    return "\n\n".join(parts)


def _measured(tuned: Tuned, setting: Setting, goal: Goal) -> dict[str, float]:
    """Returns the goal's metric, from the race if the setting was in it, and then its memory, size and accuracy."""
    own, name = tuned.metrics[setting], goal.metric.name
    raced = {name: tuned.standings.value(setting)} if setting in tuned.standings.values else {}
    beside = _BESIDE if "model_memory_mb" in own else ("peak_memory_mb", *_BESIDE)
    return {one: own[one] for one in (name, *beside) if one in own} | raced


def _keys(setting: Setting | None) -> Json | None:
    return dict(setting.keys) if setting else None


def _left_out(decisions: Mapping[K, Decision]) -> list[Json]:
    return [{"setting": _keys(key), "causes": one.causes, "reason": _reason(one)} for key, one in decisions.items()]


def _reason(decision: Decision) -> str:
    return "\n".join(finding.message for finding in decision.findings)


def _device_lines(tuned: Tuned, own: Setting, goal: Goal) -> Iterator[str]:
    standings = tuned.standings
    yield f"{tuned.device} ({tuned.soc})" if tuned.soc else tuned.device
    places = dict.fromkeys(standings.values, "") | dict.fromkeys(standings.ties, "tie") | {standings.best: "best"}
    places |= dict.fromkeys(tuned.rejected, "rejected")
    measured = {one: _measured(tuned, one, goal) for one in places if one in tuned.metrics and one}
    names = dict.fromkeys([goal.metric.name, *(name for metrics in measured.values() for name in metrics)])
    rows = [
        [
            places[setting],
            f"{setting} (the file's own)" if setting is own else str(setting),
            *metric_cells(metrics, names),
            "-" if goal.metric.is_exact or setting in tuned.rejected else str(len(standings.values[setting])),
        ]
        for setting, metrics in measured.items()
    ]
    if standings.values:
        labels = [METRICS.get(name, goal.metric).label for name in names]
        yield render_table(("place", "setting"), (*labels, "launches"), rows)
        yield _confirmation(tuned, own, goal)
    yield from left_out_lines(tuned)
    if standings.best:
        yield from (f"warning: {warning}" for warning in tuned.warnings[standings.best])
    yield from app_code_lines(tuned)


def left_out_lines(tuned: Tuned) -> Iterator[str]:
    for setting, decision in tuned.rejected.items():
        yield f"rejected: {setting}: {_indented(decision)}"
    for failed, decision in tuned.errors.items():
        yield f"error: {failed or 'the race did not finish'}: {_indented(decision)}"


def app_code_lines(tuned: Tuned) -> Iterator[str]:
    if tuned.app_code:
        yield f"To run it in your app as {tuned.standings.best} ran here:"
        yield from (f"    {line}" for line in tuned.app_code.splitlines())


def _indented(decision: Decision) -> str:
    return _reason(decision).replace("\n", "\n  ")


def _confirmation(tuned: Tuned, own: Setting, goal: Goal) -> str:
    standings = tuned.standings
    judged = standings.confirmation
    if judged is None:
        if standings.best is own:
            return "No setting beat the file's own."
        why = f"{goal.metric} has no noise" if own in standings.values else "the file's own setting did not pass"
        return f"There was no A/B, because {why}."
    if judged.verdict == "fail":
        outcome = "The winner is confirmed."
    elif own in standings.ties:
        outcome = "That is a tie, so the winner is not confirmed."
    elif standings.best is not own:
        outcome = "The winner was not shown to be better, but the file's own setting did not pass."
    elif standings.challenger in standings.ties:
        outcome = "That is a tie, so the file's own setting stays."
    else:
        outcome = "The file's own setting is better, and stays."
    how = ", in turns" if judged.method == "turns" else ""
    change = change_text(judged.change_percent, judged.interval_percent, goal.metric.difference_unit)
    return f"A/B of {judged.pairs} pairs{how}: against {standings.challenger}, the file's own has {change}. {outcome}"
