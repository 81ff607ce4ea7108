"""Shell commands that end a program with all that it has started, on any device.

Each of a launch's processes inherits a variable that names the launch's folder, so even one that has left its process
group and its session can be found. `pkill` and `timeout` are not used, because Android's versions of them all differ.
"""

from __future__ import annotations

from shlex import quote

MARK = "PHONERACK_LAUNCH"


def ending(folder: str, session: str | None = None) -> str:
    """Ends the processes that are marked with a folder or with one inside it, and the others of a session.

    `session` is a shell's word for the id. The shell that runs this, and the subshell too, are spared.
    """
    found = f"grep -lsF {quote(f'{MARK}={folder}')} /proc/[0-9]*/environ"
    if session:
        found += f'; grep -ls ") . [0-9]* [0-9]* {session} " /proc/[0-9]*/stat'
    kill = 'pid=${file#/proc/}; pid=${pid%/*}; [ $pid = $$ ] || [ $pid = "$own" ] || kill -9 $pid'
    return f"{{ read own rest </proc/self/stat; for file in $({found}); do {kill}; done; true; }} 2>/dev/null"
