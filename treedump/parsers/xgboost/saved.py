"""What an XGBoost file holds, in XGBoost's terms, whichever way it was written."""

from dataclasses import dataclass, field
from typing import TypeAlias

from treedump.errors import ModelFileError
from treedump.parsers.ragged import Ragged
from treedump.schema import Flags, Floats, Ints, Label

Version: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class XGBoostNodes:
    """The trees, joined as `build_trees` takes them. A row goes left iff `x < condition`."""

    sizes: Ints
    left: Ints
    right: Ints
    feature: Ints
    condition: Floats
    default_left: Flags
    value: Floats
    gain: Floats | None
    cover: Floats | None
    is_categorical: Flags | None = None
    codes: Ragged | None = None
    """For each categorical split, in order, the codes that go right."""
    file_id: Ints | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedXGBoost:
    """The content of a JSON, UBJSON or binary model."""

    format: str
    version: Version
    """Three numbers, or in the binary format two; (0,) before 1.0, which did not record it."""
    nodes: XGBoostNodes
    output: Ints
    """The output that each tree adds to."""
    n_features: int
    n_outputs: int
    objective: str
    base_score: list[float]
    attributes: dict[str, str]
    n_parallel: int | None = None
    """The trees for each output in a round, if the file says."""
    round_starts: list[int] | None = None
    dart_weights: Floats | None = None
    names: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    labels: dict[int, tuple[Label, ...]] = field(default_factory=dict)
    config: object = None
    """The training parameters, which only a pickle's buffer has."""
    notes: tuple[str, ...] = ()


def linear_model_error() -> ModelFileError:
    """The error for a gblinear booster, in whichever format."""
    return ModelFileError("it is an XGBoost linear model (gblinear), which has no trees.")
