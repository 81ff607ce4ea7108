"""Several processes write to one history."""

import subprocess
import sys
import time

from phonerack.history.store import History

WRITER = """
import sys
from pathlib import Path
from phonerack.history.store import History
history = History(Path("h"), create=True)
for night in range(int(sys.argv[2])):
    history.add({"id": sys.argv[1], "metrics": {}, "pad": "x" * 50000}, None, {}, True, night == 0, None)
    print(night, flush=True)
"""


def test_concurrent_writers_and_kills_in_mid_write_lose_nothing(project):
    def writer(name, nights):
        return subprocess.Popen([sys.executable, "-c", WRITER, name, str(nights)], stdout=subprocess.PIPE, text=True)

    steady, told = [writer(f"steady{n}", 40) for n in range(3)], {}
    for round_number in range(5):
        with writer(f"killed{round_number}", 10**6) as process:
            process.stdout.readline()
            time.sleep(0.007 * round_number)
            process.kill()
            told[f"killed{round_number}"] = 1 + len(process.stdout.readlines())
    assert [len(process.communicate()[0].split()) for process in steady] == [40] * 3
    history = History(project.dir / "h")
    assert [len(history.nights(f"steady{n}")) for n in range(3)] == [40] * 3
    assert all(len(history.nights(name)) - count in (0, 1) and history.accepted(name) for name, count in told.items())
