"""The public names, flags and keys, as a set of lines. A release may add lines, and must not lose any."""

import argparse
import inspect

import pytest

import phonerack
from phonerack import plugin
from phonerack.cli import _parser as command_parser
from phonerack.spec.devices import DevicesFile
from phonerack.spec.metrics import METRICS
from phonerack.subjects.model.keys.test import ModelKeys

_MEMBERS = {
    "OnDevice": ("check", "measure", "name", "kind", "tags"),
    "Rack": ("__init__", "select", "open"),
    "Result": ("as_dict",),
}


def surface():
    lines = [f"metric {name}" for name in METRICS]
    lines += _keys("slo", ModelKeys) + _keys("devices", DevicesFile)
    lines += _pytest_flags() + _arguments("phonerack", command_parser())
    for module in phonerack, phonerack.model:
        for name in module.__all__:
            lines += _callable(f"{module.__name__}.{name}", getattr(module, name))
    for owner, names in _MEMBERS.items():
        for name in names:
            lines += _callable(f"phonerack.{owner}.{name}", getattr(getattr(phonerack, owner), name))
    for name in "CheckFailed", "HarnessError", "MetricUnavailable":
        bases = [base.__name__ for base in getattr(phonerack, name).__mro__]
        lines += [f"phonerack.{name} is {base}" for base in bases if base in (*phonerack.__all__, "AssertionError")]
    return sorted(lines)


def _callable(name, value):
    if not inspect.isfunction(value):
        return [name]
    parameters = inspect.signature(value).parameters.values()
    return [name, *(line for position, one in enumerate(parameters) for line in _parameter(name, position, one))]


def _parameter(name, position, parameter):
    place = position if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else parameter.kind.name.lower()
    # One that has a default can still be given, as it was while it had none.
    defaults = {"", "" if parameter.default is parameter.empty else f"={parameter.default!r}"}
    return [f"{name} takes {parameter.name}{default} as {place}" for default in sorted(defaults)]


def _keys(file, model):
    schema = model.model_json_schema()
    return _paths(f"{file} key ", schema, schema["$defs"])


def _paths(prefix, schema, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    found = []
    for name, inner in schema.get("properties", {}).items():
        found += [prefix + name, *_paths(f"{prefix}{name}.", inner, definitions)]
    for inner in *schema.get("anyOf", ()), schema.get("additionalProperties"):
        if isinstance(inner, dict):
            found += _paths(prefix, inner, definitions)
    return found


def _pytest_flags():
    parser = pytest.Parser(_ispytest=True)
    plugin.pytest_addoption(parser)
    return [f"pytest {name}" for option in parser.getgroup("slo").options for name in option.names()]


def _arguments(command, parser):
    lines = [command]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                lines += _arguments(f"{command} {name}", inner)
        else:
            lines += [f"{command} {name}" for name in action.option_strings or [action.dest.upper()]]
    return lines
