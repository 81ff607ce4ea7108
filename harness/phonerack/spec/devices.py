"""The keys of devices.yaml."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from phonerack.errors import InputError
from phonerack.spec.declaration import Key
from phonerack.spec.file_names import DEVICES_NAMES, has_key, unread_devices_file
from phonerack.spec.schema import BadKey, Count, Keys, Number, OneOrMore, Text, ZeroOrMore, validated
from phonerack.spec.yaml_file import read_yaml
from phonerack.support.paths import absolute, shown

KINDS = ("android", "host", "linux")
# The keys of which a kind needs exactly one, and the others that it may have.
_KEYS_BY_KIND = {
    "android": (("serial", "serials"), ("battery_cells", "charging", "settle_s")),
    "linux": (("ssh", "serial"), ("python",)),
    "host": ((), ()),
}


def _server_address(text: str) -> str:
    found = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", text)
    if not found or not 0 < int(found[1]) < 65536:
        raise ValueError(f"'{text}' is not an adb server's address. Write HOST:PORT, such as localhost:5037.")
    return text


def _selectable(word: str) -> str:
    if word == "all" or not re.fullmatch(r"[\w.-]+", word):
        raise ValueError(f"--devices could not select '{word}'. Use letters, digits, . _ and -, and not 'all'.")
    return word


Word = Annotated[Text, AfterValidator(_selectable)]
Settle = Annotated[Number, Field(ge=0, le=600)]


class Charging(Keys):
    """Commands that run on this machine, in the folder of devices.yaml."""

    stop: Annotated[OneOrMore[Text], Key("The command that stops charging.")]
    resume: Annotated[OneOrMore[Text], Key("The command that starts charging again.")]


class Readiness(Keys):
    min_battery_percent: Annotated[
        Number, Field(ge=0, le=100), Key("The lowest battery level at which a phone is measured.")
    ] = 25
    max_thermal_status: Annotated[
        Count, Field(le=6), Key("The highest Android thermal status, from 0 to 6, at which a phone is measured.")
    ] = 0
    max_temperature_c: Annotated[
        Number, Key("The highest temperature of a phone's skin, or else of its battery, at which it is measured.")
    ] = 40
    min_free_mb: Annotated[Number, Field(ge=0), Key("How many megabytes of storage must be free.")] = 200
    max_wait_s: Annotated[Number, Field(ge=0), Key("How many seconds a test waits for a device to become ready.")] = 300
    settle_s: Annotated[
        Settle, Key("How many seconds the runner waits between coming to the front and loading the model.")
    ] = 3
    fixed_performance: Annotated[bool, Key("Whether to turn on Android's fixed performance mode while measuring.")] = (
        False
    )


class DeviceKeys(Keys):
    kind: Annotated[
        Literal["android", "host", "linux"],
        Key("The kind of device: android for a phone, linux for a board, or host for this machine."),
    ] = "android"
    serial: Annotated[Text | None, Key("The device's adb serial. `phonerack devices` lists serials.")] = None
    serials: Annotated[OneOrMore[Text] | None, Key("The serials of several identical phones, which form a pool.")] = (
        None
    )
    ssh: Annotated[Text | None, Key("The ssh destination of a Linux board, such as pi@board.local.")] = None
    python: Annotated[Text | None, Key("The Python interpreter on the board.")] = None
    tags: Annotated[ZeroOrMore[Word], Key("Words by which --devices and SLO files can select this device.")] = ()
    battery_cells: Annotated[Count, Field(ge=1, le=4), Key("How many battery cells the phone has in series.")] = 1
    charging: Annotated[
        Charging | None,
        Key("Commands that switch the phone's charger. They run on this machine, in the folder of this file."),
    ] = None
    settle_s: Annotated[
        Settle | None, Key("How many seconds the runner waits between coming to the front and loading the model.")
    ] = None

    @property
    def all_serials(self) -> tuple[str, ...]:
        return (self.serial,) if self.serial else self.serials or ()

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        addresses, others = _KEYS_BY_KIND[self.kind]
        for key in sorted(self.model_fields_set - {"kind", "tags", *addresses, *others}):
            raise BadKey(key, f"a device of kind {self.kind} has no '{key}'. Remove it, or change 'kind'.")
        if addresses and sum(bool(getattr(self, key)) for key in addresses) != 1:
            what = "a phone" if self.kind == "android" else "a board"
            raise ValueError(
                f"{what} needs '{addresses[0]}' or '{addresses[1]}', and not both. `phonerack devices` lists serials."
            )
        return self


class DevicesFile(Keys):
    discover: Annotated[
        bool | None,
        Key("Whether attached phones that are not listed here are used. By default, only if none is listed."),
    ] = None
    devices: Annotated[dict[Word, DeviceKeys], Key("The devices, by the names that --devices and the results use.")] = (
        Field(default_factory=dict)
    )
    servers: Annotated[
        dict[Word, Annotated[Text, AfterValidator(_server_address)]],
        Key("More adb servers, by name, each as HOST:PORT."),
    ] = Field(default_factory=dict)
    lease_wait_s: Annotated[
        Number, Field(ge=0), Key("How many seconds a test waits for a device that another run is using.")
    ] = 1800
    recovery_wait_s: Annotated[
        Number, Field(ge=0), Key("How many seconds a test waits for a lost device to come back.")
    ] = 120
    max_stored_mb: Annotated[
        Number, Field(ge=0), Key("How many megabytes of models and inputs are kept on each device.")
    ] = 4000
    readiness: Annotated[Readiness, Key("The state that a device must be in before it is measured.")] = Field(
        default_factory=Readiness
    )

    @model_validator(mode="before")
    @classmethod
    def _host_is_this_machine(cls, data: Any) -> Any:
        devices = data.get("devices") or {}
        if isinstance(devices, dict) and isinstance(devices.get("host", ""), dict | None):
            devices = devices | {"host": {"kind": "host", **(devices["host"] or {})}}
        return data | {"devices": devices}

    @property
    def discovers(self) -> bool:
        return not self.devices if self.discover is None else self.discover

    def readiness_of(self, name: str, kind: str) -> Readiness:
        """Returns the limits for one device. Only a phone has a launch boost to wait out."""
        own_s = self.devices[name].settle_s if name in self.devices else None
        settle_s = self.readiness.settle_s if own_s is None else own_s
        return self.readiness.model_copy(update={"settle_s": settle_s if kind == "android" else 0})


def find_devices_file(given: str | os.PathLike[str] | None = None) -> Path | None:
    """Without a given file, returns the nearest devices.yaml, or else the nearest devices.yml."""
    if given is not None:
        if not os.fspath(given).strip():
            raise InputError("--devices-file is empty. Give it a value, or leave it out.")
        return absolute(given)
    candidates = (folder / name for name in DEVICES_NAMES for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_file()), None)


def unread_devices_files(in_use: Path | None) -> list[str]:
    """Returns a sentence for each file that the search passed over, although it is named like a list of devices.

    Raises InputError if such a file is the only list, because nobody would miss its devices.
    """
    sentences = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in sorted(folder.glob("*[dD][eE][vV]*")):
            sentences.append(unread_devices_file(path, in_use))
            if sentences[-1] and in_use is None and has_key(path, "devices"):
                raise InputError(f"{shown(path)} lists devices, but is not read. Rename it to {DEVICES_NAMES[0]}.")
        if (in_use and folder == in_use.parent) or (folder / ".git").exists():
            break
    return list(filter(None, sentences))


def load_devices_file(path: Path | None) -> DevicesFile:
    if path is None:
        return DevicesFile.model_construct()
    data, origin = read_yaml(path)
    file = validated(DevicesFile, data, origin)
    owners: dict[str, str] = {}
    for name, device in file.devices.items():
        where = origin.where("devices", name)
        if name in KINDS and device.kind != name:
            raise InputError(f"{where}: '{name}' is a kind of device, and this is not one. Rename it.")
        for address in [f"the serial {serial}" for serial in device.all_serials] or [device.ssh or "this machine"]:
            if address in owners:
                raise InputError(f"{where}: {address} is listed as '{owners[address]}' too. Keep one, with tags.")
            owners[address] = name
    return file
