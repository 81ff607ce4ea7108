"""JSON Schemas of SLO files and devices.yaml, made from the classes that read those files.

Our reader keeps each scalar as text until its key says what it is, whereas an editor gives it a type first. So a number
may arrive as text, and a serial as a number, and the schemas accept both. Only the reader checks the rules that join
two keys.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from phonerack.spec.declaration import declared
from phonerack.spec.devices import DevicesFile
from phonerack.spec.doubts import DOUBT_IDS, READINESS_IDS, known_waiver
from phonerack.spec.extends import SloFileKeys
from phonerack.spec.metrics import METRICS, Metric
from phonerack.spec.providers import PROVIDERS, known_provider
from phonerack.spec.schema import Keys, listed
from phonerack.spec.slo_keys import OtherKeys, SloKeys, known_metrics, off_as_none

Schema = dict[str, Any]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}
_TRUTH_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_NUMBER = r"^\s*[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)([eE][-+]?\d+)?\s*$"
_WHOLE_NUMBER = r"^\s*[-+]?\d[\d_]*(\.0+)?\s*$"


def schema_text(kind: str) -> str:
    """Returns the schema for `slo` or `devices`, as JSON."""
    title, keys = {
        "slo": ("An SLO file of pytest-phonerack", SloFileKeys),
        "devices": ("The devices.yaml of pytest-phonerack", DevicesFile),
    }[kind]
    builder = _Builder()
    top = builder.mapping_of(keys)
    if keys is DevicesFile:  # its reader takes a bare `devices:` for an empty list of them
        top["properties"]["devices"]["type"] = ["object", "null"]
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return json.dumps(head | top | {"definitions": builder.definitions}, indent=2)


class _Builder:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def mapping_of(self, keys: Any) -> Schema:
        keys.model_rebuild()
        return _mapping({name: self._key(keys, name) for name in keys.model_fields}, keys)

    def _key(self, keys: type[Keys], name: str) -> Schema:
        field = keys.model_fields[name]
        schema = self._baseline() if name == "baseline" else self._value(field.annotation, field.metadata)
        if "$ref" in schema:  # whatever stands beside a $ref is ignored
            schema = {"allOf": [schema]}
        return {"description": declared(keys, name).help} | schema

    def _baseline(self) -> Schema:
        """A baseline has a case's keys, but no baseline of its own, and it may say `provider` as a Python call does."""
        if "Baseline" not in self.definitions:
            keys = {name: self._key(SloKeys, name) for name in SloKeys.model_fields if name != "baseline"}
            self.definitions["Baseline"] = _mapping(keys | {"provider": self._key(OtherKeys, "provider")})
        return _reference("Baseline")

    def _value(self, annotation: Any, notes: Sequence[Any] = ()) -> Schema:
        """`notes` are the validators and bounds that `Annotated` has put on the type."""
        origin, arguments = get_origin(annotation), get_args(annotation)
        notes = [inner for note in notes for inner in (note.metadata if isinstance(note, FieldInfo) else [note])]
        validators = [getattr(note, "func", None) for note in notes]
        if origin is Annotated:
            return self._value(arguments[0], [*arguments[1:], *notes])
        if off_as_none in validators:
            off = {"type": "string", "pattern": f"^({_in_any_case(['off', 'false', 'no', 'f', 'n'])})$"}
            return {"anyOf": [self._value(arguments[0]), off, {"const": False}]}
        if origin in (Union, UnionType):
            (given,) = (argument for argument in arguments if argument is not NoneType)
            return _or_nothing(self._value(given, notes))
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is tuple and listed in validators:
            item = self._value(arguments[0])
            return {"anyOf": [item, {"type": "array", "items": item}]}
        if known_metrics in validators:
            limit = self._value(arguments[1])
            name = "Thresholds" if "anyOf" in limit else "Limits"
            metrics = {metric.name: {"description": _metric_help(metric)} | limit for metric in METRICS.values()}
            self.definitions[name] = _mapping(metrics) | {"type": "object"}
            return _reference(name)
        if origin is dict:
            return {"type": "object", "additionalProperties": self._value(arguments[1])}
        if known_waiver in validators:
            return {"enum": [*DOUBT_IDS, *READINESS_IDS]}
        if known_provider in validators:
            spelt = rf"^\s*({_in_any_case(PROVIDERS)})({_in_any_case(['executionprovider'])})?\s*$"
            return {"anyOf": [{"enum": list(PROVIDERS)}, {"type": "string", "pattern": spelt}]}
        if isinstance(annotation, type) and issubclass(annotation, Keys):
            self.definitions[annotation.__name__] = self.mapping_of(annotation)
            return _reference(annotation.__name__)
        return _scalar(annotation, notes)


def _mapping(properties: dict[str, Schema], keys: type[Keys] = Keys) -> Schema:
    required = [name for name, field in keys.model_fields.items() if field.is_required()]
    schema = {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    return schema | {"required": required} if required else schema


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _or_nothing(schema: Schema) -> Schema:
    if isinstance(schema.get("type"), list):
        return schema | {"type": [*schema["type"], "null"]}
    return schema if "$ref" in schema else {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}


def _scalar(annotation: Any, notes: Sequence[Any]) -> Schema:
    bounds = {word: getattr(note, name) for note in notes for name, word in _BOUNDS.items() if hasattr(note, name)}
    as_word = {"type": "string", "pattern": f"^({_in_any_case(_TRUTH_WORDS)})$"}
    schemas: dict[Any, Schema] = {
        bool: {"anyOf": [{"type": "boolean"}, as_word, {"type": "integer", "minimum": 0, "maximum": 1}]},
        int: {"type": ["integer", "string"], "pattern": _WHOLE_NUMBER} | bounds,
        float: {"type": ["number", "string"], "pattern": _NUMBER} | bounds,
        str: {"type": ["string", "number", "boolean"]},
        Any: {"type": ["string", "number", "boolean", "array"]},
    }
    return schemas[annotation]


def _in_any_case(words: Iterable[str]) -> str:
    """JSON Schema's patterns have no flag for ignoring case."""
    return "|".join("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)


def _metric_help(metric: Metric) -> str:
    sentence = f"The metric that reports show as '{metric.label}'. {'Higher' if metric.higher_is_better else 'Lower'}"
    needs = f" It needs the key '{metric.needs}'." if metric.needs not in (None, "energy") else ""
    return f"{sentence} is better.{needs}"
