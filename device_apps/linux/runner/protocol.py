"""The request, and the messages that go back to the host."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import threading
from typing import Any, NoReturn

from .scratch import remove_scratch

PROTOCOL = 3
CHUNK_BYTES = 48_000
REQUEST_FIELDS = (
    "backend", "model", "side_files", "inputs", "outputs", "provider", "provider_options", "session_config", "threads",
    "dimensions", "warmup", "timed", "captures", "known_outputs", "deadline_ms",
)  # fmt: skip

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
            try:
                self._out.write(json.dumps({"event": event, **fields}).encode() + b"\n")
                self._out.flush()
            except OSError:  # as on a full disk. Nothing can be reported, so the host must not wait for the deadline
                os._exit(1)

    def blob(self, name: str, data: bytes) -> None:
        starts = range(0, len(data), CHUNK_BYTES)
        for index, start in enumerate(starts):
            text = base64.b64encode(data[start : start + CHUNK_BYTES]).decode()
            self.send("chunk", blob=name, index=index, data=text)
        self._blobs[name] = {"chunks": len(starts), "sha256": hashlib.sha256(data).hexdigest()}

    def end(self, result: Json) -> NoReturn:
        with self._lock:
            remove_scratch()
            self.blob("result", json.dumps(result).encode())
            self.send("end", blobs=self._blobs)
            os._exit(0)  # the runtime cannot be interrupted, and its teardown is of no use

    def fail(self, kind: str, message: str) -> NoReturn:
        self.end({"error": {"kind": kind, "message": message}})


def read_request(line: bytes) -> Json:
    try:
        request: Json = json.loads(line)
        if request["protocol"] != PROTOCOL:
            raise Failure("request", f"the host speaks protocol {request['protocol']}, this runner {PROTOCOL}")
        if absent := [field for field in REQUEST_FIELDS if field not in request]:
            raise Failure("request", f"malformed request: it has no {absent[0]}")
    except (ValueError, KeyError, TypeError) as error:
        raise Failure("request", f"malformed request: {error}") from None
    return request
