"""`make bench`. Each module has a `run(folder)` that yields figures, most of them a ratio to a peer in the same run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def is_met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self) -> str:
        bars = {"at most": self.at_most, "at least": self.at_least}
        bar = ", ".join(f"{words} {number:g}" for words, number in bars.items() if number is not None)
        mark = "    " if not bar else "ok  " if self.is_met else "MISS"
        extra = "; ".join(filter(None, [bar, self.note]))
        return f"{mark} {self.what}: {self.value:.4g} {self.unit}".rstrip() + (f" ({extra})" if extra else "")
