"""Whether a GGUF model predicts what it should: as it does on this machine, as its reference, and as its old side.

llama-perplexity first writes the right predictions for a text on this machine, and then compares the device's.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from phonerack.devices.files import DeviceFiles
from phonerack.errors import InputError, Unavailable
from phonerack.interfaces.kind import ComparingCheck, DeviceTest, Draft, OutputChanges, OutputsCheck, Sides
from phonerack.measure.launcher import EarlyVerdict, LastLaunches
from phonerack.measure.series import Series
from phonerack.spec.metrics import AGREEMENT, BYTES_PER_MB, DIVERGENCE
from phonerack.subjects.command.builds import Tree
from phonerack.subjects.command.programs import ProgramFailed, Programs
from phonerack.subjects.command.script import Invocation, ProgramRun
from phonerack.subjects.gguf import builds, logs
from phonerack.subjects.gguf.keys import MAX_DIVERGENCE, GgufKeys
from phonerack.subjects.gguf.launcher import GgufLauncher
from phonerack.subjects.gguf.models import GgufModel, find_gguf
from phonerack.subjects.gguf.subject import Gguf, Llama
from phonerack.support.cache import cache_dir, digest, file_sha256, made_once
from phonerack.support.files import check_file
from phonerack.support.paths import shown
from phonerack.verdict.accuracy import Estimate
from phonerack.verdict.evidence import Finding, NotApplicable

OUTPUTS = "the check of the outputs"
_OUR_TEXT = Path(__file__).with_name("text.txt")
_CONTEXT = ["-c", "128", "-b", "128"]
_SCORED_IN_CHUNK, _LEAST_CHUNKS = 63, 2
_MAX_PREDICTIONS_MB, _MAX_TEXT_MB = 500, 20
_TIMEOUT_S, _ATTEMPTS = 3600, 10
_SHARED_FLAGS = (
    "-ctk", "--cache-type-k", "-ctv", "--cache-type-v", "-fa", "--flash-attn", "-ngl", "--n-gpu-layers", "-ot",
    "--override-tensor", "-ncmoe", "--n-cpu-moe", "-ub", "--ubatch-size",
)  # fmt: skip
"""The flags that change what is computed, or where. llama-perplexity spells the others differently, or lacks them."""


@dataclass(frozen=True)
class Oracle:
    """A model whose predictions on this machine's CPU count as the right ones for a text."""

    model: GgufModel
    build: Tree
    text: Path
    where: str

    @property
    def chunks(self) -> int:
        """Each token's prediction takes two bytes for every word of the vocabulary, and all go to the device."""
        fitting = _MAX_PREDICTIONS_MB * BYTES_PER_MB // (2 * _SCORED_IN_CHUNK * max(self.model.facts["vocabulary"], 1))
        return _LEAST_CHUNKS if self.text == _OUR_TEXT else max(int(fitting), _LEAST_CHUNKS)

    @property
    def identity(self) -> str:
        return digest(self.model.sha256, file_sha256(self.text), self.chunks)

    def predictions(self, test: DeviceTest[GgufKeys]) -> Path:
        name = digest(self.identity, {name: file_sha256(path) for name, path in self.build.items()})
        return made_once(cache_dir("predictions") / name, lambda target: self._write(test, target), test.progress)

    def _write(self, test: DeviceTest[GgufKeys], target: Path) -> None:
        test.progress(f"computing the predictions of {self.model.name} on this machine")
        llama = Llama(self.build, {}, DeviceFiles(test.host))
        links = llama.links(self.model.by_link_name | {"text.txt": self.text}, "the model")
        arguments = ["-m", next(iter(links)), "-t", str(min(os.cpu_count() or 1, 8)), "-dev", "none", "-f", "text.txt"]
        arguments += [*_CONTEXT, "--chunks", str(self.chunks), "--kl-divergence-base", str(target)]
        try:
            programs = Programs(test.host, self.where, _TIMEOUT_S, LastLaunches())
            output = _run_to_the_end(programs, llama.invocation(builds.PERPLEXITY, arguments, links)).output
        except ProgramFailed as failure:
            said = logs.first_error(failure.output) or str(failure)
            if "error loading model" in said:
                raise logs.unloadable(said, test.host.name, self.model.name) from None
            raise Unavailable(
                f"{self.where}: llama.cpp on this machine cannot run {self.model.name}: {said}\nInstall a newer one."
            ) from None
        if found := re.search(r"tokenizes to only (\d+)", output):
            raise InputError(
                f"{self.where}: {shown(self.text)} has {found[1]} tokens, and needs 256. Use a longer text."
            )
        if not re.search(r"Final estimate: PPL = \d", output):
            message = f"{self.model.name} predicts no numbers, even on this machine's CPU. Convert it again."
            raise EarlyVerdict(Finding("fail", "output", message))


class QualityCheck(ComparingCheck[GgufKeys, GgufLauncher], OutputsCheck[GgufKeys, GgufLauncher]):
    names = (OUTPUTS,)

    def __init__(self, test: DeviceTest[GgufKeys], subject: Gguf, draft: Draft) -> None:
        super().__init__(test, draft)
        keys, where = test.case.keys, test.case.origin.where
        # A build that is under test must not be its own judge, if there is another.
        self._build = builds.build_on_path() or subject.on_host
        self._own = Oracle(subject.model, self._build, _OUR_TEXT, where("model")) if keys.check_outputs else None
        self._reference = self._oracle_of_reference(subject) if keys.reference else None
        if (self._own or self._reference) and not self._build:
            raise InputError(
                f"{where('model')}: its outputs are checked against llama.cpp on this machine, and llama-bench and"
                " llama-perplexity are not on PATH. Install llama.cpp from conda-forge or Homebrew."
            )
        if (self._own or self._reference) and not subject.model.facts["vocabulary"]:
            raise InputError(
                f"{where('model')}: {subject.name} has no tokenizer, so no text can check it. Convert it again, or"
                " add 'check_outputs: false'."
            )
        if self._reference:
            self._reference.predictions(test)  # so that a text which is too short costs no device's time
            self.identity = self._reference.identity
        self._measured: dict[tuple[int, Path], logs.Closeness] = {}

    @contextlib.contextmanager
    def around(self, main: Series[GgufLauncher]) -> Iterator[None]:
        """It comes before the timed launches, because the speed of wrong outputs is of no interest."""
        launcher = main.launcher
        if self._own:
            self._require_same_as_here(launcher, self._own)
            self.draft.add(OUTPUTS)
        else:
            self.draft.evidence.append((OUTPUTS, NotApplicable("the test has 'check_outputs: false'")))
        if self._reference:
            self._keep_quality(launcher, self._reference)
        yield

    def compare(self, sides: Sides[GgufLauncher]) -> dict[str, Estimate]:
        old = sides.old.launcher
        if self._reference and _has_same_words(old.subject.model, self._reference.model):
            sides.patiently(lambda: old.metrics.update(_values(self._closeness(old, self._reference))))
        return {}

    def changes(self, sides: Sides[GgufLauncher]) -> OutputChanges:
        old, new = sides.old.launcher.subject, sides.new.launcher
        if self._own is None or self._reference:
            return OutputChanges({}, [], [])
        if not _has_same_words(old.model, new.subject.model):
            return OutputChanges({}, [f"its vocabulary is not that of {sides.old_name}"], ["logits"])
        build = old.on_host if self.test.target.kind == "host" else self._build
        divergence = self._closeness(new, replace(self._own, model=old.model, build=build)).divergence.value
        text = f"its predictions differ from those of {sides.old_name}, with a KL divergence of {divergence:.3g}"
        is_same = divergence <= MAX_DIVERGENCE
        return OutputChanges(
            {"logits": {DIVERGENCE: divergence}}, [] if is_same else [text], [] if is_same else ["logits"]
        )

    def why_unjudged(self, names: list[str]) -> str:
        return "Nothing has judged the new ones. Name the original model as the 'reference', and limit kl_divergence."

    def _oracle_of_reference(self, subject: Gguf) -> Oracle:
        case, text = self.test.case, _OUR_TEXT
        where = case.origin.where("reference")
        reference = find_gguf(case.keys.reference or "", where, case.path, self.test.progress)
        if not _has_same_words(reference, subject.model):
            raise InputError(
                f"{where}: {reference.name} has another vocabulary than {subject.name}, so their predictions cannot be"
                " compared. Name the model that it was quantised from."
            )
        if case.keys.dataset:
            text, where = case.path(case.keys.dataset), case.origin.where("dataset")
            check_file(text, f"{where}: the text", "Put some pages of text into it.")
            _require_text(text, where)
        return Oracle(reference, self._build, text, where)

    def _require_same_as_here(self, launcher: GgufLauncher, oracle: Oracle) -> None:
        subject, device = launcher.subject, launcher.leased.device
        is_as_here = device.kind == "host" and subject.provider == "cpu" and launcher.llama.tree == oracle.build
        if is_as_here and not (subject.settings["env"] or _shared_flags(subject.settings["flags"])):
            oracle.predictions(self.test)  # they are the oracle's own, and must only be numbers
        elif (found := self._closeness(launcher, oracle)).divergence.value > MAX_DIVERGENCE:
            message = (
                f"{device.name}: {launcher.label} predicts other tokens than it does on this machine's CPU. The KL"
                f" divergence is {found.divergence.value:.3g}, over {MAX_DIVERGENCE}, and"
                f" {found.agreement_percent.value:.0f} % of the top tokens agree. Check the build and 'flags'."
            )
            raise EarlyVerdict(Finding("fail", "output", message), check=OUTPUTS)

    def _keep_quality(self, launcher: GgufLauncher, oracle: Oracle) -> None:
        found = self._closeness(launcher, oracle)
        launcher.metrics |= _values(found)
        estimates = {DIVERGENCE: found.divergence, AGREEMENT: found.agreement_percent}
        with oracle.predictions(self.test).open("rb") as file:
            chunks = int.from_bytes(file.read(20)[16:], "little")  # after its magic, its context and its vocabulary
        if oracle.text != _OUR_TEXT and chunks == oracle.chunks:
            self.draft.notes.append(f"only the first {128 * chunks} tokens of {oracle.text.name} were used")
        self.draft.subject_details["accuracy"] = {
            "samples": _SCORED_IN_CHUNK * chunks,
            "dataset_sha256": file_sha256(oracle.text),
            "scorer": None,
            "reference": oracle.model.name,
            "identity": oracle.identity,
            "intervals": {name: [one.low, one.high] for name, one in estimates.items()},
        }

    def _closeness(self, launcher: GgufLauncher, oracle: Oracle | None) -> logs.Closeness:
        """Raises EarlyVerdict if the launcher's predictions are no numbers."""
        assert oracle is not None
        key = id(launcher.llama), (predictions := oracle.predictions(self.test))
        if key not in self._measured:
            self.test.progress(f"comparing the predictions of {launcher.label} with those of {oracle.model.name}")
            links = launcher.links | launcher.llama.links({"predictions": predictions}, "the right predictions")
            arguments = [*launcher.common_arguments(), *_shared_flags(launcher.subject.settings["flags"]), *_CONTEXT]
            arguments += ["--kl-divergence-base", "predictions", "--kl-divergence"]
            programs = replace(launcher.programs, timeout_s=max(launcher.programs.timeout_s or 0, _TIMEOUT_S))
            with launcher.blaming():
                run = _run_to_the_end(programs, launcher.llama.invocation(builds.PERPLEXITY, arguments, links))
            device = launcher.leased.device.name
            if (found := logs.closeness(run.output)) is None:
                raise Unavailable(f"{device}: {builds.PERPLEXITY} compared nothing. It ended:\n{run.tail}")
            if not found.is_finite:
                raise EarlyVerdict(Finding("fail", "output", f"{device}: {launcher.label} predicts NaN"), check=OUTPUTS)
            self._measured[key] = found
        return self._measured[key]


def _run_to_the_end(programs: Programs, invocation: Invocation) -> ProgramRun:
    """llama-perplexity logs from another thread, and can exit before that has written its result or its error.

    A run that failed is repeated only to learn why, so it stays a failure.
    """
    failure: ProgramFailed | None = None
    for _ in range(_ATTEMPTS):
        try:
            run = programs.run(invocation)
        except ProgramFailed as error:
            failure = error
            if error.status != 1 or logs.first_error(error.output):
                break
        else:
            if failure:
                break
            if logs.has_ending(run.output):
                return run
    raise failure or Unavailable(f"{programs.device.name}: {builds.PERPLEXITY} gave no result. It ended:\n{run.tail}")


def _values(found: logs.Closeness) -> dict[str, float]:
    return {DIVERGENCE: found.divergence.value, AGREEMENT: found.agreement_percent.value}


def _shared_flags(flags: Mapping[str, str]) -> list[str]:
    return [word for pair in flags.items() if pair[0] in _SHARED_FLAGS for word in pair]


def _has_same_words(one: GgufModel, other: GgufModel) -> bool:
    return bool(one.facts["vocabulary_sha256"] == other.facts["vocabulary_sha256"])


def _require_text(path: Path, where: str) -> None:
    if path.stat().st_size > _MAX_TEXT_MB * BYTES_PER_MB:
        raise InputError(f"{where}: {shown(path)} has over {_MAX_TEXT_MB} MB. A few pages of text are enough.")
    try:
        path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{where}: {shown(path)} is not UTF-8 text. Save it as UTF-8.") from None
