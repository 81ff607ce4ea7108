"""What is particular to NNAPI: its options, and which accelerators it found.

The runner turns NNAPI's own CPU device off. If that leaves no device, the provider compiles the model for any device,
so it runs on that CPU device after all, and its profile looks just like an accelerator's.
"""

from __future__ import annotations

import re

from phonerack.errors import InputError, suggest
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.work import SubjectKeys
from phonerack.support.json_type import Json

_OPTIONS = ("use_fp16", "use_nchw")
_DEVICES = re.compile(r"Found devices \[(.*)\] in NNAPI")
_DEVICE = re.compile(r"\[Name: \[(.*?)\], Type \[(\d+)\]\]")
_CPU_TYPE = "2"  # ANEURALNETWORKS_DEVICE_CPU


def refuse_unknown_options(keys: SubjectKeys, origin: Origin) -> None:
    """The table of backends names this, so that it runs as a test is collected."""
    for option in keys.provider_options:
        if "nnapi" in (keys.providers or ()) and option.lower() not in _OPTIONS:
            where = origin.where("provider_options", option)
            raise InputError(f"{where}: nnapi has no option '{option}'. {suggest(option, _OPTIONS)}")


def nnapi_accelerators(result: Json) -> list[str]:
    """`result` is a profiled launch's. Raises ValueError if it does not list the devices."""
    listed = _DEVICES.search(result.get("nnapi_log", ""))
    if not listed:
        raise ValueError(
            "the phone's log lacks the line in which the runtime lists NNAPI's devices, and without one NNAPI runs"
            " on the CPU. Turn logging on in the phone's developer options, and run"
            " `adb shell setprop log.tag.onnxruntime V`"
        )
    devices = _DEVICE.findall(listed[1])
    if listed[1].strip() and not devices:
        raise ValueError(f"the runtime lists NNAPI's devices in an unknown form, '{listed[1]}'. Try another release")
    return [name for name, kind in devices if kind != _CPU_TYPE]
