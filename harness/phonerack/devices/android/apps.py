"""Installs a user's app for one launch, and removes it again. An app that we did not install is never touched.

A note on the phone says where Android put our copy, and has its checksum. Android chooses a new place at every install,
so the note does not fit a copy that somebody else has installed since.
"""

from __future__ import annotations

from collections.abc import Sequence
from shlex import join, quote

from phonerack.devices.android.install import ROOT, watched

_NOTES = f"{ROOT}/apps"
_DESCRIBE = 'for apk in $(pm path "$name"); do md5sum "${apk#package:}"; done 2>/dev/null'
REMOVE_OURS = (
    f"for name in $(ls {_NOTES} 2>/dev/null); do found=$({_DESCRIBE});"
    f' [ -z "$found" ] || [ "$found" != "$(cat {_NOTES}/$name)" ] || pm uninstall "$name" >/dev/null || continue;'
    f" rm -f {_NOTES}/$name; done"
)
"""A command that uninstalls each app which is shown to be our copy."""
LISTING = "pm list packages -u --user $(am get-current-user)"
"""A command that lists every app, even one of which the phone has kept only the data."""


def unless_present(packages: Sequence[str]) -> str:
    """A command that ends the script if the phone has one of these apps."""
    wanted = " ".join(f"-e {quote(f'package:{name}')}" for name in packages)
    return f"if {LISTING} | grep -xF {wanted}; then echo is installed already; exit 1; fi"


def installing(package: str, paths: Sequence[str]) -> str:
    """A command that installs an app from its APK, or from that and its splits. It prints what `pm` says."""
    install = watched(join(["pm", "install", "-t", *paths]))
    if paths[1:]:
        writes = [f"pm install-write $id {index}.apk {quote(path)} >/dev/null" for index, path in enumerate(paths)]
        create = "id=$(pm install-create -t); id=${id#*[}; id=${id%]*}"
        install = "; ".join([create, *writes, watched("pm install-commit $id")])
    return f"{install}; {noting(package)}"


def noting(package: str) -> str:
    """A command that notes the installed copy as ours."""
    return f"name={quote(package)}; mkdir -p {_NOTES}; {_DESCRIBE} >{_NOTES}/$name"
