"""The header of version 1 of the treedump format. Users have stored it, so nothing here may change."""

from typing import Literal, TypeAlias

import msgspec

Label: TypeAlias = str | int | float | bool
Precision: TypeAlias = Literal["float32", "float64"]
LinkName: TypeAlias = Literal[
    "identity", "sigmoid", "softmax", "softmax_zero", "exp", "softplus", "signed_square", "step", "probit",
    "isolation", "sorted", "expectiles", "mean_variance",
]  # fmt: skip


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A field that is not known could change the answers. A `list` is an array in the schema."""


class Categories(Stored, frozen=True):
    labels: tuple[Label, ...] | None = None
    unseen: Literal["other", "missing", "error"] = "other"
    rounding: Literal["exact", "floor", "truncate", "byte"] = "exact"
    hashed: bool = False
    from_dtype: bool = False


class Encoding(Stored, frozen=True):
    names: tuple[str, ...]
    feature: list[int]
    steps: tuple[str, ...] = ()


class Scaling(Stored, frozen=True):
    group: int | None
    steps: tuple[tuple[Literal["add", "multiply", "divide"], float, float], ...] = ()
    fill: float | None = None


class Features(Stored, frozen=True):
    count: int
    names: tuple[str, ...] | None = None
    placeholder_names: bool = False
    complete: bool = True
    ordered: bool = True
    ignored: frozenset[int] = frozenset()
    categories: dict[int, Categories] = {}
    unplaced_labels: tuple[tuple[Label, ...], ...] = ()
    arrays_hold_codes: bool = False
    missing_markers: dict[int, tuple[float, float]] = {}
    fills: dict[int, float] = {}
    rejects_missing: list[bool] | None = None
    rejects_infinity: list[bool] | None = None
    zero_band: float = 0.0
    sparse_is_missing: bool = False
    narrows_integers: bool = False
    scalings: dict[int, Scaling] = {}
    encoding: Encoding | None = None


class Outputs(Stored, frozen=True):
    base: list[float]
    aggregation: Literal["sum", "mean", "median", "min", "max"] = "sum"
    link: LinkName = "identity"
    link_scale: float = 1.0
    score_scale: float = 1.0
    classes: tuple[tuple[Label, ...], ...] = ()
    placeholder_classes: bool = False
    ties_to_last: bool = False
    outlier_below: float | None = None


class Drift(Stored, frozen=True):
    reason: str
    changes_scores: bool = True


class Provenance(Stored, frozen=True):
    library: str
    format: str
    version: str | None = None
    estimator: str | None = None
    objective: str | None = None
    source: str = "model"
    sha256: str | None = None
    notes: tuple[str, ...] = ()
    version_drift: tuple[Drift, ...] = ()
    foreign_callables: tuple[str, ...] = ()
    default_importance: str | None = None
    default_importance_note: str | None = None
    strict_thresholds: bool = False


class Bootstrap(Stored, frozen=True):
    n_rows: int | None = None
    n_draws: int | None = None
    fraction: float = 1.0
    weights: list[float] | None = None


class Training(Stored, frozen=True):
    cover_unit: Literal["hessian", "rows", "weighted rows"] | None = None
    gain_unit: str | None = None
    recomputed: frozenset[str] = frozenset()
    impurity_rule: Literal["pooled", "per_root_cover", "per_tree", "per_tree_weighted"] = "pooled"
    counts_only_gainful_splits: bool = False
    oblivious: bool = False
    best_round: int | None = None
    rounds_in_file: int | None = None
    bootstrap: Bootstrap | None = None
    monotone: dict[int, int] = {}
    ranges: dict[int, tuple[float, float]] = {}
    saw_missing: dict[int, bool] = {}


class Blocker(Stored, frozen=True):
    stage: Literal["leaf", "raw", "score", "label"]
    reason: str
    is_absent: bool = False


class Header(Stored, frozen=True):
    version: Literal[1]
    precision: Precision
    features: Features
    outputs: Outputs
    provenance: Provenance
    training: Training
    blockers: tuple[Blocker, ...]
