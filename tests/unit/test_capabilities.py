"""A backend that has only the core refuses what it cannot do, and never passes it."""

from dataclasses import replace

import pytest

from phonerack.api import script_origin
from phonerack.errors import InputError, Unavailable
from phonerack.spec.backends import row_for_format
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.backends.base import Backend
from phonerack.subjects.model.backends.models import read_graph
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.placement import proven_placement
from phonerack.subjects.model.launch.reference import References
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.profile.check import NoProfile, take_profiles
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.single import SingleInference
from phonerack.support.progress import silent


class Bare(Backend):
    def read_graph(self, path, model_format, signature):
        return read_graph(path)

    def session(self, provider, settings, dimensions, cores):
        return Session(provider)

    def load_problems(self, model, runtime_version, message=""):
        return []


class OnBareBackend(SingleInference):
    backend = Bare(replace(row_for_format("onnx"), title="Bare"))


def case_with(**keys):
    return make_case("m", {"model": "m.onnx"} | keys, script_origin())


def subject_on(provider):
    subject = ModelSubject.of(case_with(), provider, Runtime())
    return replace(subject, workload=OnBareBackend(**vars(subject.workload)))


@pytest.mark.parametrize(("key", "given"), [("session_config", {"a": 1}), ("custom_ops", ["org.example:ops:1"])])
def test_a_key_that_it_would_ignore_is_refused(key, given):
    with pytest.raises(InputError, match=f"'{key}'"):
        OnBareBackend.backend.refuse_unfit(case_with(**{key: given}), "cpu")


def test_it_has_no_runner_for_phones(lab):
    with pytest.raises(Unavailable, match="Bare has no runner for phones"):
        subject_on("cpu").describe("android")


def test_no_accelerator_is_believed(lab):
    lab.phone.providers["xnnpack"] = ()
    staged = StagedModel.on(lab.phone, subject_on("xnnpack"))
    with pytest.raises(Unavailable, match="Bare cannot show which provider runs a model"):
        proven_placement(staged, References(lab.phone, None, silent))


def test_it_gives_no_profile(lab):
    with pytest.raises(NoProfile, match="Bare has no profiler"):
        take_profiles(StagedModel.on(lab.phone, subject_on("cpu")))
