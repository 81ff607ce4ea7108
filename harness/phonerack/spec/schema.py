"""Field types that every file shares, and pydantic's errors in our own words."""

from __future__ import annotations

import functools
import os
import reprlib
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails

from phonerack.errors import InputError, suggest
from phonerack.spec.yaml_file import Origin

T = TypeVar("T")


class BadKey(ValueError):
    """An error that belongs on the line of one key of the mapping under validation."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Keys(BaseModel):
    """A mapping with a fixed set of keys."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())
    is_one_value: ClassVar[bool] = False
    """Whether a change is judged for the whole mapping, and not key by key."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if data is None:  # `name:` with nothing after it
            return {}
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise BadKey(key, cls.why_unknown(str(key)))
        return data

    @classmethod
    def why_unknown(cls, key: str) -> str:
        return f"unknown key '{key}'. {suggest(key, cls.model_fields)}"


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def truth(word: str) -> bool | None:
    """Reads a word exactly as a key that takes true or false does. Returns None for any other word."""
    try:
        return _bool_reader().validate_python(word.strip())
    except ValidationError:
        return None


@functools.cache
def _bool_reader() -> TypeAdapter[bool]:
    return TypeAdapter(bool)


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {value}.")
    return value


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), BeforeValidator(_path_as_text)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_a_bool)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_bool)]
OneOrMore = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(listed)]
ZeroOrMore = Annotated[tuple[T, ...], BeforeValidator(listed)]

_EXPECTED = {
    "int": "a whole number",
    "float": "a number, with a decimal point and no unit",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "a word or a path",
    "dict": "a mapping such as {name: value}",
    "model": "a mapping such as {name: value}",
    "too": "at least one item",
}
K = TypeVar("K", bound=Keys)


def validated(kind: type[K], data: Any, origin: Origin) -> K:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = error.errors()
    # A list whose only item is refused is also reported as too short.
    inner = {problem["loc"][:-1] for problem in problems}
    kept = [problem for problem in problems if problem["type"] != "too_short" or problem["loc"] not in inner]
    raise InputError("\n".join(_explain(problem, origin) for problem in kept[:10]))


def _explain(problem: ErrorDetails, origin: Origin) -> str:
    keys = [key for key in problem["loc"] if key != "[key]"]
    name = ".".join(key for key in keys if isinstance(key, str))
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, BadKey):
        return f"{origin.where(*keys, cause.key)}: {cause}"
    if cause is not None:
        return f"{origin.where(*keys)}: {name}: {cause}" if name else f"{origin.where()}: {cause}"
    if problem["type"] == "missing":
        return f"{origin.where(*keys)}: '{name}' is missing. Add it."
    expected = _EXPECTED.get(problem["type"].split("_")[0]) or problem["msg"].removeprefix("Input should be ")
    seen = "empty" if problem["input"] in (None, "", [], {}) else reprlib.repr(problem["input"])
    return f"{origin.where(*keys)}: {name or 'this'} is {seen}, but must be {expected}."
