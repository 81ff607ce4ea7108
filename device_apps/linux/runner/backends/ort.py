"""ONNX Runtime."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..cache import cache_folder
from ..protocol import Failure, Json
from ..scratch import make_scratch
from ..values import DTYPES
from .base import Backend

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "xnnpack": "XnnpackExecutionProvider",
    "nnapi": "NnapiExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
    "qnn": "QNNExecutionProvider",
}
PLUGIN_PACKAGES = {"webgpu": "onnxruntime_ep_webgpu", "qnn": "onnxruntime_qnn"}


class OnnxRuntime(Backend):
    name = module = "onnxruntime"

    def start(self) -> Json:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
        described = super().start()
        sys.modules[self.module].disable_telemetry_events()  # Windows does not read the variable
        return described

    def providers(self) -> list[str]:
        import onnxruntime as ort

        plugins = [name for name, package in PLUGIN_PACKAGES.items() if importlib.util.find_spec(package)]
        built_in = ort.get_available_providers()
        return [name for name, long_name in PROVIDERS.items() if long_name in built_in or name in plugins]

    def other_tensor(self, element_type: int, shape: list[int], data: bytes) -> Any:
        try:
            import onnxruntime as ort

            value = ort.OrtValue.ortvalue_from_shape_and_type(shape, element_type)
        except Exception as error:
            raise Failure("type", f"an input has ONNX type number {element_type}: {error}") from None
        ctypes.memmove(value.data_ptr(), data, min(len(data), value.tensor_size_in_bytes()))
        return value

    def loader(self, feeds: Json) -> Callable[[], Any]:
        import onnxruntime as ort

        request, options = self.request, ort.SessionOptions()
        options.intra_op_num_threads = request["threads"]
        for key, value in request["session_config"].items():
            options.add_session_config_entry(key, value)
        for name, size in request["dimensions"].items():
            options.add_free_dimension_override_by_name(name, size)
        for library in request.get("custom_ops", ()):
            try:
                options.register_custom_ops_library(library)
            except Exception as error:
                raise Failure("custom_ops", f"{Path(library).name}: {error}") from None
        if request.get("profile"):
            options.enable_profiling = True
            self._kernels_file = make_scratch() / "kernels.csv"
            options.profile_file_prefix = str(self._kernels_file.with_name("profile"))
            if "profiling_level" in request["provider_options"]:
                request["provider_options"]["profiling_file_path"] = str(self._kernels_file)
        providers = None
        if PROVIDERS[request["provider"]] in ort.get_available_providers():
            providers = [(PROVIDERS[request["provider"]], request["provider_options"])]
        else:
            self._add_plugin(options)
        model = _with_cache(options, request) if request.get("cache") else request["model"]
        # Left on, the fallback retries on the CPU when a provider fails.
        return functools.partial(ort.InferenceSession, model, options, providers, enable_fallback=0)

    def use(self, loaded: Any) -> None:
        loaded.disable_fallback()
        if PROVIDERS[self.request["provider"]] not in loaded.get_providers():
            raise Failure("provider", f"it did not start, and the session has only {loaded.get_providers()}")
        self._session = loaded

    def inference(self, feeds: Json) -> Callable[[], Any]:
        import onnxruntime as ort

        session, names = self._session, self.request["outputs"]
        plain = {f"tensor({name})" for name in (*DTYPES.values(), "float", "double", "string")}
        types = [output.type for output in session.get_outputs() if output.name in names]
        if all(name in plain or not name.startswith("tensor(") for name in types):
            return functools.partial(session.run, names, feeds)
        try:
            values = {
                name: value if isinstance(value, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(value)
                for name, value in feeds.items()
            }
        except (RuntimeError, TypeError):
            raise Failure("type", f"outputs of {types} need inputs that are all numeric tensors") from None
        return functools.partial(session.run_with_ort_values, names, values)

    def outputs_after(self, infer: Callable[[], Any]) -> Json:
        values = infer()
        return {name: values[index] for index, name in enumerate(self.request["outputs"])}

    def stepper(self, outputs: list[str]) -> Callable[[Json], list[Any]]:
        return functools.partial(self._session.run, outputs)

    def end_profile(self) -> dict[str, Path]:
        return {"profile": Path(self._session.end_profiling()), "kernels": self._kernels_file}

    def _add_plugin(self, options: Any) -> None:
        import onnxruntime as ort

        name = self.request["provider"]
        if name == "qnn":
            # On Arm, QNN lists no device if it does not detect the NPU. With this it lists the CPU, through which
            # the NPU is reached all the same. It does not choose QNN's CPU backend.
            os.environ["ORT_QNN_ENABLE_CPU_BACKEND"] = "1"
        try:
            _register_plugin(name)
            devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDERS[name]]
            chosen = _chosen_device(devices, self.request.get("hardware"))
            options.add_provider_for_devices([chosen], self.request["provider_options"])
        except Exception as error:
            raise Failure("provider", error) from None


def _with_cache(options: Any, request: Json) -> str:
    """Sets the options that write or read the cache, and returns the model to load. The cache is a model itself."""
    import onnxruntime as ort

    cached, is_context = str(cache_folder(request) / "model.onnx"), request["provider"] == "qnn"
    if not request["cache"]["write"]:
        if not is_context:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return cached
    if is_context:
        for key, value in {"enable": "1", "embed_mode": "0", "file_path": cached}.items():
            options.add_session_config_entry(f"ep.context_{key}", value)
    else:
        options.optimized_model_filepath = cached
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "model.data")
    return str(request["model"])


@functools.cache
def _register_plugin(name: str) -> None:
    """A plugin can be registered only once, however many models use it."""
    import onnxruntime as ort

    library = importlib.import_module(PLUGIN_PACKAGES[name]).get_library_path()
    ort.register_execution_provider_library(PROVIDERS[name], library)  # QNN takes its name from this


def _chosen_device(devices: list[Any], hardware: str | None) -> Any:
    """Any device will do if none is of the wanted type, because the provider's options decide what does the work."""
    real = [one for one in devices if one.device.metadata.get("is_virtual") != "1"]  # the others only compile
    if not real:
        raise LookupError("its plugin loaded, but found no device to run on")
    return next((one for one in real if one.device.type.name.lower() == hardware), real[0])
