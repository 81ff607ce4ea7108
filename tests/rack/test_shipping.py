"""What a team asks before it ships, with real files and runtimes: the app's size, the code to copy, an upgrade."""

import json
import os
import re
import shutil
import zipfile

import pytest

from tests import models
from tests.rack import assets, gpu

PROGRAM = """
import ai.onnxruntime.*;
import java.util.*;

public class App {
  public static void main(String[] args) throws Exception {
    %s
    options.enableProfiling("profile");
    OrtSession session = OrtEnvironment.getEnvironment().createSession("m.onnx", options);
    session.run(Map.of("x", OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), new float[1][4][8][8])));
    System.out.println(session.endProfiling());
    Runtime.getRuntime().halt(0);
  }
}
"""
SLOW_RUNTIME = """
import time, onnxruntime
onnxruntime.__version__, run = "9.9.9", onnxruntime.InferenceSession.run
onnxruntime.InferenceSession.run = lambda *args, **keys: (time.sleep(0.002), run(*args, **keys))[1]
"""


def test_the_size_of_a_real_apk_is_gated_once_whichever_devices_are_selected(project, rack):
    built = project.phonerack("build-runner", "-o", "old.apk")
    assert built.status == 0, built
    with zipfile.ZipFile(shutil.copy(project.dir / "old.apk", project.dir / "app.apk"), "a") as apk:
        apk.writestr("assets/kws.onnx", os.urandom(5_000_000))
    listing = re.findall(r"^ *(\d+) +[\d-]{10} [\d:]{5} +(.+)$", assets.run("unzip", "-l", apk.filename), re.MULTILINE)
    own_bytes = sum(int(size) for size, name in listing if not re.match(f"lib/(?!{assets.ABI}/)", name))
    keys = f"package: app.apk\nabi: {assets.ABI}\nbaseline: {{package: old.apk}}\nregression: {{installed_mb: 5}}"
    project.write("size.slo.yaml", keys)
    run = project.pytest("--devices=a,b")
    assert (run.status, run.verdicts()) == (1, {"size[host]": "fail/regression"}), run
    assert run.record["metrics"]["installed_mb"] == own_bytes / 1e6
    for text in run.stdout, (project.dir / "out/summary.md").read_text():
        assert "At fault: the package" in text
        assert "assets/kws.onnx is new, with 5 MB" in " ".join(text.split())
        assert "not covered (a, b): these devices were selected, and ran no test" in text


def test_a_slower_runtime_is_named_with_both_versions(project):
    project.write("site/sitecustomize.py", SLOW_RUNTIME)
    python = shutil.which("python")
    project.write("slow-python", f'#!/bin/sh\nPYTHONPATH={project.dir}/site exec {python} "$@"\n').chmod(0o755)
    project.write("m.slo.yaml", "model: m.onnx\nthreads: 1\nruns: 20\nwarmup: 2\nsession_config: {an.odd_key: 1}")
    project.write("own.slo.yaml", f"model: m.onnx\nlaunches: 1\nruntime: {{python: {python}}}")
    run = project.pytest(
        "--devices=host", "--slo-runtime=python=./slow-python", f"--slo-baseline-runtime=python={python}"
    )
    junit, summary = project.junit()["m[host-cpu]"], (project.dir / "out/summary.md").read_text()
    for text in run.stdout, summary, junit.find("failure").text:
        said = r"the runtime went from ONNX Runtime [\d.]+ to ONNX Runtime 9.9.9, and its size from .* \(\+0.00 MB\)"
        assert re.search(said, " ".join(text.replace("\\", "").split())), text
    assert "At fault: the runtime" in summary
    assert "not covered (own.slo.yaml::own[host-cpu]): --slo-runtime did not reach" in run.stdout
    assert "an.odd_key" in junit.find("properties/property[@name='warnings']").get("value")


def test_devices_check_says_whether_the_rack_is_whole(project, rack):
    assert project.phonerack("devices", "--check").status == 0
    project.write("devices.yaml", f"devices: {{a: {{serial: '{rack.phones[0].serial}'}}, lost: {{serial: NOPE}}}}")
    whole, only_a = project.phonerack("devices", "--check"), project.phonerack("devices", "--check", "--devices=!lost")
    assert (whole.status, "missing or not ready: lost" in whole.stderr, only_a.status) == (1, True, 0), whole


@pytest.mark.thorough
def test_the_printed_java_gives_the_placement_that_was_measured(project, phone):
    project.write("m.onnx", models.cnn(["Selu", "Relu", "Selu"]))
    project.write(
        "m.slo.yaml",
        f"model: m.onnx\nproviders: webgpu\nruntime: {gpu.phone_runtime(phone)}\nruns: 10\nmax: {{partitions: 9}}",
    )
    tuned = project.phonerack("tune", "m.slo.yaml", "--devices=a", "--try=threads=1", "--for=partitions")
    assert tuned.status == 0, tuned
    project.write("App.java", PROGRAM % tuned.stdout.partition("ran here:")[2].partition("everywhere")[0])
    with zipfile.ZipFile(assets.desktop_aar()) as runtime, zipfile.ZipFile(gpu.swiftshader() / "webgpu.aar") as plugin:
        runtime.extractall(project.dir / "aar"), plugin.extractall(project.dir / "aar")
    driver, libraries = gpu.swiftshader() / "driver", project.dir / "aar/jni" / assets.ABI
    env = {"LD_LIBRARY_PATH": f"{driver}:{libraries}", "VK_ICD_FILENAMES": f"{driver}/icd.json"}
    java = assets.java_home() / "bin/java", f"-Donnxruntime.native.path={libraries}", "-cp", "aar/classes.jar"
    ran = project.run(*java, "App.java", env=env | {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"})
    assert ran.status == 0, ran
    events = json.loads((project.dir / ran.stdout.split()[-1]).read_bytes())
    on_cpu = [one["args"]["op_name"] for one in events if one.get("args", {}).get("provider") == "CPUExecutionProvider"]
    assert on_cpu == ["Selu"] * 2
