"""What a CatBoost file holds, in CatBoost's terms, whichever way it was written."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from treedump.schema import Floats, Ints

FeatureKind: TypeAlias = Literal["float", "categorical", "text", "embedding"]
CounterKind: TypeAlias = Literal[
    "Borders", "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter", "FeatureFreq"
]
EMPTY_KEY = 2**64 - 1
"""Marks an entry of a counter table that holds nothing."""
THRESHOLD_KEY = "binclass_probability_threshold"


class SavedFeature(NamedTuple):
    """An input feature."""

    kind: FeatureKind
    position: int
    name: str
    has_nans: bool = False
    nan_is_true: bool = False

    @property
    def nan_exceeds_borders(self) -> bool:
        """Whether NaN counts as above every border, as it does under `nan_mode="Max"`."""
        return self.has_nans and self.nan_is_true


class SplitTest(NamedTuple):
    """What a split asks. A row goes right if the answer is true."""

    kind: Literal["border", "one-hot", "counter", "estimated"]
    position: int
    """Of the input feature that it reads; or among the model's counters, or its estimates."""
    number: float
    """The border to exceed, or the unsigned hash to equal."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedTable:
    """What training counted, for each combination of these categorical features and these tests' answers."""

    kind: CounterKind
    categories: tuple[int, ...]
    tests: tuple[SplitTest, ...]
    keys: Ints
    """Unsigned."""
    records: Ints | Floats
    """A row for each key: a count for each bin of the target, a sum and a count, or one count."""
    denominator: int

    @property
    def positions(self) -> tuple[int, ...]:
        """The input features that make up a key."""
        return (*self.categories, *(test.position for test in self.tests))


class SavedCounter(NamedTuple):
    """One counter: `((part + prior[0]) / (whole + prior[1]) + shift) * scale`, of a record in its table."""

    table: SavedTable
    target_bin: int
    prior: tuple[float, float]
    """A numerator and a denominator."""
    shift: float
    scale: float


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


class ObliviousLevels(NamedTuple):
    """Trees that have one test for each level, and all their leaves in order."""

    depths: Ints
    tests: Ints
    """Each tree's, joined, as indices into the model's tests."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedCatBoost:
    """A whole file. A raw output is `scale` times the sum of a row's leaves, plus `bias`."""

    format: str
    inputs: list[SavedFeature]
    tests: list[SplitTest]
    nodes: CatBoostNodes | ObliviousLevels
    leaf_values: Floats
    """Shape (leaves, outputs)."""
    leaf_weights: Floats
    """Empty if the file has none."""
    scale: float
    bias: list[float]
    info: dict[str, Any]
    """The training parameters, class labels and the like, each as an object or as its JSON."""
    counters: list[SavedCounter]
    estimates: list[int] = field(default_factory=list)
    """For each estimate, the position of the text or embedding feature that it is made from."""
    texts: dict[int, str] = field(default_factory=dict)
    """The label behind each hash, if the training data was at hand when the file was saved."""
