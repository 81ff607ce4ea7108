"""The keys of an SLO file. Each belongs to a test's subject, its effort or its policy."""

from __future__ import annotations

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from phonerack.errors import suggest
from phonerack.spec.declaration import (
    Key,
    Names,
    always,
    declared,
    if_added,
    if_fewer,
    if_higher,
    if_lower,
    if_raised,
    if_wider,
)
from phonerack.spec.doubts import known_waiver
from phonerack.spec.metrics import METRICS
from phonerack.spec.providers import known_provider
from phonerack.spec.runtime import RuntimeKeys
from phonerack.spec.schema import BadKey, Count, Keys, Number, OneOrMore, Text, ZeroOrMore, truth

MAX_RUNS = 1_000_000  # their times must fit a phone's Java heap
MIN_PERIOD_MS, MAX_PERIOD_MS = 0.001, 60_000
MAX_ALONGSIDE = 8


def known_metrics(limits: Any) -> Any:
    for name in limits if isinstance(limits, dict) else ():
        if name not in METRICS:
            raise BadKey(name, f"unknown metric '{name}'. {suggest(str(name), METRICS)}")
    return limits


def _settings_as_text(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {name: _setting_as_text(name, value) for name, value in settings.items()}


def _setting_as_text(name: Any, value: Any) -> Any:
    """The runtime takes text, reads only "1" as true, and does not complain of anything else."""
    if not isinstance(value, str | int | float):
        return value
    text = str(value)
    if name == "profiling_level" and text.lower() == "off":  # for QNN, this is the name of a level
        return text
    return {True: "1", False: "0", None: text}[truth(text)]


def _size_or_shape(value: Any) -> int | tuple[int, ...]:
    sizes = value if isinstance(value, list | tuple) else [value]
    if not all(str(size).isdecimal() for size in sizes):
        raise ValueError(f"expected a size such as 1, or a shape such as [1, 128], not {value!r}.")
    return tuple(map(int, sizes)) if sizes is value else int(value)


def _constant(value: Any) -> Any:
    """The model's input says later what type it has. A call may give numpy's arrays and numbers too."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(plain, list | tuple):
        return [_constant(item) for item in plain]
    if not isinstance(plain, str | int | float):
        seen = "nothing" if plain is None else repr(plain)
        raise ValueError(f"expected one value such as 16000, or a list such as [[1, 2]], not {seen}.")
    return plain


def _mark_name(name: str) -> str:
    if not name.isidentifier() or name.startswith("_") or name in ("parametrize", "skipif", "usefixtures"):
        raise ValueError(f"'{name}' cannot be a mark here. Use one plain word, such as nightly.")
    return name


def _scorer_name(name: str) -> str:
    file, _, function = name.rpartition(":")
    if name not in ("top1", "top5") and not (file.endswith(".py") and function.isidentifier()):
        raise ValueError(f"'{name}' is not a scorer. Write top1, top5 or FILE.py:FUNCTION.")
    return name


def _period(period_ms: float) -> float:
    if not MIN_PERIOD_MS <= period_ms <= MAX_PERIOD_MS:
        raise ValueError(
            f"{period_ms:g} is not from {MIN_PERIOD_MS:g} to {MAX_PERIOD_MS:,}. Give the time from one call to the"
            " next, such as 33.3 for 30 frames a second, or remove the key to run back to back."
        )
    return period_ms


def _few_enough(others: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(others) > MAX_ALONGSIDE:
        raise ValueError(f"it has {len(others)} models, and the limit is {MAX_ALONGSIDE}. Remove some.")
    return others


def _without_repeats(items: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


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


def _has_no_wider_bound(old: Tolerance, new: Tolerance) -> bool:
    """Tolerances of different kinds cannot be ranked."""
    was, now = old.model_dump(exclude_none=True), new.model_dump(exclude_none=True)
    return was.keys() == now.keys() and all(declared(Tolerance, name).tighter(was[name], now[name]) for name in was)


ByMetric = Annotated[dict[str, Number], BeforeValidator(known_metrics)]
ThresholdOrOff = Annotated[Annotated[Number, Field(ge=0)] | None, BeforeValidator(off_as_none)]
TextByName = Annotated[dict[Text, str], BeforeValidator(_settings_as_text)]
Provider = Annotated[Text, AfterValidator(known_provider)]
Runs = Annotated[Count, Field(le=MAX_RUNS)]


class Tolerance(Keys):
    rtol: Annotated[
        Annotated[Number, Field(ge=0)] | None,
        Key("The error that is allowed, relative to the right value.", tighter=if_lower),
    ] = None
    atol: Annotated[
        Annotated[Number, Field(ge=0)] | None, Key("The absolute error that is allowed.", tighter=if_lower)
    ] = None
    min_cosine: Annotated[
        Annotated[Number, Field(ge=-1, le=1)] | None,
        Key("The lowest cosine similarity that an output may have to the right one.", tighter=if_higher),
    ] = None


class Generate(Keys):
    prompt_tokens: Annotated[Count, Field(ge=1, le=1_000_000), Key("How many tokens the prompt has.")]
    new_tokens: Annotated[
        Count, Field(ge=2, le=100_000), Key("How many tokens the decoder generates after the prompt.")
    ]
    """The first comes from the prompt's step, so a speed needs a second."""
    encoder: Annotated[
        Text | None,
        Key("The encoder model that runs before the token loop, as in speech to text.", Names.MODEL, always),
    ] = None


class WorkKeys(Keys):
    """One model's work and settings, which the main model and each one of `alongside` have for themselves."""

    model: Annotated[
        Text | None,
        Key(
            "The model to run: an .onnx, .ort or .tflite file, or hf://org/repo/path.",
            Names.MODEL,
            always,
            is_tunable=True,
        ),
    ] = None
    shapes: Annotated[
        dict[Text, Annotated[Any, AfterValidator(_size_or_shape)]],
        Key("The size of each free dimension, such as {frames: 98}, or the whole shape of an input."),
    ] = Field(default_factory=dict)
    inputs: Annotated[
        Text | None, Key("A file of real inputs. Without it, the inputs are seeded random values.", Names.DATA)
    ] = None
    values: Annotated[
        dict[Text, Annotated[Any, AfterValidator(_constant)]], Key("Constants for some inputs, such as {sr: 16000}.")
    ] = Field(default_factory=dict)
    signature: Annotated[Text | None, Key("Which signature of a .tflite model to run.")] = None
    outputs: Annotated[
        Annotated[OneOrMore[Text], AfterValidator(_without_repeats)] | None,
        Key("The outputs to fetch and check. The default is all of them.", tighter=if_wider),
    ] = None
    generate: Annotated[Generate | None, Key("Times a decoder's whole token loop.")] = None
    period_ms: Annotated[
        Annotated[Number, AfterValidator(_period)] | None,
        Key("The time from one call to the next, such as 33.3 for 30 frames a second."),
    ] = None
    state: Annotated[
        dict[Text, Text], Key("Feeds an input from an output of the call before, written as {INPUT: OUTPUT}.")
    ] = Field(default_factory=dict)
    threads: Annotated[
        Annotated[Count, Field(ge=1, le=1024)] | None,
        Key("How many threads an operator may use. The default is the runtime's.", tighter=always, is_tunable=True),
    ] = None
    session_config: Annotated[
        TextByName, Key("Session settings that are passed to the runtime as text.", tighter=always, is_tunable=True)
    ] = Field(default_factory=dict)
    provider_options: Annotated[
        TextByName,
        Key(
            "Options that are passed to the execution provider as text. Name the provider too.",
            tighter=always,
            is_tunable=True,
        ),
    ] = Field(default_factory=dict)


class OutputKeys(Keys):
    """How one model's outputs are checked."""

    check_outputs: Annotated[
        bool, Key("Whether the outputs must match the right ones. The default is true.", tighter=if_added)
    ] = True
    expected: Annotated[
        Text | None,
        Key(
            "A file of the right outputs for the given inputs. The default is this machine's CPU outputs.",
            Names.DATA,
            if_added,
        ),
    ] = None
    tolerance: Annotated[
        Tolerance, Key("How far the outputs may be from the right ones.", tighter=_has_no_wider_bound)
    ] = Field(default_factory=Tolerance)


class _OneProvider(WorkKeys):
    provider: Annotated[Provider, Key("The one execution provider that runs this model.")] = "cpu"


class OtherKeys(OutputKeys, _OneProvider):
    """An entry of `alongside`. The names of detached jobs depend on the order of its fields."""


class SubjectKeys(WorkKeys):
    """What runs. A change to any of these changes the test's fingerprint, and so calls for an A/B."""

    providers: Annotated[
        Annotated[OneOrMore[Provider], AfterValidator(_without_repeats)] | None,
        Key(
            "The execution providers to test. A provider that is named here must run.",
            tighter=lambda old, new: bool(old and new and set(old) <= set(new)),
            is_tunable=True,
        ),
    ] = None
    alongside: Annotated[
        ZeroOrMore[OtherKeys],
        AfterValidator(_few_enough),
        Key("Other models that run at the same time as the tested one.", tighter=if_added),
    ] = ()
    custom_ops: Annotated[
        ZeroOrMore[Text],
        Key(
            "Libraries of custom operators: shared libraries for this machine and boards, and AARs for phones.",
            Names.LIBRARY,
            always,
        ),
    ] = ()
    runtime: Annotated[RuntimeKeys, Key("Which build of the inference runtime to use.", tighter=always)] = Field(
        default_factory=RuntimeKeys
    )


class EffortKeys(Keys):
    """Where, when and for how long it runs."""

    devices: Annotated[
        OneOrMore[Text] | None,
        Key("The names or tags of the devices to run on. It narrows what --devices chose.", tighter=if_wider),
    ] = None
    marks: Annotated[
        ZeroOrMore[Annotated[Text, AfterValidator(_mark_name)]],
        Key("The pytest marks to give the test, for use with -m."),
    ] = ()
    warmup: Annotated[Runs | None, Key("How many calls each launch makes before timing starts.")] = None
    runs: Annotated[
        Annotated[Runs, Field(ge=1)] | None, Key("How many timed calls each launch makes.", tighter=if_raised)
    ] = None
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


class PolicyKeys(OutputKeys):
    """How it is judged."""

    max: Annotated[
        ByMetric,
        Key(
            "The highest value that each metric may have, such as {latency_p90_ms: 30}.",
            tighter=if_lower,
            entry="the maximum",
        ),
    ] = Field(default_factory=dict)
    min: Annotated[
        ByMetric,
        Key(
            "The lowest value that each metric may have, such as {accuracy_percent: 95}.",
            tighter=if_higher,
            entry="the minimum",
        ),
    ] = Field(default_factory=dict)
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
    baseline: Annotated[
        dict[str, Any] | None,
        Key(
            "The keys in which the old side of a comparison differs, such as {model: old.onnx}.",
            tighter=lambda old, new: old is None,
        ),
    ] = None
    regression: Annotated[
        dict[str, ThresholdOrOff],
        BeforeValidator(known_metrics),
        Key(
            "How much worse each metric may get before a comparison fails, mostly in percent, or off. It is merged"
            " over the defaults.",
            tighter=if_lower,
            entry="the regression threshold",
        ),
    ] = Field(default_factory=dict)
    """A threshold that is off is None."""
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


class SloKeys(PolicyKeys, EffortKeys, SubjectKeys):
    """All the keys. Declare a new one in one of the three classes above, never here."""
