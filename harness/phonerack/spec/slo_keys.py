"""The keys that every test has, whatever its subject."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import (
    Key,
    always,
    if_fewer,
    if_higher,
    if_lower,
    if_raised,
    if_wider,
)
from phonerack.spec.doubts import known_waiver
from phonerack.spec.metrics import DEFAULT_THRESHOLD_PERCENT, METRICS, Metric, Topic
from phonerack.spec.policy import Effort, Limit, Threshold
from phonerack.spec.runtime import RuntimeKeys
from phonerack.spec.schema import BadKey, Count, Keys, Number, OneOrMore, Text, ZeroOrMore, truth
from phonerack.spec.yaml_file import Origin


def _mark_name(name: str) -> str:
    if not name.isidentifier() or name.startswith("_") or name in ("parametrize", "skipif", "usefixtures"):
        raise ValueError(f"'{name}' cannot be a mark here. Use one plain word, such as nightly.")
    return name


def off_as_none(threshold: Any) -> Any:
    """`0` is a threshold, though it is also a word for false."""
    if threshold is None:
        raise ValueError("it is empty. Give a threshold, or write off.")
    is_off = threshold is False or (isinstance(threshold, str) and threshold.isalpha() and truth(threshold) is False)
    return None if is_off else threshold


def _digest(text: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{12,64}", text := text.strip().lower()):
        raise ValueError(
            f"'{text}' is not a digest such as sha256:3f2a91c07d4e. Run the test without this key, and copy the line"
            " that its message prints."
        )
    return text


ThresholdOrOff = Annotated[Annotated[Number, Field(ge=0)] | None, BeforeValidator(off_as_none)]


class SloKeys(Keys):
    """Each kind of subject has a subclass, which adds its own keys and overrides what it must of the methods."""

    main_key: ClassVar[str]
    """The key that names the subject, such as `model`. A test that has it is of this kind.

    Like every key, it has a default, because a base file or a case may leave it to another.
    """
    example: ClassVar[str]
    """A line with that key, for a test that lacks it."""
    needs_device: ClassVar[bool] = True
    """Without a device, each case is one test on this machine, whichever devices are selected."""
    is_built: ClassVar[bool] = False
    """Whether git seldom has its files, so that a `baseline` may stand in for those of the merge base."""
    max_pairs: ClassVar[int | None] = None
    """Where an A/B ends, if its launches are too long for the usual number."""
    ab_keys: ClassVar[set[str]] = {"regression", "turns"}
    """The keys that an A/B depends on, besides the subject's. A history makes it again when one of them changes."""

    devices: Annotated[
        OneOrMore[Text] | None,
        Key("The names or tags of the devices to run on. It narrows what --devices chose.", tighter=if_wider),
    ] = None
    marks: Annotated[
        ZeroOrMore[Annotated[Text, AfterValidator(_mark_name)]],
        Key("The pytest marks to give the test, for use with -m."),
    ] = ()
    launches: Annotated[
        Annotated[Count, Field(ge=1, le=1000)] | None,
        Key(
            "How many fresh processes vote on the limits. By default, there are as many as the verdict needs.",
            tighter=if_raised,
        ),
    ] = None
    timeout_s: Annotated[
        Annotated[Number, Field(gt=0, le=7 * 24 * 3600)] | None,
        Key("How many seconds one launch may take.", tighter=always),
    ] = None

    max: Annotated[
        dict[str, Number],
        Key(
            "The highest value that each metric may have, such as {latency_p90_ms: 30}.",
            tighter=if_lower,
            entry="the maximum",
        ),
    ] = Field(default_factory=dict)
    min: Annotated[
        dict[str, Number],
        Key(
            "The lowest value that each metric may have, such as {accuracy_percent: 95}.",
            tighter=if_higher,
            entry="the minimum",
        ),
    ] = Field(default_factory=dict)
    baseline: Annotated[
        dict[str, Any] | None,
        Key(
            "The keys in which the old side of a comparison differs, such as {model: old.onnx}.",
            tighter=lambda old, new: old is None,
        ),
    ] = None
    regression: Annotated[
        dict[str, ThresholdOrOff],
        Key(
            "How much worse each metric may get before a comparison fails, mostly in percent, or off. It is merged"
            " over the defaults.",
            tighter=if_lower,
            entry="the regression threshold",
        ),
    ] = Field(default_factory=dict)
    """A threshold that is off is None."""
    better: Annotated[
        dict[str, Annotated[Number, Field(ge=0)]],
        Key(
            "The least gain over the baseline, mostly in percent, such as {latency_p50_ms: 20}.",
            tighter=if_higher,
            entry="the least gain",
        ),
    ] = Field(default_factory=dict)
    turns: Annotated[
        bool | None,
        Key(
            "Whether the two sides of a comparison take turns in one process. By default they do if their runtime,"
            " provider, threads and session settings are equal."
        ),
    ] = None
    allow: Annotated[
        ZeroOrMore[Annotated[Text, AfterValidator(known_waiver)]],
        Key("The IDs of the doubts and readiness problems that this test waives.", tighter=if_fewer),
    ] = ()
    accept: Annotated[
        ZeroOrMore[Annotated[Text, AfterValidator(_digest)]],
        Key("The digest of one intended change, as the message of a failed comparison prints it.", tighter=if_fewer),
    ] = ()
    xfail: Annotated[
        Text | None,
        Key(
            "The reason for a known failure. It excuses the verdict fail, and never an error.",
            tighter=lambda old, new: bool(old) or not new,
        ),
    ] = None

    @field_validator("xfail")
    @classmethod
    def _false_is_no_reason(cls, reason: str | None) -> str | None:
        if reason is None or truth(reason) is False or reason.strip().lower() in ("", "none", "null"):
            return None
        return reason

    @model_validator(mode="after")
    def _limits_can_be_met(self) -> Self:
        for metric, floor in self.min.items():
            if floor > self.max.get(metric, floor):
                raise BadKey("min", f"the min of {metric} is above its max, {self.max[metric]:g}. Swap them.")
        return self

    @classmethod
    def kind_name(cls) -> str:
        """Histories store it."""
        return cls.main_key

    @classmethod
    def claims(cls, data: Mapping[str, Any]) -> bool:
        """Whether a test with these keys, which have not been validated yet, is of this kind."""
        return cls.main_key in data

    @classmethod
    def why_unknown(cls, key: str) -> str:
        if owner := next((kind for kind in SloKeys.__subclasses__() if key in kind.model_fields), None):
            return (
                f"'{key}' is a key of a test with '{owner.example}', and this one is like '{cls.example}'. Remove it."
            )
        return super().why_unknown(key)

    @classmethod
    def subject_keys(cls) -> Collection[str]:
        """Returns the keys that decide what runs. A change to any of them calls for an A/B."""
        return cls.model_fields.keys() - SloKeys.model_fields.keys()

    @classmethod
    def for_baseline(cls, data: dict[str, Any], changes: dict[str, Any], origin: Origin) -> dict[str, Any]:
        """Returns the keys of a test's `baseline`, given the test's own and those in which the baseline differs."""
        judging = ("baseline", "max", "min", "regression", "better")  # only the new side is judged
        return {key: value for key, value in data.items() if key not in judging} | changes

    def among_other_subjects(self, data: dict[str, Any], origin: Origin) -> dict[str, Any]:
        """Completes a setting of a race between several subjects, so that none wins by being wrong."""
        return data

    @property
    def main_metric(self) -> str | None:
        """The metric by which `tune` ranks, unless the user names one."""
        return next((one.metric.name for one in self.thresholds()), None)

    @property
    def subject_name(self) -> str:
        return str(getattr(self, self.main_key) or "")

    @property
    def named_providers(self) -> tuple[str, ...] | None:
        return None

    @property
    def runtime_keys(self) -> RuntimeKeys:
        return RuntimeKeys()

    def providers_on(self, device_kind: str) -> tuple[str, ...]:
        """A case has one test for each. A kind without providers has the empty name, or none where it cannot run."""
        return ("",)

    def providers_to_race(self, device_kind: str) -> tuple[str, ...]:
        """Returns those that `phonerack bench` tries."""
        return self.providers_on(device_kind)

    def metric(self, name: str) -> Metric:
        """Raises ValueError for a name that no subject of this kind can report."""
        if name not in METRICS:
            raise ValueError(f"unknown metric '{name}'. {suggest(name, METRICS)}")
        return METRICS[name]

    def check(self, origin: Origin) -> None:
        """Raises InputError if the keys do not fit together."""
        if not self.subject_name:
            raise InputError(f"{origin.where()}: no {self.main_key} is named. Add a line such as '{self.example}'.")
        for key in "max", "min", "regression", "better":
            for name in getattr(self, key):
                try:
                    self.metric(name)
                except ValueError as error:
                    raise InputError(f"{origin.where(key, name)}: {error}") from None
        if self.better and self.baseline is None:
            raise InputError(
                f"{origin.where('better')}: 'better' needs something to be better than. Add a line such as"
                " 'baseline: {providers: cpu}'."
            )
        for name, gain in self.better.items():
            if gain >= 100 and not (self.metric(name).higher_is_better or self.metric(name).difference_unit):
                fix = "The gain is 1 - new/old, so write 50 for twice as fast."
                raise InputError(f"{origin.where('better', name)}: {name} cannot fall by {gain:g} %. {fix}")

    def maxima(self) -> dict[str, float]:
        """Returns the limits under `max`, with any that apply by default."""
        return self.max

    def limits(self) -> tuple[Limit, ...]:
        maxima = [Limit(self.metric(name), value, False) for name, value in self.maxima().items()]
        return (*maxima, *(Limit(self.metric(name), value, True) for name, value in self.min.items()))

    def default_thresholds(self, measured: Collection[str] | None) -> list[Threshold]:
        """`measured` has the names of the test's metrics, or is None before its first launch."""
        return [Threshold(self.metric(name), DEFAULT_THRESHOLD_PERCENT, is_default=True) for name in measured or ()]

    def thresholds(self, measured: Collection[str] | None = None) -> list[Threshold]:
        """Returns the thresholds under `regression`, and the defaults that it does not mention."""
        found = {one.metric.name: one for one in self.default_thresholds(measured)}
        for name, percent in self.regression.items():
            if percent is None or is_never_reached(self.metric(name), percent):
                found.pop(name, None)
            else:
                found[name] = Threshold(self.metric(name), percent)
        return list(found.values())

    def stored_default_thresholds(self) -> dict[str, float]:
        """Returns the defaults that go into stored names. They must never change, whatever the real defaults do."""
        return {}

    def effort(self, device_kind: str, is_compared: bool) -> Effort:
        limited = {limit.metric.name for limit in self.limits()}
        compared = {threshold.metric.name for threshold in self.thresholds() if is_compared}
        judged = frozenset(limited | compared | self.better.keys())
        return Effort(launches=self.launches, timeout_s=self.timeout_s, judged_metrics=judged, has_limits=bool(limited))

    def loosened_since(self, old: Self) -> list[str]:
        """Names the ways in which the gate has become looser that no single key's declaration shows."""
        return []


def is_never_reached(metric: Metric, threshold: float) -> bool:
    """No accuracy can fall by 100 points, so such a threshold is the same as `off`."""
    return metric.topic is Topic.ACCURACY and threshold >= 100
