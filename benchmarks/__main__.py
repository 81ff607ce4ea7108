"""Runs the named benchmarks, or all the usual ones. Exits 1 if a figure misses its bar.

The usual ones take about two hours. Those in SLOW run only when they are named. The manual's figures were taken with
Python 3.11, JDK 17 and the packages of requirements/pins.txt.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

USUAL = [
    "limits",
    "headroom",
    "ab",
    "ab_time",
    "turns",
    "regression",
    "tune",
    "history",
    "history_page",
    "changed",
    "timed_loop",
    "pace",
    "overhead",
    "programs",
    "profiling",
    "report",
    "decoder",
    "speech",
    "transfer",
    "large_output",
    "dataset",
    "scale",
    "budget",
    "chaos",
]
SLOW = ["onnx_nodes", "cached_load", "energy_ab", "choosing", "gguf"]


def main(names: list[str]) -> int:
    if unknown := set(names) - {*USUAL, *SLOW}:
        sys.exit(f"no benchmark {', '.join(unknown)}. Choose from: {', '.join(USUAL + SLOW)}")
    home = Path(__file__).parents[1] / "build" / "bench-home"
    os.environ.update(
        ORT_DISABLE_TELEMETRY="1", XDG_CACHE_HOME=str(home / "cache"), XDG_CONFIG_HOME=str(home / "config")
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    missed, environment = 0, dict(os.environ)
    for name in names or USUAL:
        os.environ.clear()  # so that one benchmark's settings do not reach the next
        os.environ.update(environment)
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {str(module.__doc__).splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for figure in module.run(Path(folder)):
                print(figure, flush=True)
                missed += not figure.is_met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
