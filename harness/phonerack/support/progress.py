"""How slow steps tell the user what they are doing."""

from collections.abc import Callable

Progress = Callable[[str], None]


def silent(message: str) -> None:
    """The default for library use."""
