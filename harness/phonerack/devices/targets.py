"""Devices as tests name them, whether or not they are there."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from phonerack.errors import InputError
from phonerack.spec.devices import KINDS

Term = frozenset[str]


def parse_selector(texts: Iterable[str], where: str) -> list[Term]:
    """Returns a selector's terms. A device is selected when it has every word of any one term, and no `!word` of it."""
    terms = []
    for text in texts:
        for term in text.split(","):
            words = frozenset(word.strip() for word in term.split("+"))
            if any(not word.lstrip("!") for word in words):
                raise InputError(f"{where}: '{text}' has an empty selector. Write a name, a tag or 'all'.")
            terms.append(words if wanted(words) else words | {"all"})
    if not terms:
        raise InputError(f"{where}: the selector is empty. Write a name, a tag or 'all'.")
    return terms


def wanted(term: Term) -> Term:
    return frozenset(word for word in term if not word.startswith("!"))


def unwanted(term: Term) -> Term:
    return frozenset(word[1:].strip() for word in term - wanted(term))


@dataclass(frozen=True)
class Unit:
    """One machine. With no address at all it is this one, and with only `server` it is a server that did not answer."""

    serial: str | None = None
    ssh: str | None = None
    server: str | None = None
    """Where it was discovered. A listed one is looked for on every server."""
    usb: str | None = None
    """Tells discovered phones apart when they share a serial."""


@dataclass(frozen=True)
class Target:
    """A device as tests name it. It is one machine, or a pool of like phones."""

    name: str
    kind: str
    units: tuple[Unit, ...] = (Unit(),)
    """Several for a pool. A test tries them in this order."""
    tags: tuple[str, ...] = ()
    is_in_all: bool = True

    @property
    def serials(self) -> frozenset[str]:
        return frozenset(unit.serial for unit in self.units if unit.serial)

    @property
    def words(self) -> frozenset[str]:
        return self.serials | {self.name, self.kind, *self.tags, *(["all"] if self.is_in_all else [])}

    def label(self, unit: Unit) -> str:
        return self.name if len(self.units) == 1 else f"{self.name} ({unit.serial})"

    def starting_at(self, turn: int) -> Target:
        turn %= len(self.units)
        return replace(self, units=self.units[turn:] + self.units[:turn])

    def chosen_by(self, terms: list[Term]) -> Target | None:
        """Returns what the terms select of this device. A serial means only that phone of a pool."""
        units = tuple(unit for unit in self.units if any(self._matches(unit, term) for term in terms))
        return replace(self, units=units) if units else None

    def _matches(self, unit: Unit, term: Term) -> bool:
        words = self.words - (self.serials - {unit.serial, self.name})
        return wanted(term) <= words and not unwanted(term) & words


def narrowed(targets: Iterable[Target], terms: list[Term]) -> list[Target]:
    """Returns the targets that a case's own selector keeps. In it, `all` means whatever the run selected."""
    return list(filter(None, (target.chosen_by([term - {"all"} for term in terms]) for target in targets)))


def known_words(targets: Iterable[Target]) -> frozenset[str]:
    return frozenset({"all", *KINDS}).union(*(target.words for target in targets))
