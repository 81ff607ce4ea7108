"""The default path, from a version number to an APK. Maven sees only private `file:` repositories."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from phonerack.spec.backends import row_for_runtime_key
from phonerack.spec.runtime import Runtime
from phonerack.subjects.model.apk import tools
from phonerack.subjects.model.backends.models import backend_for
from phonerack.subjects.model.backends.onnxruntime.android import published_runtime
from phonerack.subjects.model.backends.onnxruntime.qnn import QNN_PLUGINS
from tests import tflite_models
from tests.conftest import HOME
from tests.project import BRIEF_YAML
from tests.rack import assets
from tests.rack.recording_aar import recording_aar

UNPINNED = "1.29.99"
CENTRALS = [tools.ANDROID, tools.JAVA_LIBRARY]
GOOGLES = [tools.R8, tools.APKSIG]


def publish(repository, artifact, source):
    name = "-".join(filter(None, [artifact.name, artifact.version, artifact.classifier]))
    path = repository / artifact.group.replace(".", "/") / artifact.name / artifact.version / f"{name}.{artifact.type}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(source)
    Path(f"{path}.sha1").write_text(hashlib.sha1(source.read_bytes()).hexdigest())
    return path


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """The real tools, as one ordinary build fetches them, and a repository with only Maven's own plugin."""
    folder = tmp_path_factory.mktemp("stock")
    env = os.environ | {"XDG_CACHE_HOME": str(HOME / "cache"), "XDG_CONFIG_HOME": str(HOME / "config")}
    phonerack = Path(sys.executable).with_name("phonerack")
    built = assets.run(phonerack, "build-runner", "--aar", recording_aar(), env=env)
    local = subprocess.run(["mvn", "-B", "-X", "-o"], cwd=folder, capture_output=True, text=True, check=False).stdout
    local = Path(local.partition("Using local repository at ")[2].splitlines()[0])
    # Linked one by one, with checksums, which a local repository need not have.
    for path in local.rglob("*"):
        name = path.relative_to(local)
        if path.suffix in (".pom", ".jar") and not str(name).startswith(
            ("com/android", "com/google/ai", "com/microsoft", "com/mobidevelop", "org/robolectric")
        ):
            link = folder / "plugins" / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
            Path(f"{link}.sha1").write_text(hashlib.sha1(path.read_bytes()).hexdigest())
    return folder, built


class Site:
    """A user's machine with an empty cache, whose Maven has mirrors for Central and for Google."""

    def __init__(self, project, stock):
        self.project, self.dir = project, project.dir
        self.tools = HOME / "cache/phonerack/artifacts"
        self.central, self.google = self.dir / "central", self.dir / "google"
        shutil.copytree(stock / "plugins", self.central, symlinks=True)
        self.aapt2 = tools.choose_aapt2()
        self.aar = publish(self.central, published_runtime(UNPINNED), recording_aar())
        for artifact in CENTRALS:
            publish(self.central, artifact, self.tools / artifact.path.name)
        for artifact in (*GOOGLES, self.aapt2):
            publish(self.google, artifact, self.tools / artifact.path.name)
        self.mirror({"google": self.google, "*,!google": self.central})
        self.env = {
            "MAVEN_OPTS": f"-Duser.home={self.dir} -XX:TieredStopAtLevel=1",
            "XDG_CACHE_HOME": str(self.dir / "my cache"),
            "XDG_CONFIG_HOME": str(self.dir / "my config"),
            "PHONERACK_RUNTIME": "",
        }

    def mirror(self, folders):
        mirrors = "".join(
            f"<mirror><id>m{i}</id><mirrorOf>{of}</mirrorOf><url>{folder.as_uri()}</url></mirror>"
            for i, (of, folder) in enumerate(folders.items())
        )
        settings = (
            f"<settings><localRepository>{self.dir}/local</localRepository><mirrors>{mirrors}</mirrors></settings>"
        )
        self.project.write(".m2/settings.xml", settings)

    def has_already(self, *artifacts):
        """Saves a test that is about something else the time to fetch them."""
        cache = self.dir / "my cache/phonerack/artifacts"
        cache.mkdir(parents=True)
        for artifact in artifacts:
            (cache / artifact.path.name).symlink_to(self.tools / artifact.path.name)

    def build(self, *args, **env):
        outcome = self.project.phonerack("build-runner", *args, env=self.env | env)
        assert "Traceback" not in outcome.stderr
        return outcome

    def posing_as(self, system, machine):
        code = f"import platform\nplatform.system = lambda: {system!r}\nplatform.machine = lambda: {machine!r}\n"
        return {"PYTHONPATH": str(self.project.write("pose/sitecustomize.py", code).parent)}


@pytest.fixture
def site(project, stock):
    return Site(project, stock[0])


def test_a_version_becomes_an_apk_once_however_many_want_it(site, stock):
    argv = [Path(sys.executable).with_name("phonerack"), "build-runner", "--aar", UNPINNED]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    builders = [subprocess.Popen(argv, env=os.environ | site.env, **streams) for _ in range(3)]
    paths, logs = zip(*(builder.communicate(timeout=600) for builder in builders), strict=True)
    assert [builder.returncode for builder in builders] == [0, 0, 0], logs
    assert (len(set(paths)), "".join(logs).count("building the runner APK")) == (1, 1)
    apk = site.dir / paths[0].strip()
    assert "Verifies" in assets.run("apksigner", "verify", "-v", apk)

    assert apk.stem not in stock[1]  # the same AAR, but another user's key
    key = site.dir / "my config/phonerack/signing-key.p12"
    assert key.stat().st_mode & 0o077 == 0
    assert site.build("--aar", UNPINNED, PATH="", JAVA_HOME="").stdout == paths[0]  # cached, so it needs no tools


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("system", "machine", "classifier", "program"),
    [("Darwin", "arm64", "osx", "aapt2"), ("Windows", "AMD64", "windows", "aapt2.exe")],
)
def test_other_systems_get_their_own_aapt2(site, system, machine, classifier, program):
    """This machine's aapt2 stands in for theirs, under their names."""
    jar = site.dir / "aapt2.jar"
    with zipfile.ZipFile(site.tools / site.aapt2.path.name) as real, zipfile.ZipFile(jar, "w") as posing:
        posing.writestr(program, real.read("aapt2"))
    shutil.rmtree(site.google / "com/android/tools/build/aapt2")
    publish(site.google, tools.Artifact(site.aapt2.group, "aapt2", site.aapt2.version, "jar", classifier), jar)
    site.has_already(*CENTRALS, *GOOGLES)
    outcome = site.build("--aar", recording_aar(), **site.posing_as(system, machine))
    assert outcome.status == 0, outcome


def path_with(site, *programs):
    (site.dir / "bin").mkdir()
    for program in programs:
        (site.dir / "bin" / program).symlink_to(shutil.which(program))
    return {"PATH": str(site.dir / "bin"), "JAVA_HOME": ""}


def test_arm_linux_takes_aapt2_from_the_path(site):
    outcome = site.build("--aar", recording_aar(), **path_with(site, "java"), **site.posing_as("Linux", "aarch64"))
    assert "no aapt2 for Linux on aarch64, and none is on PATH. Install one" in outcome.stderr


@pytest.mark.parametrize(
    ("programs", "said"),
    [((), "needs a JDK, and none was found. Install JDK 17"), (("java",), "`mvn` is not on PATH. Install it")],
)
def test_a_missing_tool_gets_the_fix(site, programs, said):
    outcome = site.build("--aar", UNPINNED, **path_with(site, *programs))
    assert outcome.status == 1
    assert said in outcome.stderr
    assert "--slo-runtime apk=FILE" in outcome.stderr


@pytest.mark.thorough
def test_a_missing_version_is_named_and_google_is_not_asked_for_it(site):
    publish(site.google, published_runtime("9.9.9"), recording_aar())
    said = site.build("--aar", "9.9.9").stderr
    assert "could not fetch com.microsoft.onnxruntime:onnxruntime-android:9.9.9. Check the version" in said


@pytest.mark.thorough
def test_a_mirror_of_everything_gets_the_fix(site):
    site.mirror({"*": site.central})
    site.has_already(*CENTRALS)
    assert "*,!google" in site.build("--aar", recording_aar()).stderr


def test_the_default_version_is_held_to_its_published_checksum(site):
    publish(site.central, published_runtime("1.29.0"), recording_aar())
    said = site.build().stderr
    assert "onnxruntime-android:1.29.0 has the wrong checksum" in said
    assert "e97540ca78fe36f6fe2013f82843414fb843b6c7681fb04644cba5e1406662dd was published" in said
    assert not list((site.dir / "my cache").rglob("*.aar"))


@pytest.mark.thorough
def test_an_unpinned_version_is_held_to_its_repositorys_checksum(site):
    Path(f"{site.aar}.sha1").write_text("0" * 40)
    assert "Its checksum is wrong or missing there" in site.build("--aar", UNPINNED).stderr


@pytest.mark.thorough
def test_a_damaged_download_is_fetched_again(site):
    """The AAR has no classes, so the build ends as soon as it has been fetched."""
    with zipfile.ZipFile(site.dir / "bare.aar", "w") as aar:
        aar.writestr("README", "nothing")
    publish(site.central, published_runtime(UNPINNED), site.dir / "bare.aar")
    assert "has no classes.jar" in site.build("--aar", UNPINNED).stderr
    (cached,) = (site.dir / "my cache").rglob("*.aar")
    cached.write_bytes(bytes(cached.stat().st_size))
    assert "has no classes.jar" in site.build("--aar", UNPINNED).stderr
    assert cached.read_bytes() == (site.dir / "bare.aar").read_bytes()


def as_one_aar(path, without):
    """LiteRT 2.3.0's three AARs, laid out as the one of earlier releases. Classes named in `without` are left out."""
    entries, classes = {}, {}
    for name in "litert-gpu.aar", "litert-api.aar", "litert.aar":
        with zipfile.ZipFile(assets.jars() / name) as aar:
            entries |= {entry: aar.read(entry) for entry in aar.namelist() if entry.startswith(f"jni/{assets.ABI}/")}
            with zipfile.ZipFile(io.BytesIO(aar.read("classes.jar"))) as jar:
                classes |= {entry: jar.read(entry) for entry in jar.namelist() if entry.endswith(".class")}
    with zipfile.ZipFile(path, "w") as aar:
        with aar.open("classes.jar", "w") as file, zipfile.ZipFile(file, "w") as jar:
            for name in classes.keys() - without:
                jar.writestr(name, classes[name])
        for name, data in entries.items():
            aar.writestr(name, data)
    return path


@pytest.mark.thorough
@pytest.mark.skipif(assets.ABI != "x86_64", reason="only x86_64 Android libraries run on a virtual phone")
@pytest.mark.parametrize(("version", "has_gpu"), [("2.1.5", True), ("2.0.2", False)])
def test_a_litert_that_was_published_as_one_aar_builds_and_runs(site, phone, version, has_gpu):
    """In LiteRT's earlier sources, GpuOptions has neither a backend nor a priority."""
    newer = {f"com/google/ai/edge/litert/CompiledModel$GpuOptions${name}.class" for name in ("Backend", "Priority")}
    aar = as_one_aar(site.dir / "litert.aar", without=set() if has_gpu else newer)
    publish(site.google, tools.Artifact("com.google.ai.edge.litert", "litert", version, "aar"), aar)
    assert site.project.phonerack("build-runner", "--litert").status == 0  # this fetches Kotlin's library
    kotlin = backend_for(row_for_runtime_key("litert")).recipe(Runtime()).optional_parts[0].library
    site.has_already(*CENTRALS, *GOOGLES, site.aapt2, kotlin)

    built = site.build("--litert", version, "-o", "runner.apk")
    assert built.status == 0, built
    assert ("lacks the provider gpu" in built.stderr) != has_gpu, built
    site.project.write("m.tflite", tflite_models.cnn())
    site.project.write("m.slo.yaml", f"model: m.tflite\nproviders: [xnnpack, gpu]\nlaunches: 1\n{BRIEF_YAML}")
    run = site.project.pytest("--devices=a", "--slo-runtime=apk=runner.apk")
    assert run.verdicts() == {"m[a-xnnpack]": "pass", "m[a-gpu]": "fail/fallback"}, run  # no virtual phone has a GPU
    assert ("gpu" in run.records[0]["runtime"]["providers"]) == has_gpu


@pytest.mark.thorough
def test_naming_qnn_fetches_its_libraries_into_a_runner_of_its_own(site, phone):
    """Qualcomm's AARs are stood in for by two with their layout, whose plugin cannot load."""
    for coordinates, library in zip(QNN_PLUGINS, ("libonnxruntime_providers_qnn.so", "libQnnHtp.so"), strict=True):
        with zipfile.ZipFile(site.dir / library, "w") as aar:
            aar.writestr(f"jni/{assets.ABI}/{library}", "not a library")
        publish(site.central, tools.Artifact(*coordinates.split(":"), "aar"), site.dir / library)
    site.has_already(*CENTRALS, *GOOGLES, site.aapt2)
    site.project.write("m.slo.yaml", f"model: m.onnx\nproviders: qnn\nruntime: {{aar: {UNPINNED}}}")
    record = site.project.pytest("--devices=a", env=site.env).record
    assert (record["causes"], record["launches"]) == (["fallback"], [])
    assert "libonnxruntime_providers_qnn.so" in record["message"]
    assert record["session"]["provider_options"] == {"backend_type": "htp"}
    assert record["session"]["hardware"] == ("simulator" if assets.ABI == "x86_64" else "npu")
    assert "setenv ORT_QNN_ENABLE_CPU_BACKEND=1" in phone.calls()
    assert any(
        call.startswith(f"setenv ADSP_LIBRARY_PATH=/data/app/{record['runtime']['runner']}/lib;")
        for call in phone.calls()
    )

    apk = site.dir / site.build("--aar", UNPINNED, "--qnn").stdout.strip()
    assert apk.stem == record["runtime"]["runner"]
    assert {name.split("/")[1] for name in zipfile.ZipFile(apk).namelist() if name.endswith(".so")} == {assets.ABI}
    manifest = assets.run("aapt2", "dump", "xmltree", "--file", "AndroidManifest.xml", apk)
    assert "extractNativeLibs(0x010104ea)=true" in manifest
    assert "libcdsprpc.so" in manifest
