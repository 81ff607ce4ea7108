"""Fetches artifacts with the user's own Maven, so that their mirrors, proxies and credentials apply."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from phonerack.errors import Unavailable
from phonerack.subjects.model.apk.tools import PREBUILT, QUICK_JVM, ToolFailed, jdk_tool, run
from phonerack.subjects.model.backends.recipe import Artifact
from phonerack.support.cache import cache_dir, file_sha256, matches_its_seal, put_seal, quiet_machine
from phonerack.support.progress import Progress

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.phonerack</groupId><artifactId>fetch</artifactId><version>0</version><packaging>pom</packaging>
  <repositories>{repositories}</repositories>
  <build><plugins><plugin>
    <artifactId>maven-dependency-plugin</artifactId><version>3.8.1</version>
    <executions><execution><phase>validate</phase><goals><goal>copy</goal></goals><configuration>
      <outputDirectory>${{project.basedir}}</outputDirectory>
      <artifactItems>{items}</artifactItems>
    </configuration></execution></executions>
  </plugin></plugins></build>
</project>
"""
_WITH_GOOGLE = "<repository><id>google</id><url>https://dl.google.com/android/maven2</url></repository>"


def fetch(artifacts: Sequence[Artifact], progress: Progress) -> None:
    """Downloads the artifacts that are not cached, or are damaged. Afterwards each is at its `path`."""
    if all(is_cached(artifact) for artifact in artifacts):
        return
    with quiet_machine(progress):
        for is_googles in False, True:
            wanted = [a for a in artifacts if a.is_googles == is_googles and not is_cached(a)]
            if wanted:
                progress(f"fetching {', '.join(artifact.name for artifact in wanted)} with Maven")
                _fetch_from_anywhere(wanted, is_googles)


def is_cached(artifact: Artifact) -> bool:
    """Whether the cache has it, with its published digest or else with the one that it had when it was fetched."""
    if not artifact.path.exists():
        return False
    if artifact.sha256:
        return file_sha256(artifact.path) == artifact.sha256
    is_intact = matches_its_seal(artifact.path)
    return _is_whole_archive(artifact.path) if is_intact is None else is_intact


def _is_whole_archive(path: Path) -> bool:
    """Without a seal, the checksums inside the file have to do. They spare an offline machine a download."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        return False


def _fetch_from_anywhere(artifacts: list[Artifact], is_googles: bool) -> None:
    try:
        try:
            _copy(artifacts, repositories="")
        except ToolFailed as error:
            if not is_googles or _is_checksum_error(error.output):
                raise
            _copy(artifacts, _WITH_GOOGLE)
    except ToolFailed as error:
        raise Unavailable(_explain(error.output, artifacts, is_googles)) from None


def _copy(artifacts: list[Artifact], repositories: str) -> None:
    jdk_tool("java")  # without one, Maven's own complaint would be the less clear
    mvn = shutil.which("mvn")
    if mvn is None:
        raise Unavailable(
            "building the runner APK needs Maven, and `mvn` is not on PATH. Install it (such as"
            f" `sudo apt install maven` or `brew install maven`). {PREBUILT}"
        )
    with tempfile.TemporaryDirectory(dir=cache_dir("work")) as name:
        folder = Path(name)
        pom = _POM.format(repositories=repositories, items="".join(map(_item, artifacts)))
        (folder / "pom.xml").write_text(pom, encoding="utf-8")
        (folder / ".mvn").mkdir()
        (folder / ".mvn" / "jvm.config").write_text(QUICK_JVM, encoding="utf-8")
        # -U, or Maven would remember for a day that an artifact was missing.
        run("running Maven", mvn, "-B", "-q", "-U", "--strict-checksums", "validate", cwd=folder, timeout_s=3600)
        for artifact in artifacts:
            file = folder / artifact.path.name
            if artifact.sha256 not in (None, found := file_sha256(file)):
                raise Unavailable(
                    f"{artifact} has the wrong checksum: SHA-256 {found}, where {artifact.sha256} was published."
                    f" Delete {artifact.group.replace('.', '/')}/{artifact.name}/{artifact.version} from your local"
                    " Maven repository (~/.m2/repository), check your mirror, and run again."
                )
            file.replace(artifact.path)
            put_seal(artifact.path)


def _item(artifact: Artifact) -> str:
    fields = {
        "groupId": artifact.group,
        "artifactId": artifact.name,
        "version": artifact.version,
        "type": artifact.type,
        "classifier": artifact.classifier,
        "destFileName": artifact.path.name,
    }
    return f"<item>{''.join(f'<{tag}>{escape(text)}</{tag}>' for tag, text in fields.items() if text)}</item>"


def _is_checksum_error(output: str) -> bool:
    return "checksum validation failed" in output.lower()


def _explain(output: str, artifacts: list[Artifact], is_googles: bool) -> str:
    named = [a for a in artifacts if f"{a.group}:{a.name}:" in output] or artifacts
    lines = re.sub(r"\x1b\[\d*m", "", output).strip().splitlines() or ["no output"]
    said = next((line for line in lines if line.startswith("[ERROR]")), lines[-1]).removeprefix("[ERROR] ")
    if _is_checksum_error(output):
        fix = "Its checksum is wrong or missing there: have the mirror's copy repaired, then run again."
    elif is_googles:
        fix = (
            "It is in Google's Maven repository. If your settings.xml has <mirrorOf>*</mirrorOf>, make that"
            " *,!google, or add Google's repository to the mirror."
        )
    else:
        fix = "Check the version, the network, and the mirrors and proxies in ~/.m2/settings.xml."
    return f"Maven could not fetch {', '.join(map(str, named))}. {fix}\nMaven said: {said[:900]}"
