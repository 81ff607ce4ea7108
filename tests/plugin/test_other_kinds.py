"""A kind of subject from outside the package, through pytest and the commands."""

import json
import re

from tests.rack.assets import ROOT


def test_it_is_collected_judged_and_reported(project):
    project.write("game.json", json.dumps({"frame_ms": 10, "frames_per_s": 100}))
    project.write("game.slo.yaml", "scores: game.json\nmax: {frame_ms: 5}\nmin: {frames_per_s: 50}")
    run = project.pytest("--devices=host", "-p", "tests.toy_kind", env={"PYTHONPATH": str(ROOT)})
    assert run.status == 1
    assert run.record["id"] == "game.slo.yaml::game[host]"
    assert "frame_ms is 10, limit 5 (5 of 5 launches over)" in run.stdout
    assert "frames_per_s" in (project.dir / "out/summary.md").read_text().replace("\\", "")

    # The commands know the metrics from the results alone.
    (project.dir / "out/report.html").unlink()
    assert project.phonerack("report", "out").status == 0
    assert re.search(r'"higher_is_better":\[[^]]*"frames_per_s"', (project.dir / "out/report.html").read_text())
    suggested = project.phonerack("limits", "out").stdout.splitlines()
    assert [line.split()[-2] for line in suggested if "frame" in line] == ["max", "min"]
