"""Records LiteRT's trace events. An app cannot read its own, so the shell does."""

from __future__ import annotations

_PROPERTY = "debug.tflite.trace"
_BUFFER_KB = 8192
# The events slow every operator, so a run that was killed must not leave them on for the next.
STOP_ANY = f'[ "$(getprop {_PROPERTY})" != 1 ] || {{ setprop {_PROPERTY} 0; atrace --async_stop >/dev/null; }}'


def traced(script: str, package: str, target: str) -> str:
    start = f"setprop {_PROPERTY} 1; atrace --async_start -b {_BUFFER_KB} -a {package} >/dev/null 2>&1"
    return f"{{ {start}; {script}; setprop {_PROPERTY} 0; atrace --async_stop >{target} 2>&1; }}"
