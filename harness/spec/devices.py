"""The keys of devices.yaml."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from harness.errors import InputError
from harness.spec.paths import absolute
from harness.spec.schema import BadKey, Keys, Text, ZeroOrMore, validated
from harness.spec.yaml_file import read_yaml

FILE_NAME = "devices.yaml"
KINDS = ("android", "host", "linux")


def _selectable(word: str) -> str:
    if word == "all" or not re.fullmatch(r"[\w.-]+", word):
        raise ValueError(f"--devices could not select '{word}'. Use letters, digits, . _ and -, and not 'all'.")
    return word


Word = Annotated[Text, AfterValidator(_selectable)]


class DeviceKeys(Keys):
    kind: Literal["android", "host"] = "android"
    serial: Text | None = None
    tags: ZeroOrMore[Word] = ()

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.kind == "android" and not self.serial:
            raise ValueError("a phone needs 'serial'. `phonerack devices` lists them.")
        if self.kind == "host" and self.serial:
            raise BadKey("serial", "a device of kind host is this machine. Remove 'serial'.")
        return self


class DevicesFile(Keys):
    discover: bool | None = None
    devices: dict[Word, DeviceKeys] = Field(default_factory=dict)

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


def find_devices_file(given: str | os.PathLike[str] | None = None) -> Path | None:
    if given is not None:
        return absolute(given)
    folders = (Path.cwd(), *Path.cwd().parents)
    return next((folder / FILE_NAME for folder in folders if (folder / FILE_NAME).is_file()), None)


def load_devices_file(path: Path | None) -> DevicesFile:
    if path is None:
        return DevicesFile()
    data, origin = read_yaml(path)
    file = validated(DevicesFile, data, origin)
    owners: dict[str, str] = {}
    for name, device in file.devices.items():
        where = origin.where("devices", name)
        if name in KINDS and device.kind != name:
            raise InputError(f"{where}: '{name}' is a kind of device, and this is not one. Rename it.")
        address = f"the serial {device.serial}" if device.serial else "this machine"
        if owners.setdefault(address, name) != name:
            raise InputError(f"{where}: {address} is listed as '{owners[address]}' too. Keep one, with tags.")
    return file
