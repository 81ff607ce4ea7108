"""What a runner APK is made of. Each backend fills this in, and `apk/` builds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from phonerack.spec.declaration import is_coordinates
from phonerack.support.cache import cache_dir


@dataclass(frozen=True)
class Artifact:
    """A file in a Maven repository."""

    group: str
    name: str
    version: str
    type: str = "jar"
    classifier: str = ""
    sha256: str | None = None
    """Without one, only Maven's own checksum is checked."""
    is_googles: bool = False
    """Whether it is published in Google's repository, and not in Central."""

    def __str__(self) -> str:
        return ":".join(filter(None, (self.group, self.name, self.version, self.classifier)))

    @property
    def path(self) -> Path:
        return cache_dir("artifacts") / f"{str(self).replace(':', '-')}.{self.type}"


@dataclass(frozen=True)
class OptionalPart:
    """Sources and a library that go into the APK only if the runtime has a certain class, and they compile."""

    if_class: str
    java_package: str
    library: Artifact
    gives: str
    """What a runner without this part lacks, in words."""


@dataclass(frozen=True)
class Recipe:
    backend: str
    java_package: str
    """The package with the runner's sources for this backend. Those of other backends are left out."""
    aars: tuple[Artifact | Path, ...]
    """The classes and the native libraries of these go into the APK."""
    plugins: tuple[Artifact | Path, ...]
    """Only the native libraries of these do."""
    jni_libraries: tuple[str, ...]
    """The AARs must have one of these libraries."""
    needs: str
    """The API that the runner is compiled against, in words."""
    fix: str
    release: str | None = None
    """The version that was asked for, where the runtime reports another."""
    optional_parts: tuple[OptionalPart, ...] = ()
    loaded_by_path: tuple[str, ...] = ()
    """Libraries whose names begin like these cannot be used from inside an APK, so Android must extract them."""
    own_library: str | None = None
    """An AAR or an APK with this library is a build of the runtime, and is shown beside the first of `aars`."""

    @property
    def paths(self) -> list[Path]:
        return [part.path if isinstance(part, Artifact) else part for part in (*self.aars, *self.plugins)]

    def identity(self) -> list[object]:
        """Everything in it, apart from the content of `paths`, that changes the APK."""
        optional = [[part.if_class, part.java_package, str(part.library)] for part in self.optional_parts]
        return [self.backend, self.java_package, len(self.aars), self.release, optional, self.loaded_by_path]


@dataclass(frozen=True)
class Publisher:
    """What is known of a runtime's published AARs."""

    checksums: Mapping[str, str]
    """The SHA-256 of known releases, by their Maven coordinates."""
    google_groups: tuple[str, ...] = ()

    def artifact(self, coordinates: str) -> Artifact:
        group, name, version = coordinates.split(":")
        is_googles = group in self.google_groups
        return Artifact(group, name, version, "aar", sha256=self.checksums.get(coordinates), is_googles=is_googles)

    def aar(self, name: str) -> Artifact | Path:
        """`name` is a path or Maven coordinates."""
        return self.artifact(name) if is_coordinates(name) else Path(name)
