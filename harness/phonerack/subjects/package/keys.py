"""The keys and the metrics of a package's test."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Literal, get_args

from phonerack.errors import InputError, suggest
from phonerack.spec.declaration import Key, Names, always
from phonerack.spec.metrics import GROWTH_PERCENT, LEAST_SIZE_GROWTH_MB, Metric, Sampling, Topic
from phonerack.spec.policy import Threshold
from phonerack.spec.schema import OneOrMore, Text
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin

Abi = Literal["arm64-v8a", "armeabi-v7a", "x86_64", "x86", "riscv64"]
ABIS = (*get_args(Abi), "armeabi", "mips", "mips64")
"""With those that only old libraries have."""
SIZES = {
    name: Metric(name, label, Topic.SIZE, Sampling.EXACT, has_column=True, is_always_compared=True)
    for name, label in {"download_mb": "download MB", "installed_mb": "installed MB"}.items()
}


class PackageKeys(SloKeys):
    main_key, example = "package", "package: build/app-release.apk"
    needs_device, is_built = False, True

    package: Annotated[
        OneOrMore[Text] | None,
        Key("The APKs, AABs, AARs and plain files whose sizes are added up.", Names.MODEL, always),
    ] = None
    abi: Annotated[Abi, Key("The ABI whose native libraries count.")] = "arm64-v8a"

    @property
    def subject_name(self) -> str:
        return self.package[0] if self.package else ""

    def metric(self, name: str) -> Metric:
        if name not in SIZES:
            raise ValueError(f"a package has no metric '{name}'. {suggest(name, SIZES)}")
        return SIZES[name]

    def default_thresholds(self, measured: Collection[str] | None) -> list[Threshold]:
        return [Threshold(metric, GROWTH_PERCENT, LEAST_SIZE_GROWTH_MB, is_default=True) for metric in SIZES.values()]

    def check(self, origin: Origin) -> None:
        super().check(origin)
        if self.devices:
            raise InputError(f"{origin.where('devices')}: a package is measured on this machine. Remove 'devices'.")
