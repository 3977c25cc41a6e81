"""What ONNX has no field for, kept in `metadata_props`: an entry of JSON for each field below.

Users have stored these, so a field may be added, with a default, but none may change.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec

from treedump.errors import ModelFileError
from treedump.schema import Argmax, Decision, Outliers
from treedump.stored.v1 import Categories, Label

_PREFIX = "treedump."


class Metadata(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What treedump adds to the ONNX files that it writes."""

    feature_names: tuple[str, ...] | None = None
    placeholder_names: bool = False
    empty_text_is_blank: bool = False
    """A string input holds "" for a blank. Otherwise it holds "nan", as the runtime spells one."""
    classes: tuple[tuple[Label, ...], ...] = ()
    """The labels of each target."""
    placeholder_classes: bool = False
    ties_to_last: bool = False
    outlier_below: float | None = None
    categories: dict[int, Categories] = {}
    """By feature. The input matrix holds the codes of these features."""
    cover_unit: Literal["hessian", "rows", "weighted rows"] | None = None
    """If given, `nodes_hitrates` holds the covers."""
    saw_missing: dict[int, bool] = {}
    """By feature: whether training had missing values, where the source said."""

    @property
    def decision(self) -> Decision:
        """The rule that turns scores into labels."""
        return Argmax(self.ties_to_last) if self.outlier_below is None else Outliers(self.outlier_below)

    def to_props(self) -> dict[str, str]:
        """The entries for `metadata_props`. Fields at their defaults are left out."""
        fields = msgspec.to_builtins(self).items()
        return {_PREFIX + name: msgspec.json.encode(value).decode() for name, value in fields}

    @staticmethod
    def from_props(props: Mapping[str, str]) -> "Metadata":
        """Read a file's `metadata_props`, passing over the entries of other tools."""
        ours = {key.removeprefix(_PREFIX): text for key, text in props.items() if key.startswith(_PREFIX)}
        try:
            fields = {name: msgspec.json.decode(text) for name, text in ours.items()}
            return msgspec.convert(fields, Metadata, str_keys=True)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise ModelFileError(f"its treedump metadata cannot be read: {error}.") from None
