"""Records a runtime's events in the system's trace. An app cannot read its own events, so the shell does."""

from __future__ import annotations

_BUFFER_KB = 8192


def stop_any(switch: str) -> str:
    """The events slow every operator, so a run that was killed must not leave them on for the next."""
    return f'[ "$(getprop {switch})" != 1 ] || {{ setprop {switch} 0; atrace --async_stop >/dev/null; }}'


def traced(script: str, switch: str, package: str, target: str) -> str:
    """`switch` is the property that turns the runtime's events on."""
    start = f"setprop {switch} 1; atrace --async_start -b {_BUFFER_KB} -a {package} >/dev/null 2>&1"
    return f"{{ {start}; {script}; setprop {switch} 0; atrace --async_stop >{target} 2>&1; }}"
