"""The timed launches of a GGUF model. Each runs llama-bench twice: for the prompt, and for the tokens after it."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from shlex import join
from typing import Self

from phonerack.devices.remote.link import CALL_TIMEOUT_S
from phonerack.errors import InputError, Unavailable
from phonerack.measure.launch import Launch, Monitor, Plan
from phonerack.measure.launcher import EarlyVerdict, Launcher, LeasedDevice
from phonerack.spec.metrics import BYTES_PER_MB, DIVERGENCE, METRICS, PROMPT_RATE
from phonerack.spec.policy import Effort
from phonerack.subjects.command.programs import DEFAULT_TIMEOUT_S, NO_MEMORY, ProgramFailed, Programs
from phonerack.subjects.command.script import Invocation, ProgramRun
from phonerack.subjects.gguf import logs
from phonerack.subjects.gguf.builds import BENCH
from phonerack.subjects.gguf.keys import SLOWDOWN
from phonerack.subjects.gguf.subject import DEVICES, Gguf, Llama
from phonerack.subjects.model.launch.sustain import slowdown_percent
from phonerack.support.json_type import Json
from phonerack.verdict.evidence import Finding

_MEMORY_SHARE = 0.8  # the system needs the rest
_MAX_SUSTAINED_RUNS, _POINTS = 100_000, 300

Lengths = tuple[int, int, int]
"""The tokens of a test of llama-bench: those of its prompt, its new ones, and those that are in its cache already."""


class GgufLauncher(Launcher):
    def __init__(self, subject: Gguf, leased: LeasedDevice, effort: Effort) -> None:
        super().__init__(leased, effort, f"{subject.name} on {subject.provider}")
        self.subject, lengths = subject, subject.settings["generate"]
        self._prompt: Lengths = (lengths["prompt_tokens"], 0, 0)
        self._answer: Lengths = (0, lengths["new_tokens"], lengths["prompt_tokens"])
        tree = subject.build_for(leased.device)
        self._require_memory()
        self.llama = Llama(tree, subject.settings["env"], leased.files)
        self.programs = Programs(leased.device, subject.origin.where("runtime"), effort.timeout_s, leased.launched)
        self.links = self.llama.links(subject.model.by_link_name, "the model")
        self.metrics["model_size_mb"] = subject.model.size_bytes / BYTES_PER_MB
        self.why_missing |= {name: METRICS[name].why_missing for name in (DIVERGENCE, SLOWDOWN)}
        self.why_missing |= dict.fromkeys(("peak_memory_mb", "model_memory_mb"), NO_MEMORY)
        self.layers: list[str] = []
        self._floor_mb, self._answer_s = 0.0, 1.0
        self._points: list[Json] = []

    def prove(self) -> None:
        """With no test to run, llama-bench loads no model, which shows how much memory it needs by itself."""
        with self.blaming():
            self._floor_mb = self.programs.run(self._bench([(0, 0, 0)], 1)).usage.get("peak_memory_mb", 0)
            if self.subject.provider != "cpu":
                self._require_provider(self.programs.run(self._bench([(0, 1, 0)], 1)))
        self.metrics["cpu_fallback_nodes"] = len(self.layers) - self.layers.count(DEVICES[self.subject.provider])

    def launch(self, plan: Plan) -> Launch:
        if plan.sustain_s:
            return self._sustained(plan.sustain_s)
        tests = [self._prompt, self._answer]
        launch, run = self._timed(self.programs, self._bench(tests, self.effort.runs or 1), plan.energy)
        prompts_s, answers_s = (self._samples_s(run, lengths) for lengths in tests)
        prompt_s, self._answer_s = statistics.median(prompts_s), statistics.median(answers_s)
        values = {
            "first_token_ms": 1000 * prompt_s,
            PROMPT_RATE: self._prompt[0] / prompt_s,
            "tokens_per_s": self._answer[1] / self._answer_s,
        }
        if peak_mb := run.usage.get("peak_memory_mb"):
            values |= {"peak_memory_mb": peak_mb, "model_memory_mb": max(peak_mb - self._floor_mb, 0)}
        samples = {
            "first_token_ms": [1000 * one for one in prompts_s],
            "tokens_per_s": [self._answer[1] / one for one in answers_s],
        }
        if monitor := launch.reading.monitor:  # an inference is one prompt with its answer
            monitor["runs"] = (monitor["load_end_ns"] - monitor["load_start_ns"]) / 1e9 / (prompt_s + self._answer_s)
        return replace(
            launch, reading=replace(launch.reading, metrics=values, raw=launch.reading.raw | {"samples": samples})
        )

    def follow(self, other: Self) -> None:
        self.effort = replace(self.effort, runs=other.effort.runs)

    def differences(self, old: Self) -> dict[str, str]:
        before, after = ({"providers": one.subject.provider} | one.subject.settings for one in (old, self))
        found = {
            f"'{key}'": f"'{key}' went from {before[key]} to {after[key]}" for key in after if before[key] != after[key]
        }
        if old.llama.sha256 != self.llama.sha256:
            found["the runtime"] = (
                f"the build of llama.cpp went from {old.llama.sha256[:12]} to {self.llama.sha256[:12]}"
            )
        if old.subject.sha256 != self.subject.sha256:
            found["the model"] = f"the model was {old.subject.name}"
        return found

    def details(self, launches: Sequence[Launch]) -> Json:
        details: Json = {"runtime": {"name": "llama.cpp", "version": self.llama.sha256[:12]}}
        return details | ({"sustained": self._points} if self._points else {})

    def common_arguments(self) -> list[str]:
        """Returns those that both of llama.cpp's programs take."""
        subject = self.subject
        return ["-m", next(iter(self.links)), "-t", str(subject.settings["threads"]), "-dev", DEVICES[subject.provider]]

    @contextlib.contextmanager
    def blaming(self) -> Iterator[None]:
        """Names the cause of a failure, if the program's log has one that is no crash."""
        subject, device = self.subject, self.leased.device.name
        try:
            yield
        except ProgramFailed as failure:
            said = logs.first_error(failure.output) or ""
            if "invalid device" in said:
                raise self._fallback(f"the build of llama.cpp on {device} finds no {subject.provider} device") from None
            if re.search(r"(invalid|unknown) (parameter|argument)|while handling argument", said):
                fix = "Check 'flags' against its --help. If the flag is ours, use a build from mid-2025 or later."
                raise InputError(
                    f"{subject.origin.where('flags')}: llama.cpp on {device} says: {said}\n{fix}"
                ) from None
            if "error loading model" in said:
                raise logs.unloadable(said, device, subject.name) from None
            raise

    def _bench(self, tests: Sequence[Lengths], runs: int) -> Invocation:
        """Each test has a process of its own, because one would run every combination of their lengths."""
        flags = [word for pair in self.subject.settings["flags"].items() for word in pair if word]
        arguments = [*self.common_arguments(), "-r", str(runs), "-o", "jsonl", "-v", *flags]
        one = self.llama.invocation(BENCH, arguments, self.links)
        each = (join(["-p", str(prompt), "-n", str(new), "-d", str(depth)]) for prompt, new, depth in tests)
        return replace(one, argv=["sh", "-c", " && ".join(f'"$@" {words}' for words in each), "sh", *one.argv])

    def _timed(self, programs: Programs, invocation: Invocation, energy: Monitor | None) -> tuple[Launch, ProgramRun]:
        with self.blaming():
            launch, run = programs.timed(self.leased, invocation, energy)
        if self.subject.provider != "cpu":
            self._require_provider(run)
        return launch, run

    def _samples_s(self, run: ProgramRun, lengths: Lengths) -> list[float]:
        if not (samples_ns := logs.samples_ns(run.output, *lengths)):
            message = f"{self.leased.device.name}: {BENCH} gave no sound record for {self.label}. It ended:\n{run.tail}"
            raise EarlyVerdict(Finding("error", "unavailable", message))
        return [sample_ns / 1e9 for sample_ns in samples_ns]

    def _sustained(self, sustain_s: float) -> Launch:
        """llama-bench takes a count and no time, so a device that throttles runs for longer."""
        runs = min(max(math.ceil(sustain_s / self._answer_s), 4), _MAX_SUSTAINED_RUNS)
        programs = replace(self.programs, timeout_s=(self.effort.timeout_s or DEFAULT_TIMEOUT_S) + 10 * sustain_s)
        launch, run = self._timed(programs, self._bench([self._answer], runs), None)
        times_s = self._samples_s(run, self._answer)
        points = [
            {"t_s": end_s, "latency_ms": 1000 * one}
            for end_s, one in zip(itertools.accumulate(times_s), times_s, strict=True)
        ]
        self._points, slowdown = points[:: 1 + len(points) // _POINTS], slowdown_percent(points)
        return replace(
            launch, reading=replace(launch.reading, metrics={} if slowdown is None else {SLOWDOWN: slowdown})
        )

    def _require_provider(self, run: ProgramRun) -> None:
        provider, device = self.subject.provider, self.leased.device.name
        self.layers = logs.layer_devices(run.output)
        if not self.layers:
            raise Unavailable(f"{device}: nothing shows that {provider} runs the model: the log assigns no layer.")
        if DEVICES[provider] not in self.layers:
            raise self._fallback(f"{provider} took no layer of {self.subject.name} on {device}: all ran on the CPU")

    def _fallback(self, refusal: str) -> EarlyVerdict:
        return EarlyVerdict(Finding("fail", "fallback", refusal), refusal=refusal)

    def _require_memory(self) -> None:
        """Raises Unavailable before the model is pushed to a device that would only thrash."""
        device, size_mb = self.leased.device, self.subject.model.size_bytes / BYTES_PER_MB
        said = (
            ""
            if device.kind == "host"
            else device.shell("cat /proc/meminfo", "reporting its memory", CALL_TIMEOUT_S).stdout
        )
        if (found := re.search(r"MemTotal: +(\d+)", said)) and size_mb > _MEMORY_SHARE * (
            total_mb := int(found[1]) * 1024 / BYTES_PER_MB
        ):
            raise Unavailable(
                f"{self.subject.name} has {size_mb:.0f} MB, and does not fit in the {total_mb:.0f} MB of memory of"
                f" {device.name}, so it was not pushed. Quantise it further, or narrow 'devices'."
            )
