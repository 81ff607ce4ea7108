"""The user's own inputs and expected outputs: an .npz, or a folder of .pb files. Nothing is ever unpickled.

numpy and onnx are imported late, because a file that was read once is not read again.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from phonerack.errors import InputError, suggest
from phonerack.subjects.model.inputs.from_call import is_from_call
from phonerack.subjects.model.inputs.shapes import by_tensor_name, fits, shape_advice
from phonerack.subjects.model.protocol.types import ValueType, element_name, is_float, shape_text
from phonerack.subjects.model.protocol.values import Map, Tensor, Value, ValueSet
from phonerack.support.cache import file_sha256
from phonerack.support.files import check_file
from phonerack.support.paths import shown

_SAVE = "Save it with numpy.savez(path, name=array), or name a folder of .pb files."
_ENCRYPTED_FLAG = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_INSTEAD_OF_ADDING = {
    "input": ". To fix only some inputs and have the others seeded, give them under 'values' in place of 'inputs'",
    "output": ", or list the others under 'outputs'",
}


class UserData:
    """A file or folder of the user's values. Its `role` is `input` or `output`."""

    def __init__(self, path: Path, role: str, where: str) -> None:
        self._path, self._role = path, role
        self.where = f"{where}: the dict of {role}s" if is_from_call(path) else f"{where}: {shown(path)}"
        self.files = sorted(path.glob(f"{role}_*.pb")) if path.is_dir() else [path]
        for file in self.files:
            check_file(file, f"{where}: the {role} data", "Save it again.")

    def identity(self) -> dict[str, str]:
        return {file.name if self._path.is_dir() else "": file_sha256(file) for file in self.files}

    def read(
        self,
        types: dict[str, ValueType],
        required: list[str],
        also: Collection[str] = (),
        scaled: Collection[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> ValueSet:
        """`types` is in the model's order. `also` may be given too, with any type, and `scaled` as real numbers."""
        values = self._read_folder(types) if self._path.is_dir() else self.read_npz()
        values = by_tensor_name(values, aliases or {}, self.where)
        types = dict.fromkeys(values.keys() & set(also), ValueType("other")) | types
        for name in values:
            if name not in types:
                fix = suggest(name, [*types, *(aliases or ())])
                raise InputError(f"{self.where} has '{name}', which is not an {self._role} of the model. {fix}")
        for name in required:
            if name not in values and types[name].kind != "optional":
                other = _INSTEAD_OF_ADDING[self._role]
                raise InputError(f"{self.where} lacks the {self._role} '{name}', {types[name]}. Add it{other}.")
        for name, value in values.items():
            if name in scaled and isinstance(value, Tensor) and is_float(value.element):
                types[name] = replace(types[name], element=value.element)
            elif self._role == "input" and is_from_call(self._path):
                values[name] = self._converted(name, value, types[name])
            self._check(name, values[name], types[name])
        return values

    def _converted(self, name: str, value: Value, kind: ValueType) -> Value:
        """Python's own numbers become float64 and int64, which is no choice of the user's."""
        from phonerack.subjects.model.files.arrays import to_array, to_tensor
        from phonerack.subjects.model.inputs.fitting import typed

        if not isinstance(value, Tensor) or kind.kind != "tensor" or value.element == kind.element:
            return value
        return to_tensor(typed(to_array(value), kind, False, f"{self.where}: '{name}'"))

    def read_npz(self) -> ValueSet:
        if self._path.is_dir():
            raise InputError(f"{self.where} is a folder. Name an .npz file, as numpy.savez writes it.")
        return _read_npz(self._path, self.where)

    def _read_folder(self, types: dict[str, ValueType]) -> ValueSet:
        import onnx
        from google.protobuf.message import DecodeError

        kinds: dict[str, Any] = {
            "sequence": onnx.SequenceProto,
            "map": onnx.MapProto,
            "optional": onnx.OptionalProto,
        }
        names, values = list(types), {}
        for file in self.files:
            number = re.fullmatch(rf"{self._role}_(\d+)\.pb", file.name)
            if not number or int(number[1]) >= len(names):
                last = f"{self._role}_{len(names) - 1}.pb"
                raise InputError(f"{self.where} has {file.name}, but the model's last is {last}. Remove it.")
            name = names[int(number[1])]
            try:
                proto = kinds.get(types[name].kind, onnx.TensorProto).FromString(file.read_bytes())
                # Exporters number the files as they please, but name the tensors.
                values[proto.name if proto.name in types else name] = _from_proto(proto)
            except (DecodeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
                raise InputError(
                    f"{self.where}: {file.name} does not hold a whole {types[name]} ({error}). Save it again."
                ) from None
        return values

    def _check(self, name: str, value: Value, kind: ValueType) -> None:
        what = f"{self.where}: {self._role} '{name}'"
        if kind.kind == "optional" and kind.item:
            if value is not None:
                self._check(name, value, kind.item)
        elif isinstance(value, list) and kind.kind == "sequence" and kind.item:
            for item in value:
                self._check(name, item, ValueType(kind.item.kind, kind.item.element, None, kind.item.item))
        elif isinstance(value, Tensor) and kind.kind == "tensor":
            seen, wanted = element_name(value.element), element_name(kind.element)
            # Expected numbers may come from a more precise model.
            comparable = self._role == "output" and is_float(value.element) and is_float(kind.element)
            if seen != wanted and not comparable:
                raise InputError(f"{what} is {seen}, but the model's is {wanted}. Convert it to {wanted}.")
            if not fits(value.shape, kind.shape):
                fix = shape_advice(value.shape, kind.shape)
                raise InputError(f"{what} has shape {shape_text(value.shape)}, but the model's is {kind}. {fix}")
        elif not (isinstance(value, Map) and kind.kind == "map") and kind.kind != "other":
            raise InputError(f"{what} must be a {kind}, which only a folder of .pb files can hold.")


def _from_proto(proto: Any) -> Value:
    import numpy as np
    import onnx

    from phonerack.subjects.model.files.arrays import dtype_of, to_array, to_tensor

    if isinstance(proto, onnx.TensorProto):
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its data is in another file")
        return to_tensor(onnx.numpy_helper.to_array(proto))
    if isinstance(proto, onnx.SequenceProto):
        return [_from_proto(item) for item in (*proto.tensor_values, *proto.sequence_values, *proto.map_values)]
    if isinstance(proto, onnx.MapProto):
        keys = np.array(proto.string_keys) if proto.string_keys else np.array(proto.keys, dtype_of(proto.key_type))
        items = [to_array(item) for item in map(_from_proto, proto.values.tensor_values) if isinstance(item, Tensor)]
        order = np.argsort(keys)
        return Map(to_tensor(keys[order]), to_tensor(np.array(items).reshape(keys.shape)[order]))
    present = [field for field in ("tensor_value", "sequence_value", "map_value") if proto.HasField(field)]
    return _from_proto(getattr(proto, present[0])) if present else None


def _read_npz(path: Path, where: str) -> ValueSet:
    """Raises InputError, whose message begins with `where`."""
    try:
        if not zipfile.is_zipfile(path):
            raise InputError(f"{where} is not an .npz file, or is cut short. {_SAVE}")
        with zipfile.ZipFile(path) as archive:
            return _arrays(archive, where)
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{where} is damaged, or has an array too large for this machine's memory. {_SAVE}") from None
    except Exception as error:  # zipfile, its decompressors and numpy's parser raise a dozen kinds for a damaged file
        if "Object arrays" in str(error):
            raise InputError(
                f"{where} holds pickled objects, which are never loaded. Save text with dtype=str."
            ) from None
        raise InputError(f"{where} cannot be read: {str(error)[:200] or 'it is cut short'}. {_SAVE}") from None


def _arrays(archive: zipfile.ZipFile, where: str) -> ValueSet:
    import numpy as np

    from phonerack.subjects.model.files.arrays import to_tensor

    values: ValueSet = {}
    for member in archive.infolist():
        if _is_debris(member):
            continue
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise InputError(f"{where} is protected by a password. {_SAVE}")
        if member.compress_type not in _METHODS:
            raise InputError(f"{where} is compressed by a method that Python lacks, such as Deflate64. {_SAVE}")
        with archive.open(member) as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
                raise InputError(f"{where} holds {member.filename!r}, which is not a numpy array. {_SAVE}")
            file.seek(0)
            array = np.lib.format.read_array(file, allow_pickle=False)
            if file.read(1):  # reading to the end is also what makes zipfile test the checksum
                raise ValueError(f"{member.filename!r} is longer than its shape says")
        values[member.filename.removesuffix(".npy")] = to_tensor(array)
    return values


def _is_debris(member: zipfile.ZipInfo) -> bool:
    """Whether it is a folder, or one of the files that macOS and Windows add to an archive."""
    path = PurePosixPath(member.filename)
    is_hidden = path.name.startswith("._") or path.name in (".DS_Store", "Thumbs.db", "desktop.ini")
    return member.filename.endswith("/") or is_hidden or "__MACOSX" in path.parts
