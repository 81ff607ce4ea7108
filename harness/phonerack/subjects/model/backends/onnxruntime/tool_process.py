"""Calls a function of ort_tools.py in a process of its own."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from phonerack.errors import InputError, refuse_if_full
from phonerack.subjects.model.protocol.transcript import brief
from phonerack.support.cache import cache_dir, quiet_machine
from phonerack.support.files import require_room, writing_in
from phonerack.support.process import ProcessError, run_process

_TIMEOUT_S = 3600


def call_tool(tool: str, failed: str, **arguments: object) -> Any:
    """Returns what the tool returns. If it fails, raises an InputError whose message begins with `failed`."""
    script, work = Path(__file__).with_name("ort_tools.py"), cache_dir("work")
    with quiet_machine(), writing_in(work), tempfile.TemporaryDirectory(dir=work) as folder:
        try:
            done = run_process(
                [sys.executable, "-P", script],  # -P: this folder's trace.py must not hide the standard library's
                _TIMEOUT_S,
                stdin=json.dumps({"tool": tool, **arguments}, default=str).encode(),
                cwd=folder,
                environment={"ORT_DISABLE_TELEMETRY": "1"},
            )
            require_room(work)  # when the runtime cannot save a file, it does not say why
            answer = json.loads(Path(folder, "answer").read_bytes())
        except ProcessError as error:
            answer = {"error": str(error)}
        except FileNotFoundError:
            said = done.stderr.strip().rpartition("\n")[2]
            answer = {"error": f"ONNX Runtime's tool died with status {done.status}. {said}"}
    if "error" in answer:
        # A target lies in a temporary folder, within the folder that the user knows.
        places = [Path(str(arguments["target"])).parents[1]] if "target" in arguments else []
        places += [work, Path(tempfile.gettempdir())]
        refuse_if_full(answer["error"], min(places, key=lambda place: shutil.disk_usage(place).free))
        raise InputError(f"{failed}: {brief(answer['error'])}")
    return answer["value"]
