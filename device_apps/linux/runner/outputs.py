"""The outputs that the host checks: a workload's captures, and then those of a dataset's samples."""

from __future__ import annotations

import hashlib
from pathlib import Path

from .backends.base import Backend
from .model import Model
from .protocol import Channel, Failure, Json
from .values import ValuesReader, ValuesWriter
from .workloads.base import Workload


def wants_outputs(request: Json) -> bool:
    return bool(request["captures"] or request.get("samples"))


def captured(request: Json, backend: Backend, workload: Workload) -> ValuesWriter:
    writer = ValuesWriter()
    for _ in range(request["captures"]):
        try:
            outputs = workload.capture()
        except MemoryError:
            raise
        except Exception as error:
            raise Failure("run", error) from None
        writer.write_set(outputs)
    index = 0
    for path in request.get("samples", ()):
        with Path(path).open("rb") as file:
            for feeds in ValuesReader(file, backend.other_tensor).sets():
                try:
                    outputs = workload.capture_sample(feeds, is_first=index == 0)
                except (Failure, MemoryError):
                    raise
                except Exception as error:
                    raise Failure("run", f"sample {index}: {error}") from None
                writer.write_set(outputs)
                index += 1
    return writer


def send_outputs(channel: Channel, blob: str, model: Model) -> None:
    """Sends the captures and the samples' outputs, and adds their digest to the model's result."""
    writer = captured(model.request, model.backend, model.workload)
    model.result["outputs_sha256"] = _send(channel, blob, model.request, writer)


def send_last(channel: Channel, blob: str, model: Model) -> None:
    """Sends the outputs at the end of a phase, if the request asks for them."""
    if model.request.get("last_outputs"):
        channel.send("stage", stage="outputs")
        writer = ValuesWriter()
        writer.write_set(model.workload.capture_last())
        _send(channel, blob, model.request, writer)
        channel.send("stage", stage="timing")


def _send(channel: Channel, blob: str, request: Json, writer: ValuesWriter) -> str:
    """Returns their digest. They are not sent if the host has them."""
    sha256 = hashlib.sha256(writer.file.getbuffer()).hexdigest()
    if sha256 not in request["known_outputs"]:
        channel.blob(blob, writer.file.getvalue())
    return sha256
