"""Convert between the schema's classes, which may change, and the stored structs, which may not."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from treedump import schema
from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.model import Member, Model
from treedump.rewrite.combine.final import FinalModel
from treedump.schema import transforms
from treedump.schema.limits import budget
from treedump.stored import v1, v2

METADATA_KEY = b"treedump"
MODEL_PARTS = ("features", "outputs", "provenance", "training", "blockers")
MEMBER_PARTS = ("name", "weight", "outputs", "training", "provenance")
_BYTES_PER_FINAL_MODEL = 2**20  # Charged to the size budget, so that files cannot nest without end.

# A struct stands for the schema's class of the same name, and each field for the field of the same name.
# If the schema renames one, translate it here.
_STRUCTS = {name: kind for version in (v1, v2) for name, kind in vars(version).items()}
_CLASSES = {
    name: kind
    for module in iter_modules(schema.__path__, "treedump.schema.")
    for name, kind in vars(import_module(module.name)).items()
    if dataclasses.is_dataclass(kind)
}


def header_of(model: Model) -> v2.Header:
    """Everything of a model but its nodes, as the structs of the newest version."""

    def parts(owner: Model | Member, names: tuple[str, ...]) -> dict[str, Any]:
        return {"precision": owner.trees.precision} | {
            name: to_struct(getattr(owner, name)) for name in names
        }

    members = tuple(v2.Member(**parts(member, MEMBER_PARTS)) for member in model.members)
    return v2.Header(version=2, members=members, **parts(model, MODEL_PARTS))


def to_struct(value: Any) -> Any:
    """A schema object as the stored struct of the same name, with all that it holds converted too."""
    if isinstance(value, FinalModel):
        from treedump.stored.write import encode  # A file holds a header, which may hold a file.

        return v2.FinalModel(encode(value.model), value.blanks)
    if dataclasses.is_dataclass(value):
        kind: Any = type(value)
        # A field that is not compared changes no answer, and is stored only if the struct has it.
        stored = _STRUCTS[kind.__name__].__struct_fields__
        names = [part.name for part in dataclasses.fields(value) if part.compare or part.name in stored]
        fields = {name: to_struct(getattr(value, name)) for name in names}
        if kind is transforms.Lookup:  # A key of JSON cannot be a number.
            fields["values"] = tuple((float(key), float(result)) for key, result in fields["values"].items())
        return _STRUCTS[kind.__name__](**fields)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else _each(to_struct, value)


def from_struct(value: Any) -> Any:
    """A stored struct as the schema object of the same name, with all that it holds converted too."""
    if isinstance(value, v2.FinalModel):
        from treedump.stored.read import decode

        budget().spend("its final models", _BYTES_PER_FINAL_MODEL + len(value.model))
        return FinalModel(decode(value.model), value.blanks)
    if isinstance(value, v1.Stored):
        kind: Any = _CLASSES[type(value).__name__]
        fields = _each(from_struct, asdict(value))
        return kind(**fields | ({"values": dict(value.values)} if isinstance(value, v2.Lookup) else {}))
    if not isinstance(value, list):
        return _each(from_struct, value)
    try:
        return np.array(value)
    except ValueError:
        raise damaged_file("its metadata has a matrix with uneven rows") from None


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: convert(item) for key, item in value.items()}
    # Millions of names need no converting.
    is_plain = not isinstance(value, tuple) or set(map(type, value)) <= {str, int, float}
    return value if is_plain else tuple(map(convert, value))


def header_text(header: v2.Header) -> str:
    """The header as JSON with bare NaN and Infinity, which msgspec neither writes nor reads."""
    return json.dumps(msgspec.to_builtins(header, str_keys=True, order="deterministic"))


def read_header(text: bytes) -> v2.Header:
    """The header of a file of any version, as the newest version has it."""
    try:
        document = json.loads(text)
        version = document.get("version") if isinstance(document, dict) else None
        if version == 1:
            return v2.upgraded(msgspec.convert(document, v1.Header, str_keys=True))
        if isinstance(version, int) and version > 2:
            raise UnsupportedError(
                f"it has version {version} of the treedump format, and this release reads versions 1 and 2. "
                "Use a newer treedump."
            )
        return msgspec.convert(document, v2.Header, str_keys=True)
    except (ValueError, msgspec.ValidationError) as error:
        raise ModelFileError(
            f"its metadata: {error}. The file is damaged, or from a newer treedump."
        ) from None
