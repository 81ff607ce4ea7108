"""What several subcommands of `phonerack` share."""

import errno
import os
import re
import sys
from pathlib import Path
from typing import Any, TextIO

from phonerack.errors import InputError, MachineError
from phonerack.support.printable import printable


def say(message: str) -> None:
    """Progress goes to stderr, so that stdout can be piped."""
    _write_line(message, sys.stderr)


def show(text: str) -> None:
    """Prints a command's output."""
    _write_line(text, sys.stdout)


def _write_line(text: str, stream: TextIO) -> None:
    try:
        print(printable(text), file=stream, flush=True)
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # The reader may leave, as `head` does, or the terminal close. The command still has its work to finish.
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EIO):
            raise MachineError(f"cannot write this command's output: {error.strerror}. Send it elsewhere.") from None


def parse_shapes(settings: list[str], where: str) -> dict[str, Any]:
    """Words such as `frames=98` and `image=1x3x224x224`, as an SLO file's `shapes`."""
    shapes = {}
    for setting in settings:
        name, _, size = setting.rpartition("=")
        if not name:
            raise InputError(f"{where}: write NAME=SIZE, such as sequence_length=128, not '{setting}'.")
        shapes[name] = re.split("[x,]", size) if re.search("[x,]", size) else size
    return shapes
