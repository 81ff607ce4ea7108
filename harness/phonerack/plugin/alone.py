"""The command that runs one test alone, as `git bisect run` needs it."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest

from phonerack.plugin.flags import turning_off_keys
from phonerack.spec.devices import find_devices_file
from phonerack.spec.runtime import names_a_file, split_settings
from phonerack.support.paths import absolute

# The finished command gives these flags itself. The ini key of any other flag is turned off.
_KEPT = ("--devices", "--devices-file", "--slo-runtime", "--slo-allow", "--slo-against", "--slo-error-exit")


def command_for(item: pytest.Item, device: str, root: Path) -> list[str]:
    """The command is run in `root`. It keeps the flags that say how to measure, and none that compare or record."""

    def from_root(path: Path) -> str:
        real = path.parent.resolve() / path.name  # an interpreter must stay in its virtual environment
        return real.relative_to(root).as_posix() if real.is_relative_to(root) else str(path)

    option = item.config.option
    python = from_root(Path(sys.executable))
    argv = [python if "/" in python else f"./{python}", "-m", "pytest"]
    argv += [word for name in dict.fromkeys(option.plugins) if not _is_a_workers(item, name) for word in ("-p", name)]
    argv += [f"{from_root(item.path)}::{item.nodeid.partition('::')[2]}", f"--devices={device}"]
    if option.inifilename:
        argv += ["-c", from_root(absolute(option.inifilename))]
    if (devices_file := find_devices_file(option.devices_file)) and from_root(devices_file) != "devices.yaml":
        argv.append(f"--devices-file={from_root(devices_file)}")
    for key, value in split_settings(option.slo_runtime, "--slo-runtime"):
        argv.append(f"--slo-runtime={key}={from_root(absolute(value)) if names_a_file(key, value) else value}")
    argv += turning_off_keys(item.config, _KEPT)
    return argv + [f"--slo-allow={problem}" for problem in option.slo_allow]


def _is_a_workers(item: pytest.Item, plugin: str) -> bool:
    """xdist turns the terminal off in its workers."""
    return plugin == "no:terminal" and hasattr(item.config, "workerinput")
