"""The files with which a person repeats a launch that crashed, hung or met a lab error."""

from __future__ import annotations

import json

from phonerack.report.results_file import REPRODUCE, Record, file_stem


def reproduce_files(record: Record) -> dict[str, str]:
    """Returns each file's text, by its path within the results folder."""
    launch = record.get("reproduce")
    if not launch:
        return {}
    folder = f"{REPRODUCE}/{file_stem(record)}"
    return {
        f"{folder}/repeat.sh": f'{launch["command"]} <"$(dirname "$0")/request.json"\n',
        f"{folder}/request.json": json.dumps(launch["request"]) + "\n",
        f"{folder}/log.txt": f"{record['message']}\n\n{launch['log']}\n",
    }
