"""What each release stored and promised, which every later version must still read and honour.

The files in each folder were made by `python -m tests.golden.record` with the code of that release's commit. Never edit
them, and never record them again: a test here that fails has found a break. A later release gets a folder of its own.
"""

from pathlib import Path

FIRST, SECOND = (Path(__file__).with_name(name) for name in ("release-0.1", "release-0.2"))
COMMITS = {FIRST: "c334890da237e61945b4c31cd40f92bcb788d64f", SECOND: "e369e8abc89e09307689d621741cf352618625bd"}
