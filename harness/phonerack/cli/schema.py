"""`phonerack schema`: JSON Schemas of SLO files and devices.yaml, from the classes that read those files.

Our reader keeps each scalar as text until its key says what it is, whereas an editor gives it a type first. So a number
may arrive as text, and a serial as a number, and the schemas accept both. Only the reader checks the rules that join
two keys.
"""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from phonerack.cli.common import show
from phonerack.kinds import all_keys
from phonerack.spec.declaration import declared
from phonerack.spec.devices import DevicesFile
from phonerack.spec.doubts import DOUBT_IDS, READINESS_IDS, known_waiver
from phonerack.spec.extends import file_keys
from phonerack.spec.metrics import METRICS, Metric
from phonerack.spec.schema import listed
from phonerack.spec.slo_keys import off_as_none
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.keys.work import PROVIDERS, known_provider
from phonerack.subjects.package.keys import SIZES
from phonerack.support.json_type import Json

_REFERENCE = "#/definitions/{model}"
_TRUTH_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_NUMBER = r"^\s*[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)([eE][-+]?\d+)?\s*$"
_WHOLE_NUMBER = r"^\s*[-+]?\d[\d_]*(\.0+)?\s*$"
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}


def run_schema(args: Namespace) -> int:
    show(schema_text(args.kind))
    return 0


def schema_text(kind: str) -> str:
    """Returns the schema for `slo` or `devices`, as JSON."""
    keys, title = (file_keys(ModelKeys), "An SLO file") if kind == "slo" else (DevicesFile, "The devices.yaml")
    schema = keys.model_json_schema(ref_template=_REFERENCE, schema_generator=_AsAnEditorReads)
    definitions = schema.pop("$defs")
    if kind == "slo":
        _complete(schema["properties"], definitions)
        # A program names its own metrics.
        ours = {key: {"propertyNames": {"enum": list(METRICS)}} for key in ("max", "min", "better", "regression")}
        in_cases = {"cases": {"additionalProperties": {"properties": ours}}}
        schema |= {"if": {"required": ["model"]}, "then": {"properties": ours | in_cases}}
    else:  # its reader takes a bare `devices:` for an empty list of them
        schema["properties"]["devices"]["type"] = ["object", "null"]
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"{title} of pytest-phonerack"}
    return json.dumps(schema | head | {"definitions": definitions}, indent=2)


def _complete(top: Json, definitions: Json) -> None:
    """Adds what the reader checks only later: the keys of each kind and of a baseline, and the names of metrics."""
    case = definitions[ModelKeys.__name__]
    for kind in all_keys():
        own = kind.model_json_schema(ref_template=_REFERENCE, schema_generator=_AsAnEditorReads)
        for name, definition in own.pop("$defs", {}).items():
            definitions.setdefault(name, definition)
        for key in (key for key in own["properties"] if key not in top):
            top[key] = case["properties"][key] = own["properties"][key]
    for name, key in ("Limits", "max"), ("Thresholds", "regression"):
        value = top[key]["additionalProperties"]
        metrics = {metric.name: value | {"description": _metric_help(metric)} for metric in (METRICS | SIZES).values()}
        definitions[name] = {"type": "object", "properties": metrics, "additionalProperties": value}
    for key, name in (
        dict.fromkeys(("max", "min", "better"), "Limits") | {"regression": "Thresholds", "baseline": "Baseline"}
    ).items():
        reference = {"description": top[key]["description"], "allOf": [{"$ref": f"#/definitions/{name}"}]}
        top[key] = case["properties"][key] = reference
    keys = {key: schema for key, schema in case["properties"].items() if key != "baseline"}
    provider = {"provider": definitions["OtherKeys"]["properties"]["provider"]}  # as a Python call spells it
    definitions["Baseline"] = case | {"properties": keys | provider}


class _AsAnEditorReads(GenerateJsonSchema):
    def bool_schema(self, schema: Any) -> Json:
        return {"anyOf": [{"enum": [True, False, 0, 1]}, _word(_TRUTH_WORDS)]}

    def int_schema(self, schema: Any) -> Json:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": _WHOLE_NUMBER}

    def float_schema(self, schema: Any) -> Json:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": _NUMBER}

    def str_schema(self, schema: Any) -> Json:
        return {"type": ["string", "number", "boolean"]}

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Json:
        """pydantic leaves a bound that follows a validator under its own name."""
        return {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}

    def function_before_schema(self, schema: Any) -> Json:
        validator, inner = schema["function"]["function"], super().function_before_schema(schema)
        if validator is listed:
            return {"anyOf": [inner["items"], inner]}
        if validator is off_as_none:
            return {"anyOf": [inner["anyOf"][0], {"const": False}, _word(["off", "false", "no", "f", "n"])]}
        return inner

    def function_after_schema(self, schema: Any) -> Json:
        validator = schema["function"]["function"]
        if validator is known_waiver:
            return {"enum": [*DOUBT_IDS, *READINESS_IDS]}
        if validator is known_provider:
            spellings = [*PROVIDERS, *(f"{name}executionprovider" for name in PROVIDERS)]
            return {"anyOf": [{"enum": list(PROVIDERS)}, _word(spellings)]}
        return super().function_after_schema(schema)

    def model_schema(self, schema: Any) -> Json:
        mapping = super().model_schema(schema)
        for name, key in mapping["properties"].items():
            described = {"allOf": [key]} if "$ref" in key else key  # whatever stands beside a $ref is ignored
            mapping["properties"][name] = described | {"description": declared(schema["cls"], name).help}
        mapping.pop("description", None)
        return mapping | {"type": ["object", "null"], "additionalProperties": False}


def _word(words: Iterable[str]) -> Json:
    """JSON Schema's patterns have no flag for ignoring case."""
    either_case = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return {"type": "string", "pattern": f"^({'|'.join(either_case)})$"}


def _metric_help(metric: Metric) -> str:
    sentence = f"The metric that reports show as '{metric.label}'. {'Higher' if metric.higher_is_better else 'Lower'}"
    needs = f" It needs the key '{metric.needs}'." if metric.needs not in (None, "energy") else ""
    return f"{sentence} is better.{needs}"
