"""What a model's file says besides its scores: its origin, its training, and what stops prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from treedump.schema.arrays import Floats

Stage: TypeAlias = Literal["leaf", "raw", "score", "label"]
ResultKind: TypeAlias = Literal["leaf", "raw", "score", "label", "calibrated"]
"""What prediction can give: any stage, or a further output that follows from the scores."""
STAGES: tuple[Stage, ...] = ("leaf", "raw", "score", "label")


@dataclass(frozen=True)
class Blocker:
    """Why prediction stops short. The trees can still be analysed."""

    stage: Stage
    """The first stage that cannot be computed."""
    reason: str
    """A sentence that names the cause and, where there is one, the way out."""
    is_absent: bool = False
    """The file lacks what is needed. Otherwise it holds something that cannot be replayed."""


@dataclass(frozen=True)
class Drift:
    """A way in which the newest library treats a file differently from the version that wrote it."""

    reason: str
    changes_scores: bool = True
    """False if it refuses the file instead."""


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Facts for people. Code outside the parsers and writers shows them and never branches on a name."""

    library: str
    format: str
    version: str | None = None
    estimator: str | None = None
    objective: str | None = None
    source: str = "model"
    """The file's name, as errors cite it."""
    sha256: str | None = None
    notes: tuple[str, ...] = ()
    """What a reader of any result should know, such as rounds that were left out."""
    version_drift: tuple[Drift, ...] = ()
    file_fault: str | None = field(default=None, compare=False)
    """A clause on why the file breaks its format's rules, though it can be read."""
    foreign_callables: tuple[str, ...] = ()
    """What `pickle.load` would call beyond the known libraries. None of it was called."""
    default_importance: str | None = None
    """The importance type that the library reports by default."""
    default_importance_note: str | None = None
    """A sentence that says so in the library's own words."""
    stored_importances: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """What the library worked out in training, by its own word for it and then by feature name."""
    strict_thresholds: bool = False
    """The file writes `x < t`, so people are shown that form, with the next value up."""
    is_part: bool = False
    """It is one member of the file's model, picked to be used alone."""

    @property
    def cited_notes(self) -> list[str]:
        """The notes, each with the file's name before it."""
        return [f"{self.source}: {text}" for text in self.notes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstrap:
    """How each tree drew its rows from `Trees.seed`."""

    n_rows: int | None = None
    """The number of training rows, if the file records it."""
    n_draws: int | None = None
    """If None: `round(n_rows * fraction)`."""
    fraction: float = 1.0
    weights: Floats | None = None
    """Rows were drawn in proportion to these."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """What the statistics mean. Mappings are by feature index."""

    cover_unit: Literal["hessian", "rows", "weighted rows"] | None = None
    gain_unit: str | None = None
    """Gains of two models can be compared only if this is equal."""
    recomputed: frozenset[str] = frozenset()
    """The node statistics that come from a user's rows and not from the file."""
    impurity_rule: Literal["pooled", "per_root_cover", "per_tree", "per_tree_weighted"] = "pooled"
    """How trees combine in the `impurity` type: gains summed as they are; divided by their root's cover;
    or scaled to sum to 1 in each tree, and then perhaps multiplied by the tree's weight."""
    counts_only_gainful_splits: bool = False
    """A split without a positive gain counts for no importance."""
    oblivious: bool = False
    """Every tree is full, with one split for all the nodes of a level."""
    best_round: int | None = None
    """From 0, if training stopped early."""
    rounds_in_file: int | None = None
    """More than the trees have, if the rounds after the best one were left out."""
    bootstrap: Bootstrap | None = None
    monotone: Mapping[int, int] = field(default_factory=dict)
    """1 where the file declares that the (last) score rises with a feature, -1 where it falls."""
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest training value."""
    saw_missing: Mapping[int, bool] = field(default_factory=dict)
    """Whether training had missing values, for the features of which the file says."""
