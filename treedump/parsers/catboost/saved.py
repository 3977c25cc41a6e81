"""What a CatBoost file holds, in CatBoost's terms, whichever way it was written."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from treedump.schema import Floats, Ints

FeatureKind: TypeAlias = Literal["float", "categorical", "text", "embedding"]
THRESHOLD_KEY = "binclass_probability_threshold"


class SavedFeature(NamedTuple):
    """An input feature."""

    kind: FeatureKind
    position: int
    name: str
    has_nans: bool = False
    nan_is_true: bool = False


class SplitTest(NamedTuple):
    """What a split asks. A row goes right if the answer is true."""

    kind: Literal["border", "one-hot", "counter", "estimated"]
    position: int = -1
    """Of the feature that a border or a one-hot test reads."""
    number: float = 0
    """The border to exceed, or the unsigned hash to equal."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CatBoostNodes:
    """The trees, joined as `build_trees` takes them."""

    sizes: Ints
    left: Ints
    right: Ints
    test: Ints
    """At a split, an index into the model's tests."""
    leaf: Ints
    """At a leaf, its row in the values and weights of all trees."""
    file_id: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedCatBoost:
    format: str
    inputs: list[SavedFeature]
    tests: list[SplitTest]
    nodes: CatBoostNodes
    is_oblivious: bool
    leaf_values: Floats
    """Shape (leaves, outputs)."""
    leaf_weights: Floats
    """Empty if the file has none."""
    scale: float
    bias: list[float]
    info: dict[str, Any]
    """The training parameters, class labels and the like, each as an object or as its JSON."""
    counted: list[int]
    """The categorical features that counters are kept for."""
    texts: dict[int, str] = field(default_factory=dict)
    """The label behind each hash, if the training data was at hand when the file was saved."""
