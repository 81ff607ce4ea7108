"""Which AARs a version of LiteRT stands for, and how benchmark_model is called."""

import pytest

from phonerack.spec.backends import row_for_runtime_key
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.backends.litert.trace import take_profile
from phonerack.subjects.model.backends.models import backend_for
from phonerack.subjects.model.backends.profile import ProfileSource
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.request import Session
from phonerack.subjects.model.subject import ModelSubject
from tests.tflite_models import cnn

# Synthetic, in the layout of published outputs.
TABLE = """Operator-wise Profiling Info for Regular Benchmark Runs:
==== Run Order ====
  TfLiteGpuDelegateV2  5.100  5.000  100.000%  100.000%  0.000  1  [conv2]:4
"""


@pytest.mark.parametrize(
    ("version", "names"),
    [
        ("1.4.2", "litert litert-api litert-gpu"),
        ("2.0.0-alpha", "litert"),
        ("2.0.3", "litert"),
        ("2.1.5", "litert"),
        ("2.1.6", "litert litert-api"),
        ("2.2.0", "litert litert-api"),
        ("2.3", "litert litert-api litert-gpu"),
        ("2.3.0", "litert litert-api litert-gpu"),
        ("2.10.0", "litert litert-api litert-gpu"),
        ("2.16.1", "tensorflow-lite tensorflow-lite-api"),
    ],
)
def test_a_version_stands_for_the_aars_that_it_was_published_as(version, names):
    aars = backend_for(row_for_runtime_key("litert")).recipe(Runtime(litert=[version])).aars
    assert [(aar.name, aar.version) for aar in aars] == [(name, version) for name in names.split()]


def flags_for(project, provider, options, printed=TABLE):
    project.write("m.tflite", cnn())
    runtime = Runtime(benchmark_model=str(project.write("tool", b"tool")))
    case = make_case("m", {"model": "m.tflite"}, Origin("test", project.dir))
    flags = []

    def run_tool(program, arguments):
        flags.extend(arguments)
        return printed

    model, session = ModelSubject.of(case, "cpu", runtime).workload.model, Session(provider, 0, {}, options)
    take_profile(ProfileSource(model, "/m.tflite", {}, session, runtime, True, None, run_tool))
    return " ".join(flag[2:] for flag in flags if any(name in flag for name in ("gpu", "nnapi", "xnnpack")))


@pytest.mark.parametrize(
    ("provider", "options", "flags"),
    [
        ("cpu", {}, "use_xnnpack=false"),
        ("xnnpack", {}, "use_xnnpack=true"),
        ("gpu", {}, "use_gpu=true use_xnnpack=true"),
        ("gpu", {"precision": "default", "backend": "automatic"}, "use_gpu=true use_xnnpack=true"),
        (
            "gpu",
            {"precision": "FP32", "backend": "opengl"},
            "use_gpu=true gpu_precision_loss_allowed=false gpu_backend=gl use_xnnpack=true",
        ),
        (
            "gpu",
            {"precision": "fp16", "backend": "opencl"},
            "use_gpu=true gpu_precision_loss_allowed=true gpu_backend=cl use_xnnpack=true",
        ),
        ("nnapi", {}, "use_nnapi=true disable_nnapi_cpu=true nnapi_allow_fp16=false use_xnnpack=false"),
        ("nnapi", {"use_fp16": "1"}, "use_nnapi=true disable_nnapi_cpu=true nnapi_allow_fp16=true use_xnnpack=false"),
    ],
)
def test_benchmark_model_gets_the_providers_delegate_first_and_its_options(project, provider, options, flags):
    assert flags_for(project, provider, options) == flags


def test_an_option_that_benchmark_model_lacks_gives_no_profile(project):
    with pytest.raises(ValueError, match="no flag for the gpu's backend 'webgpu'"):
        flags_for(project, "gpu", {"backend": "webgpu"})


def test_a_delegate_that_took_nothing_in_benchmark_model_gives_no_profile(project):
    said = "INFO: Though {} delegate is explicitly applied, the model graph will not be executed by the delegate.\n"
    assert flags_for(project, "gpu", {}, said.format("XNNPACK") + TABLE)
    with pytest.raises(ValueError, match="its gpu delegate took no node"):
        flags_for(project, "gpu", {}, said.format("GPU") + TABLE)
