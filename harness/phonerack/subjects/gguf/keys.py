"""The keys and the metrics of a GGUF model's test."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import Key, Names, always, if_added, if_higher, if_raised
from phonerack.spec.metrics import (
    AGREEMENT,
    DIVERGENCE,
    GROWTH_PERCENT,
    LEAST_GROWTH_MB,
    METRICS,
    PROMPT_RATE,
    Metric,
    metrics_needing,
)
from phonerack.spec.policy import Effort, Threshold
from phonerack.spec.runtime import RuntimeKeys
from phonerack.spec.schema import Count, Keys, Number, OneOrMore, Text
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.keys import Environment, Word

ProviderName = Literal["cpu", "vulkan", "opencl", "hexagon"]
MAX_DIVERGENCE = 0.05
"""Two sets of predictions that differ by more than this are not those of one model."""
SLOWDOWN = "sustained_slowdown_percent"
_METRICS = (
    *metrics_needing("generate"), *metrics_needing("energy"), *LEAST_GROWTH_MB, DIVERGENCE, AGREEMENT, SLOWDOWN,
    "peak_memory_mb", "battery_temperature_c", "cpu_fallback_nodes",
)  # fmt: skip
_OUR_FLAGS = (
    "-m", "--model", "-p", "--n-prompt", "-n", "--n-gen", "-pg", "-d", "--n-depth", "-r", "--repetitions", "-t",
    "--threads", "-o", "--output", "-oe", "--output-err", "-dev", "--device", "-hf", "-hfr", "--hf-repo",
)  # fmt: skip


def is_gguf(model: object) -> bool:
    return str(model).lower().endswith(".gguf")


class Tokens(Keys):
    prompt_tokens: Annotated[Count, Field(ge=1, le=1_000_000), Key("How many tokens the prompt has.")] = 128
    new_tokens: Annotated[Count, Field(ge=1, le=100_000), Key("How many tokens are generated after the prompt.")] = 32


class GgufKeys(SloKeys):
    main_key, example = "model", "model: chat.gguf"
    ab_keys: ClassVar[set[str]] = {"runs", "sustain_s", "regression", "reference", "dataset", "check_outputs"}

    model: Annotated[
        Text | None,
        Key(
            "A .gguf file, or the first part of a split one, or hf://org/repo/path.",
            Names.MODEL,
            always,
            is_tunable=True,
        ),
    ] = None
    providers: Annotated[
        OneOrMore[Annotated[ProviderName, BeforeValidator(lambda name: str(name).lower())]] | None,
        Key(
            "The devices of llama.cpp to test. The default is cpu.",
            tighter=lambda old, new: set(old or ["cpu"]) <= set(new or ["cpu"]),
            is_tunable=True,
        ),
    ] = None
    threads: Annotated[
        Annotated[Count, Field(ge=1, le=1024)] | None,
        Key("How many threads llama.cpp uses.", tighter=always, is_tunable=True),
    ] = None
    generate: Annotated[Tokens, Key("The lengths of the prompt and of the answer.")] = Field(default_factory=Tokens)
    flags: Annotated[
        dict[Text, Word], Key("Further flags of llama-bench, such as {-fa: 1}.", tighter=always, is_tunable=True)
    ] = Field(default_factory=dict)
    env: Environment = Field(default_factory=dict)
    runtime: Annotated[RuntimeKeys, Key("Which build of llama.cpp to use.", tighter=always)] = Field(
        default_factory=RuntimeKeys
    )
    runs: Annotated[
        Annotated[Count, Field(ge=1, le=1000)],
        Key("How often each launch times the prompt and the answer.", tighter=if_raised),
    ] = 3
    sustain_s: Annotated[
        Annotated[Number, Field(ge=1, le=24 * 3600)] | None,
        Key("Also generates without a break for about this many seconds, to show throttling.", tighter=if_higher),
    ] = None
    energy: Annotated[bool, Key("Measures energy even when there is no limit on it.", tighter=if_added)] = False
    check_outputs: Annotated[
        bool, Key("Whether its predictions must match those that it makes on this machine.", tighter=if_added)
    ] = True
    reference: Annotated[
        Text | None, Key("The model that it was quantised from, which runs on this machine.", Names.MODEL, if_added)
    ] = None
    dataset: Annotated[
        Text | None, Key("A text file on which it is compared with the reference.", Names.DATA, if_added)
    ] = None

    @classmethod
    def kind_name(cls) -> str:
        return "gguf"

    @classmethod
    def claims(cls, data: Mapping[str, Any]) -> bool:
        return is_gguf(data.get("model"))

    @classmethod
    def subject_keys(cls) -> Collection[str]:
        return ("model", "providers", "threads", "generate", "flags", "env", "runtime")

    @classmethod
    def for_baseline(cls, data: dict[str, Any], changes: dict[str, Any], origin: Origin) -> dict[str, Any]:
        changes = {"providers" if key == "provider" else key: one for key, one in changes.items()}  # a call's spelling
        return super().for_baseline(data, changes, origin)

    @property
    def named_providers(self) -> tuple[str, ...] | None:
        return self.providers

    @property
    def runtime_keys(self) -> RuntimeKeys:
        return self.runtime

    @property
    def main_metric(self) -> str:
        return "tokens_per_s"

    def providers_on(self, device_kind: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.providers or ["cpu"]))

    def providers_to_race(self, device_kind: str) -> tuple[str, ...]:
        return get_args(ProviderName)

    def among_other_subjects(self, data: dict[str, Any], origin: Origin) -> dict[str, Any]:
        return data | {"reference": self.reference or self.model}

    def metric(self, name: str) -> Metric:
        if name not in _METRICS:
            raise ValueError(f"a GGUF model has no metric '{name}'. {suggest(name, _METRICS)}")
        return METRICS[name]

    def maxima(self) -> dict[str, float]:
        """A reference always gates, so if no limit uses it, the divergence gets one."""
        is_unused = self.reference and not {DIVERGENCE, AGREEMENT} & {*self.max, *self.min}
        return self.max | ({DIVERGENCE: MAX_DIVERGENCE} if is_unused else {})

    def default_thresholds(self, measured: Collection[str] | None) -> list[Threshold]:
        sizes = [name for name in LEAST_GROWTH_MB if measured is None or name in measured]  # Android 7 has no memory
        growth = [Threshold(METRICS[name], GROWTH_PERCENT, LEAST_GROWTH_MB[name], True) for name in sizes]
        return super().default_thresholds(["tokens_per_s", PROMPT_RATE]) + growth

    def effort(self, device_kind: str, is_compared: bool) -> Effort:
        effort = super().effort(device_kind, is_compared)
        return replace(effort, runs=self.runs, sustain_s=self.sustain_s, wants_energy=self.energy)

    def loosened_since(self, old: Self) -> list[str]:
        is_added = "cpu_fallback_nodes" in self.max.keys() - old.max.keys() and self.providers
        return ["a limit on the CPU's layers was added, so the CPU may now do most of the work"] if is_added else []

    def check(self, origin: Origin) -> None:
        super().check(origin)
        if not is_gguf(self.model):
            raise InputError(f"{origin.where('model')}: a GGUF model can stand only beside another. Use two files.")
        if self.threads is None:
            raise InputError(
                f"{origin.where('model')}: a GGUF model needs 'threads', because llama.cpp's default can be a hundred"
                " times slower on a phone. Give what your app uses, such as 4."
            )
        for flag, value in self.flags.items():
            self._check_flag(flag, value, origin.where("flags", flag))
        gated = {
            *self.max,
            *self.min,
            *self.better,
            *(name for name, one in self.regression.items() if one is not None),
        }
        if SLOWDOWN in gated and not self.sustain_s:
            raise InputError(
                f"{origin.where()}: {SLOWDOWN} needs a sustained run. Add a line such as 'sustain_s: 120'."
            )
        if (self.dataset or gated & {DIVERGENCE, AGREEMENT}) and not self.reference:
            raise InputError(
                f"{origin.where('dataset')}: quality is measured against another model. Name the one that this was"
                " quantised from, as in 'reference: chat.f16.gguf'."
            )

    def _check_flag(self, flag: str, value: str, where: str) -> None:
        if not flag.startswith("-"):
            raise InputError(f"{where}: write the flag with its dashes, as in {{-fa: 1}}.")
        if flag in _OUR_FLAGS:
            raise InputError(
                f"{where}: phonerack gives {flag} itself. Use 'threads', 'generate', 'runs' or 'providers'."
            )
        if "," in value or re.fullmatch(r"\d+-\d+([+*]\d+)?", value):
            raise InputError(f"{where}: llama-bench would run a test for each value of {flag}. Give one value.")
