"""Writes the setting that wins on every device into its SLO file, or says why there is none to write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phonerack.kinds import all_keys, load_cases
from phonerack.spec.slo import Case
from phonerack.spec.slo_edit import write_values
from phonerack.support.paths import shown
from phonerack.tune.race import Goal, best_everywhere
from phonerack.tune.settings import Setting, place_of
from phonerack.tune.tuner import Tuned


@dataclass(frozen=True)
class Outcome:
    text: str
    is_settled: bool
    """Whether the file now has a setting that no other beat."""


def write_winner(path: Path, case: Case, own: Setting, devices: Sequence[Tuned], goal: Goal) -> Outcome:
    """`own` is the setting that `case` has. Raises InputError, with the file as it was, if it cannot be edited."""
    label = f"{shown(path)}::{case.name}"
    winner = best_everywhere([one.standings for one in devices], goal)
    if unsure := [one.device for one in devices if one.errors]:
        return _not_written(label, f"an error on {', '.join(unsure)} may hide the winner. Mend it, and tune again")
    if winner is None:
        return _not_written(label, "there is no single winner, because no setting passed on every device")
    if all(one.standings.wins_or_ties(own) for one in devices):
        why = "wins or ties" if winner is own else f"ties with {winner}"
        return Outcome(f"kept: {label}: the file's own setting, {own}, {why} on every device", is_settled=True)
    if others := [one for one in devices if not one.standings.wins_or_ties(winner)]:
        better = ", ".join(f"{one.standings.best} on {one.device}" for one in others)
        return _not_written(
            label,
            f"there is no single winner. {winner} is best for the worst device, but loses to {better}."
            " Choose by hand, or give those devices a case of their own with the key 'devices'",
        )
    if obstacle := _obstacle(path, case, own, winner):
        return _not_written(label, obstacle)
    changed = {key: value for key, value in winner.keys.items() if value is not None and value != own.keys[key]}
    values = {place_of(key, case.keys): value for key, value in changed.items()}
    write_values({path: {case.name: dict(values)}}, all_keys(), f"Set {winner} by hand.")
    lines = [f"wrote: {label}: {winner} (it was {own})"]
    if untested := [name for name in case.keys.named_providers or () if name not in (own.provider, winner.provider)]:
        lines.append(f"warning: it was measured on {winner.provider}, and applies to {', '.join(untested)} too")
    return Outcome("\n".join(lines), is_settled=True)


def _not_written(label: str, reason: str) -> Outcome:
    return Outcome(f"not written: {label}: {reason}", is_settled=False)


def _obstacle(path: Path, case: Case, own: Setting, winner: Setting) -> str | None:
    """Says why the file, with the winner's values in it, would not be the test that won."""
    if not any((now.name, now.keys) == (case.name, case.keys) for now in load_cases(path)):
        return "the case has changed since the race began. Tune again"
    if winner.provider == own.provider:
        return None
    if len(case.keys.named_providers or ()) > 1:
        return f"{winner} wins, but the case would no longer test its other providers. Change 'providers' by hand"
    if case.keys.model_dump().get("provider_options"):
        return f"{winner} wins, but the case's 'provider_options' are for {own.provider}. Change both by hand"
    return None
