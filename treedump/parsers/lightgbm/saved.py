"""What a LightGBM file holds, in LightGBM's terms, whichever way it was written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from treedump.schema import CategorySets, Floats, Ints, Label, LinearModels

# The bits of a node's `decision`.
CATEGORICAL = 1
DEFAULT_LEFT = 2
MISSING_TYPE = 12
MISSING_NONE, MISSING_ZERO, MISSING_NAN = 0, 4, 8

KNOWN_VERSIONS = (None, "v2", "v3", "v4")

Generation: TypeAlias = Literal["before 2.2", "2.2", "2.2.1 to 2.2.3", "2.2.3 or later"]
"""As much as a file shows of its release. Up to 2.2.2, a random forest's mean skipped the link."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LightGBMNodes:
    """The trees, joined as `build_trees` takes them. Thresholds are as written."""

    sizes: Ints
    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    decision: Ints
    value: Floats
    file_id: Ints
    gain: Floats | None
    count: Floats | None
    hessian: Floats | None
    sets: CategorySets | None
    """One for each categorical split, in order."""
    linear: LinearModels | None = None
    linear_model: Ints | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedLightGBM:
    """The content of a text model or a JSON dump."""

    format: str
    version: str | None
    """The version of the format, such as "v4". The library's own is not recorded."""
    nodes: LightGBMNodes
    n_features: int
    n_outputs: int
    names: list[str]
    objective: str | None
    """A name and then options, as in "binary sigmoid:1"."""
    is_forest: bool
    ranges: dict[int, tuple[float, float]]
    codes_seen: dict[int, int]
    """The highest training code of each categorical feature."""
    label_lists: list[list[Label]]
    monotone: Sequence[float]
    parameters: dict[str, str] = field(default_factory=dict)
    lacks_objective: bool = False
    """It is an old dump, which never names its objective. In other files, none means a custom one."""
    may_be_forest: bool = False
    """It is an old dump that may be a random forest's: it does not say, and its trees are not shrunk."""
    generation: Generation = "2.2.3 or later"
