"""A kind of subject that lives outside the package, to show that the gate needs to know nothing of it.

    scores: game.json          # such as {"frame_ms": 12, "frames_per_s": 80}
    max: {frame_ms: 20}

A launch reports the file's numbers, as slow and as noisy as its device is. So its metrics are known only then.
"""

import contextlib
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from phonerack import kinds
from phonerack.devices.base import StoredFile
from phonerack.history.sides import Description
from phonerack.interfaces.kind import Check, Kind, Subject
from phonerack.measure.launch import Reading
from phonerack.measure.launcher import EarlyVerdict, Launcher
from phonerack.spec.declaration import Key, Names, always
from phonerack.spec.metrics import Metric
from phonerack.spec.schema import Text
from phonerack.spec.slo_keys import SloKeys
from phonerack.support.cache import file_sha256
from phonerack.support.files import check_file
from phonerack.verdict.evidence import Finding


class ToyKeys(SloKeys):
    main_key, example = "scores", "scores: game.json"

    scores: Annotated[Text | None, Key("A JSON file of the numbers to report.", Names.MODEL, always)] = None

    def metric(self, name):
        return Metric(name, name, higher_is_better=name.endswith("_per_s"), has_column=True)


@dataclass(frozen=True)
class Toy(Subject):
    path: Path
    provider = ""

    @property
    def name(self):
        return self.path.name

    @property
    def sha256(self):
        return file_sha256(self.path)

    def describe(self, device_kind):
        return Description({}, {"scores": self.path})


class ToyLauncher(Launcher):
    def __init__(self, toy, leased, effort):
        super().__init__(leased, effort, toy.name)
        self._toy, self._chance = toy, random.Random(toy.sha256)
        leased.files.put([StoredFile(toy.sha256, toy.path, "the scores")])

    def launch(self, plan):
        start = self.leased.await_ready()
        scores = json.loads(self._toy.path.read_bytes())
        if "crash" in scores:
            raise EarlyVerdict(Finding("fail", "crash", scores["crash"]))
        slowdown = getattr(self.leased.device, "slowdown", 1) * self._chance.uniform(1, 1.005)
        metrics = {name: one / slowdown if name.endswith("_per_s") else one * slowdown for name, one in scores.items()}
        return self.leased.launch_since(start, Reading(metrics))


class IsPositive(Check):
    """A check of its own, which looks at the launches once they have been made."""

    names = ("the check of the signs",)

    @contextlib.contextmanager
    def around(self, main):
        yield
        negative = [name for name, value in main.metrics().items() if value < 0]
        self.draft.add(self.names[0], [Finding("fail", "output", f"{name} is negative") for name in negative])


class ToyKind(Kind):
    def prepare(self, case, provider, default_runtime, progress):
        path = case.path(case.keys.scores)
        check_file(path, f"{case.origin.where('scores')}: the file", "Check its path.")
        return Toy(path)

    def restore(self, stored, origin):
        return Toy(stored.copy("scores"))

    def set_up(self, subject, leased, effort):
        return ToyLauncher(subject, leased, effort)

    def checks(self, test, subject, draft):
        return [IsPositive(test, draft)]


kinds.register(ToyKeys, ToyKind)
