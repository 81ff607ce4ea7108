"""Facts about a phone's launches that a reader of the result should know."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from phonerack.measure.clocks import Cap, cap_against_top, deepest
from phonerack.measure.launch import Launch
from phonerack.measure.plan import slowed_percent
from phonerack.measure.rail_power import MAY_LACK_RAILS, may_lack_rails

LESSER_CPUSETS = ("/foreground", "/background", "/system-background", "/restricted")


def launch_notes(counted: Sequence[Launch], caps_from_load: Sequence[Cap]) -> Iterator[str]:
    slowed = [percent for launch in counted if (percent := slowed_percent(launch.samples.latencies_ns))]
    if cap := deepest(caps_from_load):
        yield (
            f"the load made the phone cap its clocks in {len(caps_from_load)} launch(es), as it would in an app, so"
            f" that is part of the result. At worst {cap}"
        )
    elif len(slowed) > len(counted) / 2:
        yield (
            f"it became {statistics.median(slowed):.0f} % slower within a launch. If the phone's launch boost"
            " ended there, raise 'settle_s'. `phonerack doctor` measures the boost"
        )
    if cap := cap_against_top(launch.clocks_at_start() for launch in counted):
        yield f"{cap} before the model ran. If the phone always holds it there, check its power mode"
    if lesser := sorted({launch.samples.cpuset for launch in counted} & set(LESSER_CPUSETS)):
        yield f"the runner was in the cpuset {lesser[0]} and not /top-app, so it may have lacked the biggest cores"
    if any(may_lack_rails(launch.samples.monitor or {}) for launch in counted):
        yield MAY_LACK_RAILS
