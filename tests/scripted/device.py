"""A device behind the real `Device` interface, whose speed, state and faults a test sets."""

import contextlib
import hashlib
import random
from dataclasses import dataclass
from pathlib import Path

from device_apps.linux.runner.protocol import Failure
from phonerack.devices.base import Device
from phonerack.devices.state import Battery, Info, State, Thermal
from phonerack.subjects.model.launch.staged import install_runner
from phonerack.subjects.model.protocol.transcript import Transcript
from phonerack.subjects.model.runners.runner import Runner
from tests.scripted import inference
from tests.scripted.battery import Gauge
from tests.scripted.jobs import ScriptedJobs

RESTED = State(Battery(80, 30.0, 4.0), Thermal(0, 31.0), False, 9000)
WAKE_UP_NS = 100_000
RUNTIME_START_NS = 40_000_000
MAX_REAL_CALLS = 500
PACKAGE = "dev.phonerack.runner.h0123456789abcdef"


@dataclass(frozen=True)
class Asked:
    """One launch, as a script sees it."""

    number: int
    request: dict
    model_bytes: bytes
    is_second: bool = False

    @property
    def is_timed(self):
        return self.request["timed"]["min_runs"] > 0 and not self.request["profile"]


class ScriptedDevice(Device):
    """An inference takes 1 ms for each 1,000 bytes of the model's file, and twice as long on one thread."""

    def __init__(self, name, kind, serial, clock):
        self.name, self.kind, self.serial, self.clock = name, kind, serial, clock
        api_level = 34 if kind == "android" else None
        self.info = Info("Scripted", soc="S1", os_build="build-1", api_level=api_level, cpu_features=("fp",), cores=8)
        self.jobs = ScriptedJobs(self) if kind == "android" else None
        self.script = lambda launch: None
        """Returns the fault that a launch meets, if any."""
        self.slowdown, self.noise, self.random = 1.0, 0.01, random.Random(0)
        self.noise_in_turns, self.in_turns = 0.002, lambda time_ms: time_ms
        self.time_follows_size = True
        """Otherwise every model takes 1 ms."""
        self.providers = {"cpu": ()}
        """Each provider that it has, with the operators that the provider leaves to the CPU."""
        self.runtime_version, self.package = "1.29.0", PACKAGE
        self.state_at = lambda now_s: RESTED
        self.gauge = Gauge()
        self.leak_bytes = lambda model_bytes: 0
        """What each call of a model leaks."""
        self.absent_until_s = 0
        self.damaged = {}
        """For the content of a model whose stored copy is damaged: the fault that each of its launches meets."""
        self.caches = set()
        """The names of the compiled caches that were written, and not yet read."""
        self.installs = []
        """The runtime and the workload that each runner was set up for."""
        self.launches = []
        self.times_unplugged = 0

    def state(self):
        return self.state_at(self.clock.monotonic())

    def launch(self, request):
        asked = Asked(len(self.launches) + 1, request, Path(request["model"]).read_bytes())
        self.launches.append(asked)
        runtime = {"name": request["backend"], "version": self.runtime_version, "providers": list(self.providers)}
        transcript = Transcript(self.name, pid=1000 + asked.number, runtime=runtime)
        self._run_with_faults(asked, transcript)
        if request.get("turns") and transcript.result and "error" not in transcript.result:
            self._take_turns(asked, transcript)
        return transcript

    def _run_with_faults(self, asked, transcript):
        self._run(asked, transcript)
        self.clock.sleep(0 if asked.is_second else 1)
        if "error" not in transcript.result and (fault := self.damaged.get(asked.model_bytes) or self.script(asked)):
            fault(self, transcript)
        if transcript.result and transcript.result.get("outputs_sha256") in asked.request["known_outputs"]:
            transcript.blobs.pop("outputs", None)

    def _take_turns(self, first, transcript):
        """A script sees the second side as a launch of its own, with the same number."""
        plan = first.request["turns"]
        second = Asked(first.number, plan["second"], Path(plan["second"]["model"]).read_bytes(), is_second=True)
        own = Transcript(self.name, side=1)
        self._run_with_faults(second, own)
        if not own.result or "error" in own.result:
            transcript.side, transcript.stage, transcript.blobs = 1, own.stage, {}
            transcript.result, transcript.crash = own.result, own.crash
            return
        transcript.blobs |= {f"{name}-second": blob for name, blob in own.blobs.items()}
        turns = [self._turn(one.request) for one in (first, second)]
        transcript.side = 0
        transcript.result["turns"] = {
            "turns": [[turn] * 4 for turn in turns],
            "second": own.result,
            "clocks": own.result.get("clocks", {}).get("after", {}),
            "memory": {"swap_bytes": own.result.get("swap_bytes", 0)},
        }

    def _turn(self, request):
        time_ns = round(1e6 * self.in_turns(self._inference_ms(request, self.noise_in_turns)))
        return {"latencies_ns": [time_ns] * 3} | (
            {"first_tokens_ns": [time_ns // 2] * 3} if request["generate"] else {}
        )

    def remove_damaged(self, files):
        return [file for file in files if self.damaged.pop(file.source.read_bytes(), None)]

    def run_tool(self, program, arguments, timeout_s):
        return ""

    def work_folder(self):
        return "/work"

    def shell(self, script, doing, timeout_s):
        raise AssertionError("a scripted device has no shell")

    def may_have_energy_counters(self):
        return self.gauge.has_rails

    @contextlib.contextmanager
    def on_battery(self):
        self.times_unplugged += 1
        yield "the phone is charging over USB" if self.gauge.is_plugged else None

    def _run(self, asked, transcript):
        request = asked.request
        if request["provider"] not in self.providers:
            transcript.result = {"error": {"kind": "provider", "message": "this build of the runtime lacks it"}}
            return
        try:
            outputs = inference.outputs_of(request)
        except Failure as failure:
            transcript.stage, transcript.result = "outputs", {"error": {"kind": failure.kind, "message": str(failure)}}
            return
        except Exception as error:
            transcript.stage, transcript.result = "load", {"error": {"kind": "load", "message": str(error)}}
            return
        inference_ms = self._inference_ms(request)
        transcript.stage, transcript.result = "timing", self._samples(request, inference_ms)
        if request["captures"] or request.get("samples"):
            transcript.blobs["outputs"] = outputs
            transcript.result["outputs_sha256"] = hashlib.sha256(outputs).hexdigest()
        self._carry_state(request, transcript.result, transcript)
        if request.get("cache"):
            self._use_cache(request["cache"], transcript.result)
        if request.get("alongside"):
            others = enumerate(request["alongside"])
            transcript.result["alongside"] = [self._other(index, other, transcript) for index, other in others]
        if request["profile"] and request["backend"] == "onnxruntime":
            runs = 1 + request["warmup"]["min_runs"] + request["timed"]["min_runs"]
            steps = request["generate"]["new_tokens"] if request["generate"] else 1
            left_on_cpu = self.providers[request["provider"]]
            transcript.blobs["profile"] = inference.onnx_profile(request, runs * steps, inference_ms, left_on_cpu)
            if encoder := (request["generate"] or {}).get("encoder"):
                own = request | {"model": request["attachments"][encoder["attachment"]]}
                transcript.blobs["encoder-profile"] = inference.onnx_profile(own, runs, inference_ms, left_on_cpu)

    def _use_cache(self, cache, result):
        """A load from it takes a fifth of the time. The files are those that ONNX Runtime and QNN write."""
        files = {name: {"bytes": 500, "modified_ms": 1} for name in ("model.onnx", "model_qnn.bin")}
        result["cache"] = {"files": files, "mapped": []}
        if cache["write"]:
            self.caches.add(cache["name"])
        else:
            self.caches.remove(cache["name"])
            result["load_ns"] //= 5

    def _inference_ms(self, request, noise=None):
        files = request["model"], *request.get("attachments", {}).values()
        size_kb = sum(Path(file).stat().st_size for file in files) / 1000 if self.time_follows_size else 1
        return (
            size_kb
            * self.slowdown
            * (2 if request["threads"] == 1 else 1)
            * self.random.lognormvariate(0, self.noise if noise is None else noise)
        )

    def _other(self, index, request, transcript):
        result = self._samples(request | {"monitor": None}, self._inference_ms(request))
        if request["captures"]:
            outputs = transcript.blobs[f"outputs-{index}"] = inference.outputs_of(request)
            result["outputs_sha256"] = hashlib.sha256(outputs).hexdigest()
        self._carry_state(request, result, transcript, f"-{index}")
        return result

    def _carry_state(self, request, result, transcript, suffix=""):
        """Really makes the calls of a model that has a state. Of a long load it makes only the first."""
        if not (request.get("state") or request.get("reload")) or not result["latencies_ns"]:
            return
        calls = {"last-timed": len(result["latencies_ns"])}
        if monitor := transcript.result.get("monitor"):
            calls["last-monitor"] = min(monitor["runs"], MAX_REAL_CALLS)
        for blob, count in calls.items():
            last, result["was_reset"] = inference.after_calls(request, count)
            if request.get("last_outputs"):
                transcript.blobs[blob + suffix] = last

    def _samples(self, request, inference_ms):
        inference_ns = round(inference_ms * 1e6)
        samples = {
            "load_ns": 5 * inference_ns,
            "first_inference_ns": 2 * inference_ns,
            "warmup_runs": request["warmup"]["min_runs"],
            "latencies_ns": [inference_ns + run % 3 for run in range(request["timed"]["min_runs"])],
            "peak_rss_bytes": 50_000_000,
            "rss_before_runtime_bytes": 30_000_000,
            "runtime_start_ns": RUNTIME_START_NS,
            "cpus_allowed": "0-7",
        }
        if self.kind == "android":
            samples |= {"in_front": True, "worst_thermal_status": 0}
            samples["first_timed_ns"] = request["settle_ms"] * 10**6 + 9 * inference_ns
        if request["generate"]:
            samples["first_tokens_ns"] = [latency_ns // 2 for latency_ns in samples["latencies_ns"]]
        if request.get("period_ns"):
            samples["lags_ns"] = [WAKE_UP_NS] * len(samples["latencies_ns"])
        if request["monitor"]:
            samples["monitor"] = self.gauge.monitor(request["monitor"], inference_ms, request.get("period_ns", 0) / 1e6)
            if request["monitor"]["memory_steps"]:
                samples["monitor"]["memory"] = self._memory(request, samples["monitor"]["runs"])
        return samples

    def _memory(self, request, all_runs):
        """An arena takes 8 MB at the first call, and the rest is the leak."""
        steps, load_ns = request["monitor"]["memory_steps"], request["monitor"]["load_ms"] * 10**6
        leak_bytes = self.leak_bytes(Path(request["model"]).read_bytes())
        readings = []
        for step in range(steps + 1):
            runs = all_runs * step // steps
            rss_bytes = (48_000_000 if runs else 40_000_000) + runs * leak_bytes + self.random.randrange(4096)
            readings.append({"elapsed_ns": load_ns * step // steps, "runs": runs, "rss_bytes": rss_bytes})
        return readings


class ScriptedRunner(Runner):
    runtime_size_bytes = 20_000_000

    def __init__(self, device, runtime, workload):
        self._device, self.address = device, device.package if device.kind == "android" else "python"
        device.installs.append((runtime, workload))

    def launch(self, request):
        return self._device.launch(request)

    def command(self):
        return f"launch {self.address}"

    def log(self, transcript):
        return "the log"

    def collect(self, marker, index):
        return self._device.jobs.transcripts[marker.name][index]


install_runner.register(ScriptedDevice, ScriptedRunner)
