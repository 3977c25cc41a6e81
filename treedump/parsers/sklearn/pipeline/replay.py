"""Follow steps, one after another, from the columns that go in to those that come out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treedump.parsers.estimators.layout import PIPELINE_PACKAGES
from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.fitted_columns import named_parts, stored_names
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, is_word, phrase
from treedump.parsers.sklearn.pipeline.steps import STEPS, function_for
from treedump.schema.transforms import TO_FLOAT64, EncodedColumn, Mixing, Opaque

MAX_COLUMN_STEPS = 500_000
"""The limit on columns, summed over the steps. Each is an object, and a small file can ask for any number."""
_STEP_COST = 20  # In columns, whatever the step's width.
_BYTES_PER_ENTRY = 300  # What a label takes in all the tables that it passes through.
_NUMBERS_PER_ENTRY = 8  # In a matrix, such as PCA's components, a number takes far less.


@dataclass
class Replay:
    """What is gathered on the way through one pipeline, and the limits on that work."""

    room: int
    """The bytes that are left for the labels and statistics of the steps."""
    is_old_wrapper: bool = False
    """Take a SklearnTransformerWrapper for one from before 1.6, which keeps the columns that it encodes."""
    has_wrapper: bool = False
    needs_dense: bool = False
    """Some step would give other values for the caller's rows if they were sparse."""
    mixed: set[int] = field(default_factory=set)
    """The features that went into a branch whose columns cannot be traced to them."""
    mixings: list[Mixing] = field(default_factory=list)
    n_features: int = 0
    """The number of inputs, and of the features that `mixings` have made."""
    spent: int = 0

    def start(self, names: Sequence[str]) -> Flow:
        """Return the flow of these input columns, and forget any earlier attempt but for its cost."""
        self.mixed, self.mixings, self.n_features = set(), [], len(names)
        return Flow(self, [EncodedColumn(name, at) for at, name in enumerate(names)])

    def spend(self, count: int, step: object) -> None:
        """Count columns that a step takes or makes against `MAX_COLUMN_STEPS`."""
        self.spent += count
        if self.spent > MAX_COLUMN_STEPS:
            raise UnreplayableError(
                phrase(
                    step,
                    f"(which takes the pipeline past the limit of {MAX_COLUMN_STEPS:,} columns over all its "
                    "steps)",
                )
            )

    def charge(self, n_entries: int, step: object) -> None:
        """Count a step's labels and statistics against the memory that the file's size allows."""
        self.room -= _BYTES_PER_ENTRY * n_entries
        if self.room < 0:
            raise UnreplayableError(phrase(step, "(too large for a file of this size)"))

    def keeps_wrapped_inputs(self) -> bool:
        """Note that a SklearnTransformerWrapper was met, and return whether it is taken for an old one."""
        self.has_wrapper = True
        return self.is_old_wrapper

    def in_a_row(self, step: Any) -> Iterator[Any]:
        """Yield the steps that act at prediction, in order, with nested pipelines opened up."""
        self.spend(_STEP_COST, step)
        is_known = isinstance(step, Record) and step.package in PIPELINE_PACKAGES
        if is_known and step.name == "Pipeline":
            for _, member in named_parts(step, "steps"):
                yield from self.in_a_row(member)
        elif is_known and step.name == "FrozenEstimator":
            yield from self.in_a_row(step["estimator"])
        elif not (step is None or is_word(step, "passthrough") or (is_known and step.package == "imblearn")):
            if function_for(step):
                self.charge(_count_entries(step.state), step)
            yield step

    def in_turn(self, steps: object, flow: Flow) -> Flow:
        """Return the columns that come out of a step, or of a pipeline of steps."""
        for step in self.in_a_row(steps):
            flow = self.through(step, flow)
        return flow

    def through(self, step: Any, flow: Flow) -> Flow:
        """Return the columns that come out of one step, by its function in `STEPS`."""
        self.spend(len(flow.columns), step)
        if (function := function_for(step)) is None:
            raise UnreplayableError(unknown_step(step))
        if (names := stored_names(step)) and len(names) != len(flow.columns):
            raise flow.misfit(step, "feature_names_in_")
        if flow.is_joined:  # A step that stores names was given a frame.
            flow = flow.as_frame() if names else flow.as_matrix()
        result = function(step, flow)
        if is_word(step.mapping("_sklearn_output_config", {}).get("transform"), "polars"):
            result = result.giving([column.of_unknown_type() for column in result.columns], result.sparse)
        self.spend(max(len(result.columns) - len(flow.columns), 0), step)
        return result

    def derive(self, mixing: Mixing) -> list[EncodedColumn]:
        """Add a mixing's new features, and return the columns that hold them."""
        names, first = mixing.derivation.names, self.n_features
        columns = [EncodedColumn(name, first + at, (TO_FLOAT64,), "float64") for at, name in enumerate(names)]
        for at, cause in mixing.unreliable.items():
            columns[at] = columns[at].then(Opaque(cause, only_if_read=True))
        if names:
            self.mixings.append(mixing)
        self.n_features += len(names)
        return columns


def unknown_step(step: object) -> str:
    """Name a step that treedump has no function for, and say so if it is custom code."""
    is_custom = isinstance(step, Record) and (step.package not in STEPS or step.get("transform") is not None)
    return f"{phrase(step)}, which is custom code" if is_custom else phrase(step)


def _count_entries(stored: Any) -> int:
    if isinstance(stored, np.ndarray) and (stored.dtype != object or not stored.ndim):
        return stored.size // _NUMBERS_PER_ENTRY if stored.ndim > 1 else stored.size
    if isinstance(stored, dict):
        stored = list(stored.values())
    return 1 + sum(map(_count_entries, stored)) if isinstance(stored, list | tuple | np.ndarray) else 1
