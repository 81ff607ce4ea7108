"""Runs a program and reports on it as `toybox time -v` does, for the devices that have no toybox.

Its text is sent to the device's Python, so it imports nothing of ours.
"""

import os
import signal
import sys
import time


def main(argv: "list[str]") -> int:
    started_s = time.perf_counter()
    try:
        pid = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        print(f"time: exec {argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    _, status, usage = os.wait4(pid, 0)
    figures = {
        "Real time (s)": time.perf_counter() - started_s,
        "User time (s)": usage.ru_utime,
        "System time (s)": usage.ru_stime,
        "Max RSS (KiB)": usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1),
    }
    print("\n".join(f"{name}: {value:f}" for name, value in figures.items()), file=sys.stderr)
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
