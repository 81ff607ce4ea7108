"""Puts a runner's messages together into the transcript of one launch."""

from __future__ import annotations

import base64
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from phonerack.errors import DeviceFault
from phonerack.subjects.model.protocol.values import BlobBuffer, Buffer, ValueSet, decode
from phonerack.support.json_type import Json
from phonerack.support.process import Crash


@dataclass(frozen=True)
class Samples:
    """PROTOCOL.md explains the fields. Those that a runner may leave out are None or empty."""

    latencies_ns: list[int]
    load_ns: int
    first_inference_ns: int
    peak_rss_bytes: int | None = None
    rss_before_runtime_bytes: int | None = None
    memory: list[Json] = field(default_factory=list)
    runtime_start_ns: int | None = None
    first_timed_ns: int | None = None
    lags_ns: list[int] = field(default_factory=list)
    alongside: list[Json] = field(default_factory=list)
    first_tokens_ns: list[int] = field(default_factory=list)
    cpuset: str = ""
    cpus_allowed: str = ""
    in_front: bool | None = None
    worst_thermal_status: int | None = None
    clocks: Json = field(default_factory=dict)
    monitor: Json | None = None
    cache: Json = field(default_factory=dict)
    turns: Json = field(default_factory=dict)
    was_reset: bool = False
    outputs_sha256: str = ""
    as_sent: Json = field(default_factory=dict)
    """The runner's whole result, with any fields that we do not know. It is only for the record."""

    @classmethod
    def of(cls, result: Json) -> Samples:
        """Raises TypeError if a required field is missing."""
        known = {name: value for name, value in result.items() if name in cls.__dataclass_fields__}
        return cls(**known, as_sent=result)


@dataclass
class Transcript:
    device: str
    pid: int | None = None
    runtime: Json = field(default_factory=dict)
    stage: str = "start"
    side: int | None = None
    """Whose work the runner was doing, once a second model has joined for turns. The first is 0."""
    result: Json | None = None
    blobs: dict[str, bytes] = field(default_factory=dict)
    crash: Crash | None = None
    stderr: str = ""
    _arriving: dict[str, BlobBuffer] = field(default_factory=lambda: defaultdict(BlobBuffer))
    _large_outputs: memoryview | None = None
    """Outputs that are too large to keep among the blobs stay in a temporary file."""

    def feed(self, line: str | bytes) -> None:
        try:
            message = json.loads(line)
            match message["event"]:
                case "hello":
                    self.pid = int(message["pid"])
                case "runtime":
                    self.runtime = {key: value for key, value in message.items() if key != "event"}
                case "stage":
                    self.stage = message["stage"]
                case "side":
                    self.side = int(message["index"])
                case "chunk":
                    self._arriving[message["blob"]].add(base64.b64decode(message["data"]))
                case "end":
                    self._end(message["blobs"])
        except (ValueError, KeyError, TypeError) as error:
            raise DeviceFault(
                f"{self.device}: the runner's report arrived damaged ({error}). Check the cable and run again."
            ) from None

    def samples(self) -> Samples:
        try:
            return Samples.of(self.result or {})
        except TypeError:
            raise DeviceFault(f"{self.device}: the runner's report lacks its timings. Run again.") from None

    def outputs_file(self) -> Buffer:
        """Returns the values file of a launch that was asked to capture its outputs."""
        if self._large_outputs is not None:
            return self._large_outputs
        if "outputs" not in self.blobs:
            raise DeviceFault(f"{self.device}: the runner sent no outputs, so they cannot be checked. Run again.")
        return self.blobs["outputs"]

    def outputs(self) -> ValueSet:
        return decode(self.outputs_file())[0]

    def of_other(self, index: int) -> Transcript:
        """Returns the part that belongs to one model of `alongside`."""
        results = self.samples().alongside
        return self._part(f"-{index}", results[index] if index < len(results) else {})

    def of_second(self) -> Transcript:
        """Returns the part that belongs to the second side of the turns. Its times are those of the turns."""
        return self._part("-second", self.samples().turns.get("second", {}) | {"latencies_ns": []})

    def of_encoder(self) -> Transcript:
        """Returns the transcript with the encoder's profile in place of the decoder's."""
        prefix = "encoder-"
        own = {name.removeprefix(prefix): blob for name, blob in self.blobs.items() if name.startswith(prefix)}
        return replace(self, blobs=own)

    def _part(self, suffix: str, result: Json) -> Transcript:
        own = {name.removesuffix(suffix): blob for name, blob in self.blobs.items() if name.endswith(suffix)}
        return Transcript(self.device, result=result, blobs=own)

    def _end(self, blobs: Json) -> None:
        for name, promised in blobs.items():
            buffer = self._arriving.pop(name, BlobBuffer())
            if (buffer.pieces, buffer.sha256.hexdigest()) != (promised["chunks"], promised["sha256"]):
                raise ValueError(f"{buffer.pieces} of {promised['chunks']} chunks of '{name}', or a wrong checksum")
            content = buffer.content()
            if name == "outputs" and isinstance(content, memoryview):
                self._large_outputs = content
            else:
                self.blobs[name] = bytes(content)
        self.result = json.loads(self.blobs.pop("result"))


class LaunchFailed(Exception):
    """The runner crashed, or reported an error."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self.transcript = transcript
        error = (transcript.result or {}).get("error", {})
        self.kind: str = error.get("kind", "crash")
        self.message: str = error.get("message", "")

    @property
    def summary(self) -> str:
        return self.transcript.crash.summary if self.transcript.crash else brief(self.message)


def brief(message: str) -> str:
    """Returns a runtime's message without the C++ file, line and signature in front of it."""
    text = re.sub(r"^(\[ONNXRuntimeError\] : \d+ : \w+ : |Error code - \w+ - message: )", "", message.strip())
    text = re.sub(r"\S+\.(?:cc|h|cpp):\d+ .*?\)(?: const)?(?: \[with .*?\])? (?=[A-Z\w]+ )", "", text)
    return " ".join(text.split())[:1500]
