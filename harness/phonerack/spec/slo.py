"""An SLO file, or a call in Python, as cases."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import Key, Names, given_values
from phonerack.spec.extends import Locate, Merged, overridden, read_with_bases
from phonerack.spec.file_names import slo_stem
from phonerack.spec.metrics import metrics_needing
from phonerack.spec.policy import default_time_thresholds
from phonerack.spec.providers import NNAPI_OPTIONS, default_providers
from phonerack.spec.runtime import Runtime
from phonerack.spec.schema import validated
from phonerack.spec.slo_keys import SloKeys, SubjectKeys
from phonerack.spec.yaml_file import KeyPath, Origin
from phonerack.support.paths import absolute

_NEEDED_KEYS = {
    "sustain_s": ("a sustained run", "300"),
    "period_ms": ("calls at a pace", "33.3"),
    "cache": ("a load from the compiled cache", "true"),
}


@dataclass(frozen=True)
class NamedFile:
    """A value of a key that names a file. It may also be a version, or a model on the hub."""

    place: KeyPath
    key: Key
    names: Names
    text: str
    path: Path | None
    """None unless it is a file or a folder on this machine."""

    @property
    def is_run(self) -> bool:
        """Whether it is a part of what runs, and not of what judges that."""
        return self.place[0] in SubjectKeys.model_fields


@dataclass(frozen=True)
class Case:
    """One model with its settings and limits, for any device and provider."""

    name: str
    keys: SloKeys
    origin: Origin
    baseline: Case | None = None
    file: Path | None = None
    """Its SLO file. A call has none."""
    redirect: Callable[[Path], Path] | None = None
    """For a case at an old commit: from the path of a file to the copy of it as it was then."""
    last_thresholds: tuple[str, ...] | None = None
    """The metrics of the `regression` key that is nearest to the case, if there is one."""

    def providers(self, device_kind: str) -> tuple[str, ...]:
        return self.keys.providers or default_providers(device_kind, self.keys.model or "")

    def path(self, text: str) -> Path:
        """Finds a file that one of its keys names."""
        path = absolute(text, self.origin.folder)
        return self.redirect(path) if self.redirect else path

    def files(self) -> list[NamedFile]:
        """Returns every file that its keys name. Its `baseline` is a case with files of its own."""
        return [
            NamedFile(place, key, key.names, text, self.path(path) if (path := key.names.path_in(text)) else None)
            for place, key, text in given_values(self.keys)
            if key.names
        ]

    def stored_thresholds(self) -> dict[str, float | None]:
        """Returns the thresholds that go into the names of detached jobs and of remembered A/Bs.

        Those names are stored, so this must stay as it is whatever happens to the defaults.
        """
        if self.last_thresholds is None:
            return dict(default_time_thresholds(self.keys))
        return {metric: self.keys.regression[metric] for metric in self.last_thresholds}

    def line(self, key: str, values: Sequence[str]) -> str:
        """Returns a key with a list of words, as the user would write it in this case's file or call."""
        if self.file:
            return f"{key}: {values[0] if len(values) == 1 else '[' + ', '.join(values) + ']'}"
        return f"{key}={json.dumps(values[0] if len(values) == 1 else list(values))}"

    def others(self) -> list[Case]:
        """Returns a case for each entry of `alongside`."""
        cases = []
        for index, other in enumerate(self.keys.alongside):
            data = other.model_dump(exclude_unset=True, exclude={"provider"}) | {"providers": [other.provider]}
            case = make_case(self.name, data, self.origin.only_within("alongside", index))
            cases.append(replace(case, redirect=self.redirect))
        return cases

    def runtime(self) -> Runtime:
        """What its own `runtime` key chooses."""
        return self.keys.runtime.resolved(self.origin.folder, self.path)


def make_case(name: str, data: dict[str, Any], origin: Origin, file: Path | None = None) -> Case:
    keys = validated(SloKeys, data, origin)
    if keys.generate and keys.outputs:
        raise InputError(f"{origin.where('outputs')}: with 'generate' the outputs are the tokens. Remove 'outputs'.")
    if keys.generate and keys.values:
        raise InputError(f"{origin.where('values')}: with 'generate' the token loop fills the inputs. Remove 'values'.")
    if keys.model is None:
        raise InputError(f"{origin.where()}: no model is named. Add a line such as 'model: models/kws.onnx'.")
    if keys.expected and not (keys.inputs or keys.values):
        raise InputError(f"{origin.where('expected')}: 'expected' needs the 'inputs' that give it. Add them.")
    if keys.generate and keys.state:
        raise InputError(f"{origin.where('state')}: with 'generate' the token loop carries the state. Remove 'state'.")
    if keys.generate and keys.generate.encoder and keys.cache:
        raise InputError(
            f"{origin.where('cache')}: a cached load is measured for one model, and 'generate' has two. Remove"
            " 'cache', and give it to a test of the encoder alone."
        )
    _check_needed_keys(keys, origin)
    _check_accuracy_keys(keys, origin)
    for option in keys.provider_options:
        if "nnapi" in (keys.providers or ()) and option.lower() not in NNAPI_OPTIONS:
            where = origin.where("provider_options", option)
            raise InputError(f"{where}: nnapi has no option '{option}'. {suggest(option, NNAPI_OPTIONS)}")
    if keys.provider_options and not keys.providers:
        where = origin.where("provider_options")
        raise InputError(f"{where}: each provider has its own options. Add 'providers' to say whose these are.")
    baseline = None if keys.baseline is None else _baseline(name, data, keys.baseline, origin.within("baseline"))
    written = data.get("regression")
    last = written.written_last if isinstance(written, Merged) else written
    case = Case(name, keys, origin, baseline, file, last_thresholds=None if last is None else tuple(last))
    case.others()  # so that a fault in one of them is found as the file is read
    return case


def gates_on(keys: SloKeys, metrics: Sequence[str]) -> list[tuple[str, str]]:
    """Returns the key and the metric of each limit and threshold that is written for one of these metrics."""
    written: dict[str, Mapping[str, float | None]] = {"max": keys.max, "min": keys.min, "regression": keys.regression}
    return [(key, name) for key, bounds in written.items() for name in metrics if bounds.get(name) is not None]


def _check_needed_keys(keys: SloKeys, origin: Origin) -> None:
    for needed, (what, example) in _NEEDED_KEYS.items():
        if not getattr(keys, needed) and (places := gates_on(keys, metrics_needing(needed))):
            where = origin.where(*places[0])
            raise InputError(f"{where}: this limit needs {what}. Add a line such as '{needed}: {example}'.")


def _check_accuracy_keys(keys: SloKeys, origin: Origin) -> None:
    if keys.reference and keys.expected:
        raise InputError(f"{origin.where('reference')}: 'reference' and 'expected' both say what is right. Keep one.")
    if keys.dataset:
        if keys.generate:
            raise InputError(f"{origin.where('dataset')}: a dataset cannot be used with 'generate'. Remove one.")
        return
    add_one = "Add a line such as 'dataset: eval.npz'."
    if keys.scorer:
        raise InputError(f"{origin.where('scorer')}: a scorer needs samples to score. {add_one}")
    if keys.reference and not keys.check_outputs:
        raise InputError(f"{origin.where('reference')}: with 'check_outputs: false' nothing would use it. {add_one}")
    if places := gates_on(keys, metrics_needing("dataset")):
        raise InputError(f"{origin.where(*places[0])}: {places[0][1]} is measured on a dataset. {add_one}")


def _baseline(name: str, data: dict[str, Any], changes: dict[str, Any], origin: Origin) -> Case:
    if "baseline" in changes:
        raise InputError(f"{origin.where('baseline')}: a baseline cannot have one of its own. Remove it.")
    changes = {"providers" if key == "provider" else key: value for key, value in changes.items()}  # a call's spelling
    if len(validated(SloKeys, changes, origin).providers or ()) > 1:
        raise InputError(f"{origin.where('providers')}: a baseline has one provider. Keep one.")
    judging = ("baseline", "expected", "reference", "scorer", "max", "min", "regression")  # only the new side is judged
    inherited = {key: value for key, value in data.items() if key not in judging}
    if "providers" in changes:  # options belong to their provider
        inherited.pop("provider_options", None)
    return make_case(name, overridden(inherited, changes), origin)


def load_cases(path: Path, locate: Locate | None = None) -> list[Case]:
    data, origin = read_with_bases(path, locate)
    cases = data.pop("cases", None)
    if cases is None:
        return [make_case(slo_stem(path), data, origin, path)]
    return [
        make_case(name, overridden(data, changes or {}), origin.within("cases", name), path)
        for name, changes in cases.items()
    ]
