"""How long the probes run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Durations:
    """The defaults add up to about two minutes on a phone."""

    boost_s: float = 14
    """Some phones boost an app for 10 s, and the load must go on well past that."""
    heat_s: float = 30
    noise_launches: int = 8
    noise_timed_s: float = 0.7
    gauge_window_s: float = 3
    slow_gauge_window_s: float = 16
    """For a second try, if the gauge changed too rarely in the first."""
    screen_off_s: float = 2
    """How long a phone is given to go dark."""
