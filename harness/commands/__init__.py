"""The subcommands of `phonerack`."""

import sys


def say(message: str) -> None:
    """Progress goes to stderr, so that stdout can be piped."""
    print(message, file=sys.stderr, flush=True)
