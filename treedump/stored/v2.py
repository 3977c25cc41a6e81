"""The header of version 2 of the treedump format, and the upgrade from version 1.

Once a version is released, it may gain only kinds, and fields whose defaults keep the meaning of old files.
"""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta
from msgspec.structs import asdict

from treedump.stored import v1
from treedump.stored.v1 import Label, Stored


class Kind(Stored, frozen=True, tag=True, tag_field="kind"):
    """One of several things that may stand in a place. Its `kind` is the name of its class."""


class Affine(Kind, frozen=True):
    scale: float
    shift: float = 0.0


class Link(Kind, frozen=True):
    name: v1.LinkName | Literal["log", "logit", "square", "sinh", "normal_cdf"]


class Mix(Kind, frozen=True):
    weights: list[list[float]]
    shift: list[float]


class SideBySide(Kind, frozen=True):
    widths: tuple[int, ...]
    branches: tuple[tuple[OutputStep, ...], ...]


class PiecewiseLinear(Kind, frozen=True):
    x: list[float]
    y: list[float]


class Normalize(Kind, frozen=True):
    if_all_zero: Literal["equal", "zero", "nan"] = "equal"


class Mean(Kind, frozen=True):
    weights: tuple[float, ...]


class Vote(Kind, frozen=True):
    decision: Argmax | Threshold


class InversePower(Kind, frozen=True):
    method: Literal["box-cox", "yeo-johnson"]
    power: float


class NotReplayed(Kind, frozen=True):
    n_out: int


class FinalModel(Kind, frozen=True):
    model: bytes
    """A whole file of this format, in Base64."""
    blanks: tuple[int, ...] = ()


OutputStep: TypeAlias = (
    Affine
    | FinalModel
    | InversePower
    | Link
    | Mean
    | Mix
    | Normalize
    | NotReplayed
    | PiecewiseLinear
    | SideBySide
    | Vote
)


class Argmax(Kind, frozen=True):
    ties_to_last: bool = False


class Threshold(Kind, frozen=True):
    value: float
    inclusive: bool = False
    positive: Literal[0, 1] = 1


class Outliers(Kind, frozen=True):
    below: float


class HighOutliers(Kind, frozen=True):
    above: float


class ClassThresholds(Kind, frozen=True):
    values: tuple[float, ...]


class Outputs(Stored, frozen=True):
    base: list[float]
    aggregation: Literal["sum", "mean", "median", "min", "max", "mixed"]
    steps: tuple[OutputStep, ...]
    decision: Argmax | Threshold | ClassThresholds | Outliers | HighOutliers
    classes: tuple[tuple[Label, ...], ...]
    placeholder_classes: bool
    names: tuple[str, ...] = ()
    calibration: tuple[OutputStep, ...] = ()


class Arithmetic(Kind, frozen=True):
    operation: Literal["cast", "add", "multiply", "divide", "at_least", "at_most", "above"]
    operand: float
    precision: v1.Precision


class Bins(Kind, frozen=True):
    edges: list[float]


class Curve(Kind, frozen=True):
    name: str
    parameters: tuple[float, ...]


class Replace(Kind, frozen=True):
    old: float
    new: float
    up_to: float | None


class Lookup(Kind, frozen=True):
    values: tuple[tuple[float, float], ...]
    default: float
    missing: float | None


class Categories(v1.Categories, frozen=True):
    lists_all: bool = True
    keeps_hash: bool = False
    hides_spellings: bool = False
    may_be_misplaced: bool = False
    texts: tuple[str | None, ...] = ()
    lacks_labels: bool = False


class Code(Kind, frozen=True):
    categories: Categories


class Derivation(Kind, frozen=True):
    sources: tuple[int, ...]
    names: tuple[str, ...]


class Transformed(Derivation, frozen=True):
    chains: tuple[tuple[Arithmetic | Bins | Code | Curve | Lookup | Replace, ...], ...]


class Projection(Derivation, frozen=True):
    weights: list[list[float]]
    shift: list[float]


class CounterTest(Stored, frozen=True):
    source: int
    value: float
    is_equality: bool
    missing_passes: bool


class CounterTable(Stored, frozen=True):
    categories: tuple[int, ...]
    tests: tuple[CounterTest, ...]
    keys: list[int]
    values: list[list[float]]


class Counters(Derivation, frozen=True):
    tables: tuple[CounterTable, ...]
    hashes: tuple[list[Annotated[int, Meta(ge=0, lt=2**32)]], ...]


class Estimates(Derivation, frozen=True):
    pass


class Formula(Derivation, frozen=True):
    operation: Literal["add", "subtract", "multiply", "divide", "fmin", "fmax", "coalesce"]
    terms: tuple[tuple[int, ...], ...]


class UnitRows(Derivation, frozen=True):
    norm: Literal["l1", "l2", "max", "signed_max"]
    smallest: float


class Scaling(v1.Scaling, frozen=True):
    rule: Literal["direct", "joined", "uniform"] = "direct"
    zero: Literal["below", "above", "alone"] = "below"


class Features(v1.Features, frozen=True):
    derived: tuple[Counters | Estimates | Formula | Projection | Transformed | UnitRows, ...] = ()
    categories: dict[int, Categories] = {}  # type: ignore[assignment]
    scalings: dict[int, Scaling] = {}  # type: ignore[assignment]
    refused: dict[int, tuple[tuple[float, float], ...]] = {}
    rejects_none: frozenset[int] = frozenset()
    none_is_unseen: frozenset[int] = frozenset()
    needs_none: frozenset[int] = frozenset()
    rejects_sparse: bool = False
    defaults: dict[int, Label] = {}
    missing_codes: dict[int, tuple[Label, ...]] = {}


class Provenance(v1.Provenance, frozen=True):
    stored_importances: dict[str, dict[str, float]] = {}
    is_part: bool = False


class Member(Stored, frozen=True):
    name: str
    weight: float
    precision: v1.Precision
    outputs: Outputs
    training: v1.Training
    provenance: Provenance


class Header(Stored, frozen=True):
    version: Literal[2]
    precision: v1.Precision
    features: Features
    outputs: Outputs
    provenance: Provenance
    training: v1.Training
    blockers: tuple[v1.Blocker, ...]
    members: tuple[Member, ...] = ()


def upgraded(header: v1.Header) -> Header:
    """The version 2 header that means the same as one of version 1."""
    old = header.outputs
    steps = (Affine(old.link_scale), Link(old.link), Affine(old.score_scale))
    outputs = Outputs(
        base=old.base,
        aggregation=old.aggregation,
        steps=tuple(step for step in steps if step not in (Affine(1.0), Link("identity"))),
        decision=Argmax(old.ties_to_last) if old.outlier_below is None else Outliers(old.outlier_below),
        classes=old.classes,
        placeholder_classes=old.placeholder_classes,
    )
    features = Features(**asdict(header.features))
    provenance = Provenance(**asdict(header.provenance))
    return Header(2, header.precision, features, outputs, provenance, header.training, header.blockers)
