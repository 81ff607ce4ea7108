"""The runner for this machine and for Linux boards. ../PROTOCOL.md says what it reads and writes.

One file that needs only numpy and the model's runtime, so that any interpreter that has them can run it.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import faulthandler
import functools
import gc
import hashlib
import importlib.util
import io
import json
import math
import os
import struct
import sys
import tempfile
import threading
import time
import traceback
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

PROTOCOL = 1
CHUNK_BYTES = 48_000
ALIGNMENT_BYTES = 64
NONE, TENSOR, SEQUENCE, MAP = range(4)
STRING = 8
# ONNX's type numbers, for the types that numpy has too. The others travel as the runtime's own values.
DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128",
}  # fmt: skip
TYPE_NUMBERS = {name: number for number, name in DTYPES.items()}
PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "xnnpack": "XnnpackExecutionProvider",
    "nnapi": "NnapiExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
    "qnn": "QNNExecutionProvider",
}
PLUGIN_PACKAGES = {"webgpu": "onnxruntime_ep_webgpu", "qnn": "onnxruntime_qnn"}
REQUEST_FIELDS = (
    "model", "side_files", "inputs", "outputs", "provider", "provider_options", "session_config", "threads",
    "dimensions", "warmup", "timed", "captures", "known_outputs", "deadline_ms",
)  # fmt: skip
SCRATCH = Path(tempfile.gettempdir()) / f"phonerack-{os.getpid()}"

Json = dict[str, Any]


class Failure(Exception):
    def __init__(self, kind: str, message: object) -> None:
        super().__init__(str(message).strip())
        self.kind = kind


class Channel:
    """Messages to the host. The launch and its watchdog share it, and the first to end it wins."""

    def __init__(self) -> None:
        # Whatever a library prints goes to the log, and not into a message.
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._lock = threading.RLock()
        self._blobs: Json = {}

    def send(self, event: str, **fields: object) -> None:
        with self._lock:
            self._out.write(json.dumps({"event": event, **fields}).encode() + b"\n")
            self._out.flush()

    def blob(self, name: str, data: bytes) -> None:
        starts = range(0, len(data), CHUNK_BYTES)
        for index, start in enumerate(starts):
            text = base64.b64encode(data[start : start + CHUNK_BYTES]).decode()
            self.send("chunk", blob=name, index=index, data=text)
        self._blobs[name] = {"chunks": len(starts), "sha256": hashlib.sha256(data).hexdigest()}

    def end(self, result: Json) -> NoReturn:
        with self._lock:
            self.blob("result", json.dumps(result).encode())
            self.send("end", blobs=self._blobs)
            os._exit(0)  # the runtime cannot be interrupted, and its teardown is of no use

    def fail(self, kind: str, message: str) -> NoReturn:
        self.end({"error": {"kind": kind, "message": message}})


class ValuesReader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read_set(self) -> Json:
        try:
            if self._take(4) != b"PRV1":
                raise Failure("request", f"{self._file.name} is not a values file")
            return {self._text(): self._value() for _ in range(self._number("I"))}
        except EOFError:
            raise Failure("request", f"{self._file.name} is cut short") from None

    def _take(self, size_bytes: int) -> bytes:
        data = self._file.read(size_bytes)
        if len(data) < size_bytes:
            raise EOFError
        return data

    def _number(self, code: str) -> int:
        return int(struct.unpack("<" + code, self._take(struct.calcsize(code)))[0])

    def _text(self) -> str:
        return self._take(self._number("I")).decode()

    def _value(self) -> Any:
        tag = self._number("B")
        if tag == SEQUENCE:
            return [self._value() for _ in range(self._number("I"))]
        if tag == MAP:
            keys, values = self._tensor().tolist(), self._tensor().tolist()
            return {key: values[index] for index, key in enumerate(keys)}
        return self._tensor() if tag == TENSOR else None

    def _tensor(self) -> Any:
        import numpy as np

        element_type = self._number("I")
        shape = [self._number("q") for _ in range(self._number("I"))]
        if element_type == STRING:
            return np.array([self._text() for _ in range(math.prod(shape))], dtype=object).reshape(shape)
        size_bytes = self._number("Q")
        self._take(-self._file.tell() % ALIGNMENT_BYTES)
        data = self._take(size_bytes)
        if element_type in DTYPES:
            return np.frombuffer(data, DTYPES[element_type]).reshape(shape)
        try:
            import onnxruntime as ort

            value = ort.OrtValue.ortvalue_from_shape_and_type(shape, element_type)
        except Exception as error:
            raise Failure("type", f"an input has ONNX type number {element_type}: {error}") from None
        ctypes.memmove(value.data_ptr(), data, min(size_bytes, value.tensor_size_in_bytes()))
        return value


class ValuesWriter:
    def __init__(self) -> None:
        self.file = io.BytesIO()
        self.file.write(b"PRV1")

    def write_set(self, values: Json) -> None:
        self._pack("I", len(values))
        for name, value in values.items():
            self._text(name)
            self._value(value)

    def _pack(self, code: str, *numbers: int) -> None:
        self.file.write(struct.pack("<" + code, *numbers))

    def _text(self, text: str) -> None:
        self._pack("I", len(text.encode()))
        self.file.write(text.encode())

    def _value(self, value: Any) -> None:
        import numpy as np

        if value is None:
            self._pack("B", NONE)
        elif isinstance(value, list):
            self._pack("BI", SEQUENCE, len(value))
            for item in value:
                self._value(item)
        elif isinstance(value, dict):
            self._pack("B", MAP)
            keys = sorted(value)
            for column in keys, [value[key] for key in keys]:
                kind = type(column[0]) if column else str
                self._tensor(np.array(column, {str: "object", int: "int64", float: "float32"}[kind]))
        else:
            self._pack("B", TENSOR)
            self._tensor(value)

    def _tensor(self, value: Any) -> None:
        if not hasattr(value, "dtype"):  # one of the runtime's own values
            if not value.is_tensor():
                raise Failure("type", f"{value.data_type()} stands beside a type that numpy lacks")
            if value.element_type() not in {*DTYPES, STRING}:
                data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
                self._header(value.element_type(), value.shape())
                self._bytes(data)
                return
            value = value.numpy()
        self._header(TYPE_NUMBERS.get(value.dtype.name, STRING), value.shape)
        if value.dtype.name in TYPE_NUMBERS:
            self._bytes(value.tobytes())
        else:
            for text in value.flat:
                self._text(text.decode(errors="replace") if isinstance(text, bytes) else text)

    def _header(self, element_type: int, shape: list[int]) -> None:
        self._pack(f"II{len(shape)}q", element_type, len(shape), *shape)

    def _bytes(self, data: bytes) -> None:
        self._pack("Q", len(data))
        self.file.write(bytes(-self.file.tell() % ALIGNMENT_BYTES))
        self.file.write(data)


class Backend(ABC):
    """An inference runtime. Its methods are called in the order in which they stand here."""

    module: str

    def __init__(self, request: Json) -> None:
        self.request = request

    def start(self) -> Json:
        """Loads its library, and describes it."""
        try:
            package = importlib.import_module(self.module)
        except ImportError as error:
            raise Failure("runtime", f"{sys.executable} cannot import {self.module}: {error}") from None
        folder = Path(str(package.__file__)).parent
        libraries = [
            path
            for path in (*folder.iterdir(), *folder.glob("capi/*"))
            if {".so", ".dylib", ".dll", ".pyd"} & set(path.suffixes) and not path.is_symlink()
        ]
        size_bytes = sum(path.stat().st_size for path in libraries)
        return {"version": package.__version__, "folder": str(folder), "size_bytes": size_bytes}

    @abstractmethod
    def providers(self) -> list[str]: ...

    @abstractmethod
    def loader(self, feeds: Json) -> Callable[[], Any]:
        """Does all that can be done before the model loads, so that it is not timed."""

    @abstractmethod
    def inference(self, loaded: Any, feeds: Json) -> Callable[[], Any]:
        """What is timed."""

    @abstractmethod
    def facts(self, runs: int) -> Json:
        """What only this backend knows. The last `runs` inferences were the timed ones."""

    def end_profile(self) -> dict[str, Path]:
        return {}

    @abstractmethod
    def capture(self) -> Json:
        """One more inference, with its outputs by name."""


class OnnxRuntime(Backend):
    module = "onnxruntime"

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

    def loader(self, feeds: Json) -> Callable[[], Any]:
        import onnxruntime as ort

        request, options = self.request, ort.SessionOptions()
        options.intra_op_num_threads = request["threads"]
        for key, value in request["session_config"].items():
            options.add_session_config_entry(key, value)
        for name, size in request["dimensions"].items():
            options.add_free_dimension_override_by_name(name, size)
        if request.get("profile"):
            options.enable_profiling = True
            options.profile_file_prefix = str(SCRATCH)
            if "profiling_level" in request["provider_options"]:
                request["provider_options"]["profiling_file_path"] = f"{SCRATCH}.csv"
        providers = None
        if PROVIDERS[request["provider"]] in ort.get_available_providers():
            providers = [(PROVIDERS[request["provider"]], request["provider_options"])]
        else:
            self._add_plugin(options)
        # Left on, the fallback retries on the CPU when a provider fails.
        return functools.partial(ort.InferenceSession, request["model"], options, providers, enable_fallback=0)

    def inference(self, loaded: Any, feeds: Json) -> Callable[[], Any]:
        loaded.disable_fallback()
        if PROVIDERS[self.request["provider"]] not in loaded.get_providers():
            raise Failure("provider", f"it did not start, and the session has only {loaded.get_providers()}")
        plan, self._session = self.request.get("generate"), loaded
        self._infer = Decoder(loaded, plan, feeds) if plan else self._one_call(feeds)
        return self._infer

    def facts(self, runs: int) -> Json:
        times_ns = self._infer.first_tokens_ns if isinstance(self._infer, Decoder) else None
        return {} if times_ns is None else {"first_tokens_ns": times_ns[len(times_ns) - runs :]}

    def end_profile(self) -> dict[str, Path]:
        return {"profile": Path(self._session.end_profiling()), "kernels": Path(f"{SCRATCH}.csv")}

    def capture(self) -> Json:
        if isinstance(self._infer, Decoder):
            return self._infer.capture()
        values = self._infer()
        return {name: values[index] for index, name in enumerate(self.request["outputs"])}

    def _add_plugin(self, options: Any) -> None:
        import onnxruntime as ort

        name, hardware = self.request["provider"], self.request.get("hardware")
        try:
            library = importlib.import_module(PLUGIN_PACKAGES[name]).get_library_path()
            ort.register_execution_provider_library(name, library)
            devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDERS[name]]
            devices = [device for device in devices if not hardware or device.device.type.name.lower() == hardware]
            if not devices:
                raise LookupError("its plugin loaded, but found no device to run on")
            options.add_provider_for_devices(devices[:1], self.request["provider_options"])
        except Exception as error:
            raise Failure("provider", error) from None

    def _one_call(self, feeds: Json) -> Callable[[], Any]:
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


class Decoder:
    """The greedy token loop. An output's array is a view of the runtime's memory, so the cache is never copied."""

    def __init__(self, session: Any, plan: Json, prompt: Json) -> None:
        import numpy as np

        self.first_tokens_ns: list[int] = []
        self._run = functools.partial(session.run, [plan["logits"], *plan["cache"]])
        self._plan, self._prompt = plan, prompt
        self._token = np.zeros((1, 1), prompt[plan["tokens"]].dtype)
        self._steps: list[Json] = []
        start = prompt[plan["tokens"]].shape[1]
        ones = plan["mask"] and np.ones((1, start + plan["new_tokens"]), prompt[plan["mask"]].dtype)
        for position in range(start, start + plan["new_tokens"] - 1):
            self._steps.append({plan["tokens"]: self._token})
            if plan["mask"]:
                self._steps[-1][plan["mask"]] = ones[:, : position + 1]
            if plan["positions"]:
                self._steps[-1][plan["positions"]] = np.full((1, 1), position, prompt[plan["positions"]].dtype)
            if plan["branch"]:
                self._steps[-1][plan["branch"]] = np.ones_like(prompt[plan["branch"]])

    def __call__(self) -> None:
        start, rows = time.perf_counter_ns(), self._rows()
        next(rows)
        self.first_tokens_ns.append(time.perf_counter_ns() - start)
        for _ in rows:
            pass

    def capture(self) -> Json:
        import numpy as np

        tokens, margins = [], []
        logits: list[Any] = []
        for row in (row.astype("float32") for row in self._rows()):
            tokens.append(self._token.item())
            margins.append(row.max() - np.partition(row, -2)[-2])
            if len(logits) < 2:
                logits.append(row)
        return {"tokens": np.array(tokens, "int64"), "margins": np.array(margins), "logits": np.array(logits)}

    def _rows(self) -> Iterator[Any]:
        """Each step's logits, once its token is chosen."""
        cache: list[Any] = []
        for feeds in self._prompt, *self._steps:
            logits, *cache = self._run(feeds | dict(zip(self._plan["cache"].values(), cache)))  # noqa: B905
            row = logits.reshape(-1, logits.shape[-1])[-1]
            self._token[0, 0] = row.argmax()
            yield row


class LiteRt(Backend):
    module = "ai_edge_litert"

    def providers(self) -> list[str]:
        return ["cpu", "xnnpack"]

    def loader(self, feeds: Json) -> Callable[[], Any]:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        request = self.request
        # XNNPACK is on unless it is turned off.
        resolver = OpResolverType[
            "BUILTIN" if request["provider"] == "xnnpack" else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
        ]
        self._inputs = [feeds[port["name"]] for port in request["layout"]["inputs"]]

        def load() -> Any:
            threads = request["threads"] or None
            interpreter = Interpreter(request["model"], num_threads=threads, experimental_op_resolver_type=resolver)
            for position, details in enumerate(interpreter.get_input_details()):
                if tuple(details["shape"]) != self._inputs[position].shape:
                    interpreter.resize_tensor_input(details["index"], self._inputs[position].shape)
            interpreter.allocate_tensors()
            return interpreter

        return load

    def inference(self, loaded: Any, feeds: Json) -> Callable[[], Any]:
        inputs = [(details["index"], self._inputs[at]) for at, details in enumerate(loaded.get_input_details())]

        def infer() -> None:
            for index, value in inputs:
                loaded.set_tensor(index, value)
            loaded.invoke()

        self._interpreter, self._infer = loaded, infer
        return infer

    def facts(self, runs: int) -> Json:
        """A delegate's node is added to the model's own, and stands for those between its inputs and its outputs."""
        if not self.request.get("profile") or not hasattr(self._interpreter, "_get_ops_details"):
            return {}
        nodes = self._interpreter._get_ops_details()
        delegates = [node for node in nodes if node["op_name"] == "DELEGATE"]
        own = {node["index"]: node for node in nodes if node["op_name"] != "DELEGATE"}
        writers = {tensor: index for index, node in own.items() for tensor in node["outputs"]}
        taken = 0
        for delegate in delegates:
            pending = list(delegate["outputs"])
            while pending:
                if (tensor := pending.pop()) not in delegate["inputs"] and writers.get(tensor) in own:
                    pending += list(own.pop(writers[tensor])["inputs"])
                    taken += 1
        left = [node["op_name"] for node in own.values()]
        return {"delegation": {"nodes": taken, "partitions": len(delegates), "cpu_operators": left}}

    def capture(self) -> Json:
        self._interpreter.reset_all_variables()  # or a recurrent model's outputs would depend on the count of runs
        self._infer()
        names = [port["name"] for port in self.request["layout"]["outputs"]]
        details = self._interpreter.get_output_details()
        return {
            name: self._interpreter.get_tensor(details[names.index(name)]["index"]) for name in self.request["outputs"]
        }


BACKENDS: dict[str, Callable[[Json], Backend]] = {"onnxruntime": OnnxRuntime, "litert": LiteRt}


def run_phase(infer: Callable[[], Any], min_runs: int, max_runs: int, budget_ms: int) -> array[int]:
    """The timed loop. Its array is allocated up front."""
    latencies_ns = array("q", bytes(8 * max(min_runs, max_runs)))
    clock = time.perf_counter_ns
    end = clock()
    stop_at = end + budget_ms * 1_000_000
    for done in range(len(latencies_ns)):
        if done >= min_runs and end >= stop_at:
            return latencies_ns[:done]
        start = clock()
        outputs = infer()
        end = clock()
        del outputs
        latencies_ns[done] = end - start
    return latencies_ns


def process_facts() -> Json:
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 10)()  # PROCESS_MEMORY_COUNTERS: two 32-bit fields, then the peak
        read = ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return {"peak_rss_bytes": counters[8 // ctypes.sizeof(ctypes.c_size_t)]} if read else {}
    if sys.platform != "linux":
        import resource

        return {"peak_rss_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
    # Not getrusage: on Linux it starts at the parent's peak.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    facts: Json = {}
    if "VmHWM" in status:
        facts["peak_rss_bytes"] = int(status["VmHWM"].split()[0]) * 1024
    if "Cpus_allowed_list" in status:
        facts["cpus_allowed"] = status["Cpus_allowed_list"].strip()
    return facts


def system_text(path: Path) -> str:
    with contextlib.suppress(OSError):  # absent, or for root only
        return path.read_text().strip()
    return ""


def system_numbers(folder: Path, *names: str) -> dict[str, int]:
    texts = {name: system_text(folder / name) for name in names}
    return {name: int(text) for name, text in texts.items() if text.lstrip("-").isdecimal()}


def clocks() -> Json:
    cores = {}
    for folder in sorted(Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cpufreq")):
        if len(khz := system_numbers(folder, "scaling_cur_freq", "scaling_max_freq")) == 2:
            cores[folder.parent.name] = {"now_khz": khz["scaling_cur_freq"], "limit_khz": khz["scaling_max_freq"]}
    return cores


def energy_counters() -> str:
    """RAPL's zones, a line each: name, µJ so far, and the value at which that wraps."""
    lines = []
    for zone in sorted(Path("/sys/class/powercap").glob("intel-rapl:*")):
        if len(uj := system_numbers(zone, "energy_uj", "max_energy_range_uj")) == 2:
            lines.append(f"rapl {zone.name}/{system_text(zone / 'name')} {uj['energy_uj']} {uj['max_energy_range_uj']}")
    return "\n".join(lines)


def battery_sample() -> Json:
    supplies = sorted(Path("/sys/class/power_supply").glob("*"))
    for folder in supplies:
        names = ("voltage_now", "current_now", "power_now", "charge_now", "energy_now", "capacity", "temp")
        read = system_numbers(folder, *names)
        is_ours = system_text(folder / "type") == "Battery" and system_text(folder / "scope") != "Device"
        if is_ours and (volts := read.get("voltage_now", 0) / 1e6):
            return {  # a battery counts either in amperes or in watts
                "current": read.get("current_now") or read.get("power_now", 0) / volts,
                "charge": read.get("charge_now") or read.get("energy_now", 0) / volts,
                "level_percent": read.get("capacity"),
                "voltage_mv": volts * 1000,
                "temperature_c": read.get("temp", 0) / 10,
                "plugged": system_text(folder / "status") != "Discharging",
            }
    return {}


def run_monitor(infer: Callable[[], Any], idle_ms: int, load_ms: int, sample_ms: int, counters: bool) -> Json:
    """An idle window and then one of unbroken load, while another thread samples the battery."""
    origin_ns, done = time.perf_counter_ns(), threading.Event()
    samples: list[Json] = []
    marks: list[Json] = []
    progress = (0, 0)  # runs, and when the last one ended: replaced whole, so that the sampler sees a pair

    def now_ns() -> int:
        return time.perf_counter_ns() - origin_ns

    def sample_until_done() -> None:
        while not done.is_set():
            battery, (runs, end_ns) = battery_sample(), progress
            samples.append({**battery, "t_ns": now_ns(), "runs": runs, "last_run_end_ns": end_ns})
            done.wait(sample_ms / 1000)

    def mark() -> None:
        if counters:
            marks.append({"t_ns": now_ns(), "counters": energy_counters()})

    sampler = threading.Thread(target=sample_until_done, daemon=True)
    sampler.start()
    for share in 1 / 3, 2 / 3:  # the first third is left for the device to calm down in
        time.sleep(share * idle_ms / 1000)
        mark()
    start_ns = now_ns()
    while not progress[0] or progress[1] - start_ns < load_ms * 1_000_000:
        infer()
        progress = (progress[0] + 1, now_ns())
    mark()
    done.set()
    sampler.join()
    return {
        "load_start_ns": start_ns,
        "load_end_ns": progress[1],
        "runs": progress[0],
        "samples": samples,
        "marks": marks,
    }


def read_request(line: bytes) -> Json:
    try:
        request: Json = json.loads(line)
        if request["protocol"] != PROTOCOL:
            raise Failure("request", f"the host speaks protocol {request['protocol']}, this runner {PROTOCOL}")
        for field in REQUEST_FIELDS:
            request[field]
        BACKENDS[request.setdefault("backend", "onnxruntime")]
    except (ValueError, KeyError, TypeError) as error:
        raise Failure("request", f"malformed request: {error}") from None
    return request


def start_watchdog(channel: Channel, deadline_ms: int) -> None:
    message = f"the launch passed its deadline of {deadline_ms} ms"
    threading.Timer(deadline_ms / 1000, channel.fail, ["timeout", message]).start()
    # A load holds the interpreter's lock, which the timer needs and this does not.
    faulthandler.dump_traceback_later(deadline_ms / 1000 + 1, exit=True)


def exit_with_host() -> None:
    while os.read(0, 4096):
        pass
    os._exit(1)


def measure(channel: Channel, request: Json) -> Json:
    for path in request["model"], request["inputs"], *request["side_files"]:
        try:
            Path(path).open("rb").close()
        except OSError as error:
            raise Failure("unreadable", error) from None
    backend = BACKENDS[request["backend"]](request)
    channel.send("runtime", name=request["backend"], **backend.start(), providers=backend.providers())
    if request["provider"] not in backend.providers():  # ONNX Runtime itself would only warn
        raise Failure("provider", f"this build of the runtime has only [{', '.join(backend.providers())}]")
    # After the imports: on Windows a pending read of stdin blocks the loading of libraries.
    threading.Thread(target=exit_with_host, daemon=True).start()
    with Path(request["inputs"]).open("rb") as file:
        feeds = ValuesReader(file).read_set()
    load = backend.loader(feeds)
    gc.disable()

    channel.send("stage", stage="load")
    start = time.perf_counter_ns()
    try:
        loaded = load()
    except Exception as error:
        raise Failure("load", error) from None
    result: Json = {"load_ns": time.perf_counter_ns() - start}
    infer = backend.inference(loaded, feeds)

    try:
        channel.send("stage", stage="first-inference")
        result["first_inference_ns"] = run_phase(infer, 1, 1, 0)[0]
        clocks_before = clocks()
        channel.send("stage", stage="timing")
        result["warmup_runs"] = len(run_phase(infer, **request["warmup"]))
        latencies_ns = run_phase(infer, **request["timed"])
        result["clocks"] = {"before": clocks_before, "after": clocks()}
        result.update(process_facts(), **backend.facts(len(latencies_ns)), latencies_ns=latencies_ns.tolist())
        if request.get("monitor"):
            result["monitor"] = run_monitor(infer, **request["monitor"])
        if request.get("profile"):
            for name, path in backend.end_profile().items():
                if path.exists():
                    channel.blob(name, path.read_bytes())
                    path.unlink()
        if request["captures"]:
            channel.send("stage", stage="outputs")
        captures = [backend.capture() for _ in range(request["captures"])]
    except MemoryError:
        raise
    except Exception as error:
        raise Failure("run", error) from None

    if captures:
        writer = ValuesWriter()
        for outputs in captures:
            writer.write_set(outputs)
        result["outputs_sha256"] = hashlib.sha256(writer.file.getbuffer()).hexdigest()
        if result["outputs_sha256"] not in request["known_outputs"]:
            channel.blob("outputs", writer.file.getvalue())
    return result


def main() -> NoReturn:
    # numpy's own threads have nothing to do here, and would spin while the model loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    channel = Channel()
    faulthandler.enable()
    channel.send("hello", protocol=PROTOCOL, pid=os.getpid())
    try:
        request = read_request(sys.stdin.buffer.readline())
        start_watchdog(channel, request["deadline_ms"])
        channel.end(measure(channel, request))
    except Failure as failure:
        channel.fail(failure.kind, str(failure))
    except MemoryError:
        channel.fail("heap", "Python ran out of memory")
    except Exception:
        channel.fail("exception", traceback.format_exc())


if __name__ == "__main__":
    main()
