"""All the keys of a model's test, the rules between them, and the limits and thresholds that they imply."""

from __future__ import annotations

import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field

from phonerack.errors import InputError
from phonerack.spec.backends import BACKENDS
from phonerack.spec.declaration import Key, Names, always, if_added, if_higher, if_raised
from phonerack.spec.metrics import (
    ACCURACY,
    AGREEMENT,
    DEFAULT_THRESHOLD_POINTS,
    DROP,
    GROWTH_PERCENT,
    LATE,
    LEAST_GROWTH_MB,
    METRICS,
    Topic,
    metrics_needing,
)
from phonerack.spec.policy import Effort, Threshold
from phonerack.spec.runtime import RuntimeKeys
from phonerack.spec.schema import Count, Number, Text, validated
from phonerack.spec.slo import Case, checked_case
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.work import OutputKeys, SubjectKeys, default_providers

_NEEDED_KEYS = {
    "sustain_s": ("a sustained run", "300"),
    "period_ms": ("calls at a pace", "33.3"),
    "cache": ("a load from the compiled cache", "true"),
}
MAX_RUNS = 1_000_000  # their times must fit a phone's Java heap
Runs = Annotated[Count, Field(le=MAX_RUNS)]


def _scorer_name(name: str) -> str:
    file, _, function = name.rpartition(":")
    if name not in ("top1", "top5") and not (file.endswith(".py") and function.isidentifier()):
        raise ValueError(f"'{name}' is not a scorer. Write top1, top5 or FILE.py:FUNCTION.")
    return name


class ModelKeys(SloKeys, OutputKeys, SubjectKeys):
    """A key that changes what runs belongs in `SubjectKeys`. Those here say how long it runs, and how it is judged."""

    main_key, example = "model", "model: models/kws.onnx"
    ab_keys: ClassVar[set[str]] = {"runs", "warmup", "sustain_s", "regression", "tolerance", "turns"}

    warmup: Annotated[Runs | None, Key("How many calls each launch makes before timing starts.")] = None
    runs: Annotated[
        Annotated[Runs, Field(ge=1)] | None, Key("How many timed calls each launch makes.", tighter=if_raised)
    ] = None
    sustain_s: Annotated[
        Annotated[Number, Field(ge=1, le=24 * 3600)] | None,
        Key(
            "Also runs the model without a break for this many seconds, to show throttling and leaks.",
            tighter=if_higher,
        ),
    ] = None
    detached: Annotated[bool, Key("Lets the phone go on measuring without adb.")] = False
    profile: Annotated[bool, Key("Keeps the operator profile even when the test passes.", tighter=always)] = False
    energy: Annotated[bool, Key("Measures energy even when there is no limit on it.", tighter=if_added)] = False
    cache: Annotated[bool, Key("Also measures a load from the runtime's compiled cache.", tighter=if_added)] = False
    reference: Annotated[
        Text | None,
        Key("Another model, whose outputs on this machine's CPU are the right ones.", Names.MODEL, if_added),
    ] = None
    dataset: Annotated[
        Text | None, Key("A file or folder of samples on which accuracy is measured.", Names.DATA, if_added)
    ] = None
    """Without `inputs`, its first sample is also the subject's inputs, and so is in the fingerprint."""
    scorer: Annotated[
        Annotated[Text, AfterValidator(_scorer_name)] | None,
        Key("How the dataset is scored: top1, top5 or FILE.py:FUNCTION.", Names.SCORER),
    ] = None

    @classmethod
    def subject_keys(cls) -> Collection[str]:
        return SubjectKeys.model_fields

    @classmethod
    def for_baseline(cls, data: dict[str, Any], changes: dict[str, Any], origin: Origin) -> dict[str, Any]:
        changes = {"providers" if key == "provider" else key: one for key, one in changes.items()}  # a call's spelling
        validated(cls, changes, origin)
        left_out = {"expected", "reference", "scorer"}
        if "providers" in changes:  # options belong to their provider
            left_out.add("provider_options")
        return super().for_baseline({key: one for key, one in data.items() if key not in left_out}, changes, origin)

    @property
    def named_providers(self) -> tuple[str, ...] | None:
        return self.providers

    @property
    def runtime_keys(self) -> RuntimeKeys:
        return self.runtime

    @property
    def limits_the_split(self) -> bool:
        """Whether the test says for itself how much of the model may stay on the CPU."""
        return any(METRICS[name].topic is Topic.PLACEMENT for name in self.max)

    def providers_on(self, device_kind: str) -> tuple[str, ...]:
        return self.providers or default_providers(device_kind, self.model or "")

    def maxima(self) -> dict[str, float]:
        """A reference always gates, so if no limit uses it, the drop gets one."""
        is_unused = self.reference and self.dataset and not {DROP, AGREEMENT} & {*self.max, *self.min}
        return self.max | ({DROP: DEFAULT_THRESHOLD_POINTS} if is_unused else {})

    def default_thresholds(self, measured: Collection[str] | None) -> list[Threshold]:
        found = super().default_thresholds(self.stored_default_thresholds())
        found += [Threshold(METRICS[name], GROWTH_PERCENT, mb, True) for name, mb in LEAST_GROWTH_MB.items()]
        if self.dataset and (measured is None or ACCURACY in measured):  # a dataset without scores has no accuracy
            found.append(Threshold(METRICS[ACCURACY], DEFAULT_THRESHOLD_POINTS, is_default=True))
        return found

    def stored_default_thresholds(self) -> dict[str, float]:
        return dict.fromkeys(["first_token_ms", "tokens_per_s"] if self.generate else ["latency_p50_ms"], 3.0)

    def effort(self, device_kind: str, is_compared: bool) -> Effort:
        late_bounds = [self.max.get(LATE), self.min.get(LATE), self.regression.get(LATE) if is_compared else None]
        return replace(
            super().effort(device_kind, is_compared),
            warmup=self.warmup,
            runs=self.runs,
            sustain_s=self.sustain_s,
            is_detached=self.detached and device_kind == "android",
            wants_profile=self.profile,
            wants_energy=self.energy,
            wants_cache=self.cache,
            late_bound_percent=min((bound for bound in late_bounds if bound is not None), default=None),
        )

    @property
    def main_metric(self) -> str:
        return "latency_p50_ms"

    def among_other_subjects(self, data: dict[str, Any], origin: Origin) -> dict[str, Any]:
        is_other = data["model"] != self.model
        if is_other:
            self._require_a_check(origin)
        needs_original = bool(self.gates_on([DROP, AGREEMENT])) if self.dataset else is_other
        return data | {"reference": self.model} if needs_original and not (self.expected or self.reference) else data

    def _require_a_check(self, origin: Origin) -> None:
        """Raises InputError if nothing could show that another model is wrong."""
        has_accuracy_limit = bool({*self.max, *self.min} & set(metrics_needing("dataset")))
        if has_accuracy_limit or (self.check_outputs and (self.expected or self.reference or not self.dataset)):
            return
        if self.dataset:
            raise InputError(
                f"{origin.where('dataset')}: with a dataset, another model is judged by the limits on its accuracy, and"
                " there are none. Add a line such as 'min: {agreement_percent: 99}'."
            )
        raise InputError(
            f"{origin.where('check_outputs')}: with 'check_outputs: false', nothing would show that another model is"
            " wrong. Remove it, or add a 'dataset' with a limit on its accuracy."
        )

    def loosened_since(self, old: Self) -> list[str]:
        if self.limits_the_split and not old.limits_the_split and self.providers:
            return ["a limit on the nodes or partitions was added, so the CPU may now do most of the work"]
        return []

    def gates_on(self, metrics: Sequence[str]) -> list[tuple[str, str]]:
        """Returns the key and the metric of each limit and threshold that is written for one of these metrics."""
        written: dict[str, Mapping[str, float | None]] = {
            "max": self.max,
            "min": self.min,
            "regression": self.regression,
            "better": self.better,
        }
        return [(key, name) for key, bounds in written.items() for name in metrics if bounds.get(name) is not None]

    def check(self, origin: Origin) -> None:
        super().check(origin)
        if self.generate and self.outputs:
            raise InputError(
                f"{origin.where('outputs')}: with 'generate' the outputs are the tokens. Remove 'outputs'."
            )
        if self.generate and self.values:
            raise InputError(
                f"{origin.where('values')}: with 'generate' the token loop fills the inputs. Remove 'values'."
            )
        if self.expected and not (self.inputs or self.values):
            raise InputError(f"{origin.where('expected')}: 'expected' needs the 'inputs' that give it. Add them.")
        if self.generate and self.state:
            raise InputError(
                f"{origin.where('state')}: with 'generate' the token loop carries the state. Remove 'state'."
            )
        if self.generate and self.generate.encoder and self.cache:
            raise InputError(
                f"{origin.where('cache')}: a cached load is measured for one model, and 'generate' has two. Remove"
                " 'cache', and give it to a test of the encoder alone."
            )
        self._check_needed_keys(origin)
        self._check_accuracy_keys(origin)
        if self.provider_options:
            self._check_provider_options(origin)
        self.others(origin)  # so that a fault in one of them is found as the file is read

    def others(self, origin: Origin) -> list[ModelCase]:
        """Returns a case for each entry of `alongside`."""
        cases = []
        for index, other in enumerate(self.alongside):
            data = other.model_dump(exclude_unset=True, exclude={"provider"}) | {"providers": [other.provider]}
            cases.append(checked_case(ModelKeys, "alongside", data, origin.only_within("alongside", index)))
        return cases

    def _check_provider_options(self, origin: Origin) -> None:
        if not self.providers:
            where = origin.where("provider_options")
            raise InputError(f"{where}: each provider has its own options. Add 'providers' to say whose these are.")
        for row in BACKENDS:  # no model has been read yet, so any of them may be its backend
            if row.options_check:
                pkgutil.resolve_name(f"phonerack.subjects.model.backends.{row.name}.{row.options_check}")(self, origin)

    def _check_needed_keys(self, origin: Origin) -> None:
        for needed, (what, example) in _NEEDED_KEYS.items():
            if not getattr(self, needed) and (places := self.gates_on(metrics_needing(needed))):
                where = origin.where(*places[0])
                raise InputError(f"{where}: this limit needs {what}. Add a line such as '{needed}: {example}'.")

    def _check_accuracy_keys(self, origin: Origin) -> None:
        if self.reference and self.expected:
            raise InputError(
                f"{origin.where('reference')}: 'reference' and 'expected' both say what is right. Keep one."
            )
        if self.dataset:
            if self.generate:
                raise InputError(f"{origin.where('dataset')}: a dataset cannot be used with 'generate'. Remove one.")
            return
        add_one = "Add a line such as 'dataset: eval.npz'."
        if self.scorer:
            raise InputError(f"{origin.where('scorer')}: a scorer needs samples to score. {add_one}")
        if self.reference and not self.check_outputs:
            raise InputError(
                f"{origin.where('reference')}: with 'check_outputs: false' nothing would use it. {add_one}"
            )
        if places := self.gates_on(metrics_needing("dataset")):
            raise InputError(f"{origin.where(*places[0])}: {places[0][1]} is measured on a dataset. {add_one}")


ModelCase = Case[ModelKeys]


def cases_alongside(case: ModelCase) -> list[ModelCase]:
    """At an old commit, their files go back in time as the case's own do."""
    return [replace(other, redirect=case.redirect) for other in case.keys.others(case.origin)]


def make_case(name: str, data: dict[str, Any], origin: Origin, file: Path | None = None) -> ModelCase:
    return checked_case(ModelKeys, name, data, origin, file)
