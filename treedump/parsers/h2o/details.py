"""A MOJO's record of its training. It is optional, and H2O does not score by it."""

import msgspec

from treedump.errors import ModelFileError, UnsupportedError
from treedump.parsers.json_text import decode
from treedump.parsers.source import Source
from treedump.schema.limits import budget

_PATH = "experimental/modelDetails.json"
_BYTES_PER_JSON_BYTE = 8


class _Parameter(msgspec.Struct):
    name: str
    actual_value: msgspec.Raw = msgspec.Raw()


class _ImportanceTable(msgspec.Struct):
    data: tuple[list[str], list[float], object, object]
    """Its columns: the variable, and its relative, scaled and percentage importance."""


class _Output(msgspec.Struct):
    variable_importances: _ImportanceTable | None = None


class Details(msgspec.Struct):
    """The parts of `modelDetails.json` that treedump uses."""

    parameters: list[_Parameter] = []
    output: _Output = msgspec.field(default_factory=_Output)

    def word(self, parameter: str) -> str | None:
        """Return the text of a training parameter, or None if it is not recorded."""
        values = (bytes(one.actual_value) for one in self.parameters if one.name == parameter)
        return next((value.decode(errors="replace").strip('"') for value in values if value != b"null"), None)

    def relative_importance(self) -> dict[str, float]:
        """Return H2O's importance of each feature, by name."""
        table = self.output.variable_importances
        return {} if table is None else dict(zip(*table.data[:2], strict=False))


def read_details(source: Source) -> Details:
    """Return the record of training, which is empty if it is absent or in an unknown layout."""
    if _PATH not in source.files:
        return Details()
    text = source.read(_PATH)
    budget().spend("record of training", _BYTES_PER_JSON_BYTE * len(text))
    try:
        return decode(text, Details)
    except (ModelFileError, UnsupportedError):  # H2O calls its layout experimental.
        return Details()
