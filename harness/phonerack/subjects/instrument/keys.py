"""The keys and the metrics of the test of an app's own benchmark."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, create_model

from phonerack.errors import InputError
from phonerack.spec.declaration import Key, Names, always
from phonerack.spec.metrics import METRICS, Metric
from phonerack.spec.policy import Threshold
from phonerack.spec.schema import Keys, OneOrMore, Text, ZeroOrMore
from phonerack.spec.slo_keys import SloKeys
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.keys import InOneSentence, Patterns, Word, check_patterns, gated_by_default, metric_read

OUTPUT_ARGUMENT = "additionalTestOutputDir"
_TIME = re.compile(r".*[MN]s(\.P\d+)?")


def is_signed(metric: str) -> bool:
    """A frame that ends early has a negative overrun."""
    return "frameOverrunMs" in metric


class _Instrumentation(Keys):
    apks: Annotated[
        OneOrMore[Text],
        Key("The benchmark's APK and the app's, with any splits. $ABI stands for the phone's.", Names.BUILT, always),
    ]
    arguments: Annotated[dict[Text, Word], Key("Further arguments of the instrumentation.", is_tunable=True)] = Field(
        default_factory=dict
    )

    def all_arguments(self) -> dict[str, str]:
        classes = getattr(self, "class")
        return self.arguments | ({"class": ",".join(classes)} if classes else {})


if TYPE_CHECKING:
    Instrumentation = _Instrumentation
else:  # a class statement cannot declare a key that is named `class`
    _CLASS = Annotated[ZeroOrMore[Text], Key("The classes to run, each as NAME or NAME#METHOD. By default all run.")]
    Instrumentation = create_model("Instrumentation", __base__=_Instrumentation, **{"class": (_CLASS, ())})


class InstrumentKeys(SloKeys):
    main_key, example = "instrument", "instrument: {apks: [app.apk, benchmark.apk]}"
    is_built, max_pairs = True, 8

    instrument: Annotated[Instrumentation | None, Key("The APKs to install, and the benchmarks in them to run.")] = None
    read: Annotated[
        Annotated[Patterns, InOneSentence] | None,
        Key("A regular expression for each further metric, which is matched over what the instrumentation prints."),
    ] = None

    @classmethod
    def for_baseline(cls, data: dict[str, Any], changes: dict[str, Any], origin: Origin) -> dict[str, Any]:
        """A baseline that names only its APKs runs the same benchmarks."""
        if isinstance(own := changes.get("instrument"), dict) and isinstance(data.get("instrument"), dict):
            changes = changes | {"instrument": data["instrument"] | own}
        return super().for_baseline(data, changes, origin)

    @property
    def subject_name(self) -> str:
        return self.instrument.apks[0] if self.instrument else ""

    def providers_on(self, device_kind: str) -> tuple[str, ...]:
        return ("",) if device_kind == "android" else ()

    def metric(self, name: str) -> Metric:
        if name in (self.read or {}):
            return metric_read(name, self.read or {})
        if name == "battery_temperature_c":
            return METRICS[name]
        if name.count(".") < 2:
            raise ValueError(
                f"'{name}' is no metric of a benchmark. Write CLASS.TEST.METRIC, such as Startup.cold.timeNs."
            )
        return Metric(name, name, difference_unit="ms" if is_signed(name) else None)

    def default_thresholds(self, measured: Collection[str] | None) -> list[Threshold]:
        times = [name for name in measured or () if _TIME.fullmatch(name) and not is_signed(name)]
        return gated_by_default(list(map(self.metric, dict.fromkeys([*(self.read or ()), *times]))))

    def check(self, origin: Origin) -> None:
        check_patterns(self.read or {}, origin)
        super().check(origin)
        arguments, where = self.instrument.arguments if self.instrument else {}, origin.where("instrument", "arguments")
        if any("SideEffectRunListener" in value for value in arguments.values()):
            raise InputError(
                f"{where}: SideEffectRunListener turns off dozens of the phone's apps, and a run that is killed would"
                " leave them off. Remove it."
            )
        if OUTPUT_ARGUMENT in arguments:
            raise InputError(
                f"{where}: phonerack reads the results from a folder of its own. Remove {OUTPUT_ARGUMENT}."
            )
