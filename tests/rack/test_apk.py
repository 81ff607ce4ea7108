"""The APK that the builder makes, checked with Debian's own Android tools."""

import filecmp
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests import models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack import assets
from tests.rack.assets import run
from tests.rack.recording_aar import recording_aar


def built(project, *flags):
    with zipfile.ZipFile(project.dir / "runner.apk", "w") as earlier:  # a runner may be replaced
        earlier.writestr("assets/phonerack.json", "{}")
    outcome = project.phonerack("build-runner", *flags, "-o", "runner.apk")
    assert outcome.status == 0, outcome
    return project.dir / "runner.apk"


@pytest.fixture(params=["onnxruntime", "litert"])
def apk(request, project):
    """From the AAR that is dressed as ONNX Runtime's published one, and from LiteRT's published ones."""
    return built(project, "--litert") if request.param == "litert" else built(project, "--aar", recording_aar())


def test_it_is_signed_and_aligned(apk):
    assert "Verified using v2 scheme (APK Signature Scheme v2): true" in run("apksigner", "verify", "-v", apk)
    assert "Verification succes" in run("zipalign", "-c", "-v", "-p", "4", apk)
    with zipfile.ZipFile(apk) as archive, apk.open("rb") as file:
        assert archive.getinfo("resources.arsc").compress_type == zipfile.ZIP_STORED
        libraries = [entry for entry in archive.infolist() if entry.filename.endswith(".so")]
        assert len(libraries) in (4, 9)  # two for two ABIs, or three for three
        assert len({"onnx" in entry.filename for entry in libraries}) == 1
        for entry in libraries:
            file.seek(entry.header_offset + 26)
            lengths = sum(int.from_bytes(file.read(2), "little") for _ in range(2))
            assert (entry.compress_type, (file.tell() + lengths) % 16384) == (zipfile.ZIP_STORED, 0)
        assert not [name for name in archive.namelist() if re.search("header|proguard|R.txt", name)]


def test_its_manifest_has_androids_attribute_ids_and_asks_for_no_network(apk):
    tree = run("aapt2", "dump", "xmltree", "--file", "AndroidManifest.xml", apk)
    package = re.search(r'package="(dev\.phonerack\.runner\.h[0-9a-f]{16})"', tree)[1]
    for attribute in (
        "minSdkVersion(0x0101020c)=24",
        "targetSdkVersion(0x01010270)=36",
        f'targetPackage(0x01010021)="{package}"',
        'name(0x01010003)="dev.phonerack.app.Runner"',
        'name(0x01010003)="dev.phonerack.app.FrontActivity"',
        "extractNativeLibs(0x010104ea)=false",
        "exported(0x01010010)=false",
    ):
        assert attribute in tree
    assert not re.search(r"debuggable|testOnly|provider|res/android:\w+=", tree)
    assert re.findall(r"uses-permission: name='(.*?)'", run("aapt2", "dump", "badging", apk)) == [
        "android.permission.WAKE_LOCK"
    ]


def test_every_class_that_our_code_names_is_in_the_apk_or_in_android(project, apk):
    dex = zipfile.ZipFile(apk).extract("classes.dex", project.dir)
    dump = subprocess.run(["dexdump", "-d", dex], capture_output=True, check=True).stdout.decode(errors="replace")
    classes = {re.search(r"descriptor +: 'L(.*?);'", part)[1]: part for part in dump.split("\nClass #")[1:]}
    ours = "".join(part for name, part in classes.items() if name.startswith("dev/phonerack/"))
    named = set(re.findall(r"L((?:[a-z]\w*/)+[\w$-]+);", ours))
    assert "android/app/Instrumentation" in named
    assert len({"ai/onnxruntime/OrtSession", "com/google/ai/edge/litert/CompiledModel"} & named) == 1
    android = {name.removesuffix(".class") for name in zipfile.ZipFile(assets.jars() / "android-all.jar").namelist()}
    # android-all has no java.*; the API level check below covers those.
    assert {name for name in named - set(classes) - android if not name.startswith("java/")} == set()
    assert not re.search(r"invoke-(custom|polymorphic)", ours)


@pytest.fixture
def folder(project):
    """A copy of the Android runner's Maven project."""
    return shutil.copytree(
        assets.ROOT / "device_apps/android", project.dir / "android", ignore=shutil.ignore_patterns("target")
    )


def test_the_android_layer_compiles_cleanly_keeps_to_api_24_and_passes_under_robolectric(folder):
    assets.maven(folder / "pom.xml", "test")
    report = (folder / "target/surefire-reports/TEST-dev.phonerack.app.RunnerTest.xml").read_text()
    assert re.search(r'name="measuresInFrontAndAwake\[24\]"', report)
    assert 'errors="0" skipped="0" failures="0"' in report
    assert (
        'tests="6" errors="0"' in (folder / "target/surefire-reports/TEST-dev.phonerack.app.JobsTest.xml").read_text()
    )


@pytest.mark.thorough
def test_an_unmarked_call_past_api_24_fails_the_build(folder):
    unguarded = (
        "int f(android.os.PowerManager p) { java.util.Base64.getEncoder(); return p.getCurrentThermalStatus(); }"
    )
    (folder / "src/main/java/Unguarded.java").write_text(f"final class Unguarded {{ {unguarded} }}")
    with pytest.raises(assets.SetupError, match=r"(?s)Base64.*getCurrentThermalStatus"):
        assets.maven(folder / "pom.xml", "process-classes")


def jdk_with_classes_of(version, home):
    """This machine's JDK, as one whose own classes have that version. Its programs still run on the real classes."""
    real = assets.java_home()
    (home / "lib").mkdir(parents=True)
    (home / "bin").mkdir()
    shutil.copy(real / "lib/jrt-fs.jar", home / "lib")
    header = b"\xca\xfe\xba\xbe\0\0\0"
    classes, count = re.subn(header + b"[4-F]", header + bytes([version]), (real / "lib/modules").read_bytes())
    assert count > 10_000
    (home / "lib/modules").write_bytes(classes)
    for name in "javac", "keytool":
        (home / "bin" / name).symlink_to(real / "bin" / name)
    (home / "bin/java").write_text(
        "#!/bin/sh\n"
        f'[ "$1" = -XshowSettings:properties ] || exec {real}/bin/java "$@"\n'
        f"echo 'java.home = {home}'; echo 'java.specification.version = {version - 44}'\n"
    )
    (home / "bin/java").chmod(0o755)
    return home


@pytest.mark.thorough
def test_the_apk_builds_when_the_jdks_classes_have_version_71(project):
    """That is JDK 27, whose classes are too new for D8 to read."""
    env = {"JAVA_HOME": str(jdk_with_classes_of(71, project.dir / "jdk"))}
    aar = shutil.copy(assets.desktop_aar(), project.dir / "new.aar")
    with zipfile.ZipFile(aar, "a") as archive:
        archive.comment = os.urandom(8).hex().encode()  # so that no cached APK is of this AAR
    outcome = project.phonerack("build-runner", "--aar", aar, env=env)
    (project.dir / "jdk/lib/modules").unlink()
    assert outcome.status == 0, outcome
    apk = shutil.move(outcome.stdout.strip(), project.dir / "runner.apk")
    assert "building the runner APK" in outcome.stderr
    assert b"Ldev/phonerack/app/Runner;" in zipfile.ZipFile(apk).read("classes.dex")


@pytest.mark.thorough
def test_an_old_runtime_builds_and_runs(project, on_phone):
    project.write("m.onnx", models.layers())
    keys = {"runtime": {"aar": assets.desktop_aar("1.20.0")}, **BRIEF}
    assert on_phone.check("m.onnx", **keys).as_dict()["runtime"]["version"] == "1.20.0"
    assert word(verdict_of(on_phone.check, "m.onnx", provider="webgpu", **keys)) == "fail/fallback"


@pytest.mark.thorough
def test_a_prebuilt_apk_needs_no_java_and_replaces_one_of_another_signer(project, own_rack):
    phone = own_rack.add()
    apk = built(project, "--aar", assets.desktop_aar())
    project.write("m.onnx", models.layers())
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\nlaunches: 1\n{BRIEF_YAML}")
    bare = {
        "PATH": "",
        "JAVA_HOME": "",
        "XDG_CACHE_HOME": str(project.dir / "cache"),
        "XDG_CONFIG_HOME": str(project.dir / "config"),
    }

    def installs():
        record = project.pytest("--devices=all", "--slo-runtime=apk=runner.apk", env=bare).record
        assert record["verdict"] == "pass", record["message"]
        return record["installed"]

    assert (installs(), installs()) == (True, False)
    store = ("-keystore", project.dir / "other.p12", "-storepass", "secret")
    run("keytool", "-genkeypair", *store, "-keyalg", "RSA", "-dname", "CN=other")
    run("apksigner", "sign", "--ks", project.dir / "other.p12", "--ks-pass", "pass:secret", apk)
    assert installs()
    assert [call.split()[1] for call in phone.calls() if call.startswith("pm")] == [
        "install",
        "install",
        "uninstall",
        "install",
    ]


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (None, "is cut short or unreadable"),
        (["R.txt"], "has no classes.jar"),
        (["classes.jar"], "has no jni/ABI/libonnxruntime4j_jni.so"),
    ],
)
def test_what_is_not_a_runtime_is_refused(project, entries, said):
    path = project.write("x.aar", recording_aar().read_bytes()[:5000])
    if entries:
        with zipfile.ZipFile(path, "w") as aar:
            aar.writestr(entries[0], "x")
    outcome = project.phonerack("build-runner", "--aar", "x.aar")
    assert outcome.status == 2
    assert said in outcome.stderr


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_installed_elsewhere_it_gates_a_model_and_builds_the_apk(project, source):
    tree = project.dir / "checkout"
    for name in run("git", "-C", assets.ROOT, "ls-files", "-co", "--exclude-standard").splitlines():
        if (assets.ROOT / name).exists():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(assets.ROOT / name, tree / name)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "-o", project.dir, tree)  # by way of the sdist
        (package,) = project.dir.glob("*.whl")
    else:
        for command in "init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm all":
            run("git", "-C", tree, *command.split())
        package = f"git+{tree.as_uri()}"
    target = project.dir / "site"
    run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", target, package)
    shutil.rmtree(tree)

    project.write("m.onnx", models.layers())
    project.write("m.slo.yaml", f"model: m.onnx\nlaunches: 1\n{BRIEF_YAML}")
    project.write("harness/__init__.py", "OWNER = 'the project'")
    project.write("test_own.py", "import harness\ndef test_it(): assert harness.OWNER == 'the project'")
    assert not (target / "harness").exists()
    env = {"PYTHONPATH": str(target)}
    if source == "git":  # another key, so that no cached APK will do
        env["XDG_CONFIG_HOME"] = str(project.dir / "config")
    assert (
        str(target) in project.run(sys.executable, "-c", "import phonerack; print(phonerack.__file__)", env=env).stdout
    )
    both = project.pytest("--devices=host", env=env)
    assert both.record["verdict"] == "pass"
    assert "2 passed" in both.stdout
    outcome = project.run(
        target / "bin/phonerack", "build-runner", "--aar", assets.desktop_aar(), "-o", "r.apk", env=env
    )
    assert outcome.status == 0, outcome
    assert "Verifies" in run("apksigner", "verify", "-v", project.dir / "r.apk")
    if source == "wheel":  # an APK's package is named by a digest of its sources, so the wheel has them all
        assert filecmp.cmp(project.dir / "r.apk", built(project, "--aar", assets.desktop_aar()), shallow=False)
