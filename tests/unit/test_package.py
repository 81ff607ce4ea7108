"""The size of an app: the kind `package`."""

import io
import random
import zipfile

import pytest

from phonerack.errors import InputError
from tests.project import word

MB = 1_000_000
APP = {"classes.dex": b"a" * MB, "lib/arm64-v8a/libx.so": b"b" * 2 * MB, "lib/x86_64/libx.so": b"c" * 4 * MB}
MODEL = {"assets/kws.onnx": random.Random(0).randbytes(5 * MB)}


def archive(entries, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as file:
        for name, data in entries.items():
            file.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def run(lab, project):
    project.write("app.apk", archive(APP))
    return lambda text: lab.run_file(text, device="host")["m"]


@pytest.mark.parametrize(
    ("name", "folder"), [("a.apk", "lib"), ("a.APK", "lib"), ("a.aab", "base/lib"), ("a.aar", "jni")]
)
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_only_the_libraries_of_the_abi_count(run, project, name, folder, method):
    project.write(
        name, archive({key.replace("lib/", f"{folder}/"): data for key, data in (APP | MODEL).items()}, method)
    )
    arm, x86 = run(f"package: {name}"), run(f"package: {name}\nabi: x86_64")
    assert (word(arm), arm.installed_mb, x86.installed_mb) == ("pass", 8, 10)
    assert arm.download_mb == pytest.approx(5, abs=0.01)


def test_parts_add_up_and_a_broken_limit_names_the_largest(run, project):
    project.write("kws.onnx", MODEL["assets/kws.onnx"])
    result = run("package: [app.apk, kws.onnx]\nmax: {installed_mb: 7}")
    assert (word(result), result.as_dict()["provider"]) == ("fail/slo", None)
    assert "the largest entries: kws.onnx 5 MB; lib/arm64-v8a/libx.so 2 MB; classes.dex 1 MB" in result.message


@pytest.mark.parametrize("source", ["baseline", "against", "stand-in", "history"])
def test_an_added_model_fails_and_is_named(lab, run, project, source):
    name, keys = "app.apk", ""
    project.write("old.apk", archive(APP))
    if source == "history":
        lab.new_run(history="h", accept=True)
        run("package: app.apk")
        lab.new_run(history="h")
    elif source == "baseline":
        keys = "baseline: {package: old.apk}\nregression: {installed_mb: 5}"
    else:
        name, keys = ("ignored.apk", "baseline: {package: old.apk}") if source == "stand-in" else (name, keys)
        project.write("m.slo.yaml", f"package: {name}\n{keys}")
        lab.new_run(against=lab.commit())
    project.write(name, archive(APP | {"classes.dex": b"a" * (MB + 10)}))
    assert word(run(f"package: {name}\n{keys}")) == "pass"
    project.write(name, archive(APP | MODEL))
    result = run(f"package: {name}\n{keys}")
    assert (word(result), "assets/kws.onnx is new, with 5 MB" in result.message) == ("fail/regression", True)


def test_an_untracked_package_without_a_stand_in_is_no_pass(lab, run, project):
    project.write("ignored.apk", archive(APP))
    project.write("m.slo.yaml", "package: ignored.apk")
    lab.new_run(against=lab.commit())
    result = run("package: ignored.apk")
    assert (word(result), "name it under 'baseline'" in result.message) == ("error/input", True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (archive(APP)[:-40], "m.slo.yaml:1: the APK app.apk is cut short"),
        (archive({"lib/x86/libx.so": b"x"}), "has no native libraries for arm64-v8a, only for x86"),
        (b"", "is empty"),
    ],
    ids=["cut", "abi", "empty"],
)
def test_a_bad_archive_names_the_cause(run, project, content, said):
    project.write("app.apk", content)
    result = run("package: app.apk")
    assert (word(result), said in result.message) == ("error/input", True), result.message


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("max: {latency_p50_ms: 3}", ":2: a package has no metric"),
        ("threads: 2", ":2: .*threads"),
        ("abi: arm", ":2: "),
    ],
)
def test_a_key_that_a_package_cannot_have_is_refused(run, keys, said):
    with pytest.raises(InputError, match=said):
        run(f"package: app.apk\n{keys}")
