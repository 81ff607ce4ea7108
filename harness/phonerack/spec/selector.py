"""Device selectors: a comma means or, and a plus means and."""

from __future__ import annotations

from collections.abc import Iterable

from phonerack.errors import InputError

Term = frozenset[str]


def parse_selector(texts: Iterable[str], where: str) -> list[Term]:
    """A device is selected when it has every word of any one term."""
    terms = []
    for text in texts:
        for term in text.split(","):
            words = frozenset(word.strip() for word in term.split("+"))
            if "" in words:
                raise InputError(f"{where}: '{text}' has an empty selector. Write a name, a tag or 'all'.")
            terms.append(words)
    if not terms:
        raise InputError(f"{where}: the selector is empty. Write a name, a tag or 'all'.")
    return terms
