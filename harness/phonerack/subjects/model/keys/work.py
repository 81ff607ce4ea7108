"""The keys that say what one model runs, and how its outputs are checked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from phonerack.errors import suggest
from phonerack.spec.backends import BACKENDS, row_for_file_name
from phonerack.spec.declaration import Key, Names, always, declared, if_added, if_higher, if_lower, if_wider
from phonerack.spec.runtime import RuntimeKeys
from phonerack.spec.schema import Count, Keys, Number, OneOrMore, Text, ZeroOrMore, truth

PROVIDERS = tuple(dict.fromkeys(name for row in BACKENDS for name in row.providers))


def provider_name(name: str) -> str:
    """`CPU` and `CPUExecutionProvider` are both `cpu`."""
    return name.strip().lower().removesuffix("executionprovider")


def known_provider(name: str) -> str:
    if provider_name(name) not in PROVIDERS:
        raise ValueError(f"unknown provider '{name}'. {suggest(provider_name(name), PROVIDERS)}")
    return provider_name(name)


def default_providers(device_kind: str, model_name: str) -> tuple[str, ...]:
    return row_for_file_name(model_name).phone_providers if device_kind == "android" else ("cpu",)


MIN_PERIOD_MS, MAX_PERIOD_MS = 0.001, 60_000
MAX_ALONGSIDE = 8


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


def _has_no_wider_bound(old: Tolerance, new: Tolerance) -> bool:
    """Tolerances of different kinds cannot be ranked."""
    was, now = old.model_dump(exclude_none=True), new.model_dump(exclude_none=True)
    return was.keys() == now.keys() and all(declared(Tolerance, name).tighter(was[name], now[name]) for name in was)


TextByName = Annotated[dict[Text, str], BeforeValidator(_settings_as_text)]
Provider = Annotated[Text, AfterValidator(known_provider)]


class Tolerance(Keys):
    is_one_value = True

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


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    session_config: dict[str, str] = field(default_factory=dict)
    provider_options: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: SubjectKeys) -> Settings:
        return cls(keys.threads, keys.session_config, keys.provider_options)
