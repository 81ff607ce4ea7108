"""What the plugin's modules share. Every pytest run imports this module, so it imports nothing heavy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from phonerack.gate.gate import Gate
    from phonerack.plugin.run import Run
    from phonerack.spec.slo import Case

NO_DEVICES = "needs --devices (try --devices=host or --devices=all)"
NO_MATCH = "its selector matches none of the selected devices"

RUN: pytest.StashKey[Run] = pytest.StashKey()
"""On the config, in a run with devices."""
NO_START: pytest.StashKey[str] = pytest.StashKey()
"""On the config, until results are being recorded: why the run did not start, should it end now."""
GATE: pytest.StashKey[Gate] = pytest.StashKey()
"""On a test that has begun to use its device."""
SPOOLED: pytest.StashKey[list[str]] = pytest.StashKey()
"""On a test: the names in the spool of its results that no report has carried yet."""
NAME: pytest.StashKey[str] = pytest.StashKey()
"""On a test of an SLO file: its name in results, which pytest may have to show with escapes."""
CASE: pytest.StashKey[tuple[Case, str]] = pytest.StashKey()
"""On a test of an SLO file that has a device: its case, and that device's kind."""
TEST: pytest.StashKey[dict[str, str]] = pytest.StashKey()
"""On a test: what a result needs to name it, so that the controller can write one if the worker dies."""
