"""Follow a step, or steps in a row or side by side, from the columns that go in to those that come out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treedump.parsers.record import Record, checked, checked_array
from treedump.parsers.sklearn.pipeline import encoders, mixing, numeric, selectors
from treedump.parsers.sklearn.pipeline.fitted_columns import (
    chosen_columns,
    named_parts,
    output_names,
    stored_names,
)
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, is_word, phrase
from treedump.schema.transforms import MIXED, TO_FLOAT64, Arithmetic, EncodedColumn, Mixing, Opaque

MAX_COLUMN_STEPS = 500_000
"""Columns times the steps that they pass through. Each is an object, and a small file can ask for any."""
_STEP_COST = 20  # In columns, whatever the step's width.
_BYTES_PER_ENTRY = 300  # What a label takes in all the tables that it passes through.

_STEPS: dict[str, Callable[[Record, Flow], Flow | Mixing]] = {
    **dict.fromkeys(("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"), numeric.scaler),
    **dict.fromkeys(("SimpleImputer", "Imputer"), numeric.imputer),
    **dict.fromkeys(("KNNImputer", "IterativeImputer"), numeric.model_imputer),
    **dict.fromkeys(("PowerTransformer", "QuantileTransformer", "Normalizer"), numeric.columnwise),
    **dict.fromkeys(("RFE", "RFECV", "SequentialFeatureSelector"), selectors.by_support),
    **dict.fromkeys(("GenericUnivariateSelect", *selectors.UNIVARIATE), selectors.univariate),
    **dict.fromkeys(("PCA", "IncrementalPCA"), mixing.pca),
    "Binarizer": numeric.binarizer,
    "FunctionTransformer": numeric.function_transformer,
    "KBinsDiscretizer": numeric.discretizer,
    "MissingIndicator": numeric.missing_indicator,
    "OneHotEncoder": encoders.one_hot,
    "OrdinalEncoder": encoders.ordinal,
    "SelectFromModel": selectors.by_model,
    "TargetEncoder": encoders.target_encoder,
    "VarianceThreshold": selectors.by_variance,
}


@dataclass
class Replay:
    room: int
    """The bytes that are left for the labels and statistics of the steps."""
    mixed: set[int] = field(default_factory=set)
    """The features that went into a branch whose columns cannot be traced to them."""
    mixings: list[Mixing] = field(default_factory=list)
    n_features: int = 0
    """The number of inputs, and of the features that `mixings` have made."""
    spent: int = 0

    def start(self, names: Sequence[str]) -> Flow:
        """Begin, or begin again, from these inputs. What was spent stays spent."""
        self.mixed, self.mixings, self.n_features = set(), [], len(names)
        return Flow([EncodedColumn(name, at) for at, name in enumerate(names)])

    def spend(self, count: int, step: object) -> None:
        self.spent += count
        if self.spent > MAX_COLUMN_STEPS:
            raise UnreplayableError(phrase(step, f"(past the limit of {MAX_COLUMN_STEPS:,} column steps)"))

    def in_a_row(self, step: Any) -> Iterator[Any]:
        """The steps that do something at prediction, with pipelines opened up."""
        self.spend(_STEP_COST, step)
        is_known = isinstance(step, Record) and step.package in ("sklearn", "imblearn")
        if is_known and step.name == "Pipeline":
            for _, member in named_parts(step, "steps"):
                yield from self.in_a_row(member)
        elif is_known and step.name == "FrozenEstimator":
            yield from self.in_a_row(step["estimator"])
        elif not (step is None or is_word(step, "passthrough") or (is_known and step.package == "imblearn")):
            if is_known and step.name in (*_STEPS, "ColumnTransformer") and isinstance(step.state, dict):
                self.room -= _BYTES_PER_ENTRY * _count_entries(list(step.state.values()))
                if self.room < 0:
                    raise UnreplayableError(phrase(step, "(too large for a file of this size)"))
            yield step

    def through(self, step: Any, flow: Flow) -> Flow:
        self.spend(len(flow.columns), step)
        name = step.name if isinstance(step, Record) and step.package == "sklearn" else None
        if name == "ColumnTransformer":
            return self._column_transformer(step, flow)
        if name == "FeatureUnion":
            return self._feature_union(step, flow)
        if name not in _STEPS:
            raise UnreplayableError(phrase(step))
        result = _STEPS[name](step, flow)
        if isinstance(result, Mixing):
            result = self._made_by(result)
        self.spend(max(len(result.columns) - len(flow.columns), 0), step)
        return result

    def _made_by(self, mixing: Mixing) -> Flow:
        """The columns that hold a mixing's new features, which are numbered here."""
        names, first = mixing.derivation.names, self.n_features
        columns = [EncodedColumn(name, first + at, (TO_FLOAT64,)) for at, name in enumerate(names)]
        for at, cause in mixing.unreliable.items():
            columns[at] = columns[at].then(Opaque(cause, only_if_read=True))
        self.mixings.append(mixing)
        self.n_features += len(names)
        return Flow(columns, sparse=False)

    def _branch(self, holder: Record, name: str, branch: Any, flow: Flow) -> Flow:
        self.spend(len(flow.columns), holder)
        n_earlier = len(self.mixings)
        for step in self.in_a_row(branch):
            flow = self.through(step, flow)
        if _prefixes_names(holder):
            self.mixings[n_earlier:] = [_prefixed(one, name) for one in self.mixings[n_earlier:]]
            flow = replace(flow, columns=[one.then(name=f"{name}__{one.name}") for one in flow.columns])
        if (weight := holder.mapping("transformer_weights", {}).get(name)) is not None:
            weight = checked_array(weight, "numbers", (), f"a weight in its {holder.name}")
            flow = flow.opaque(holder, "weighing float32 columns") if flow.narrow else flow
            flow = flow.then(Arithmetic("multiply", float(weight)))
        return flow

    def _column_transformer(self, step: Record, flow: Flow) -> Flow:
        names = stored_names(step) or [column.name for column in flow.columns]
        positions = {name: position for position, name in enumerate(names)}
        parts = {}
        for name, branch, selection in named_parts(step, "transformers_", 3):
            if is_word(branch, "drop"):
                continue
            if (chosen := chosen_columns(selection, positions, len(flow.columns))) is None:
                raise UnreplayableError(phrase(step, f"with the columns that it gives to {name!r}"))
            if chosen:
                given = flow.take(chosen)
                try:
                    parts[name] = self._branch(step, name, branch, given)
                except UnreplayableError as error:
                    parts[name] = self._mixed(step, name, branch, given, error)
        return _side_by_side(parts, sparse=step.flag("sparse_output_"))

    def _mixed(self, holder: Record, name: str, branch: Any, given: Flow, error: UnreplayableError) -> Flow:
        """The columns of a branch that cannot be replayed, if the file says how many there are."""
        if not isinstance(span := holder.mapping("output_indices_", {}).get(name), slice):
            raise error
        start, stop = (checked(end, int, holder.naming("output_indices_")) for end in (span.start, span.stop))
        self.spend(count := max(stop - start, 0), holder)
        self.mixed.update(column.feature for column in given.columns)
        steps = (Opaque(str(error)),)
        last = [branch, *self.in_a_row(branch)][-1]
        prefix = f"{name}__" if _prefixes_names(holder) else ""
        return Flow([EncodedColumn(prefix + one, MIXED, steps) for one in output_names(last, count)])

    def _feature_union(self, step: Record, flow: Flow) -> Flow:
        branches = [
            (name, branch)
            for name, branch in named_parts(step, "transformer_list")
            if branch is not None and not is_word(branch, "drop")
        ]
        parts = {name: self._branch(step, name, branch, flow) for name, branch in branches}
        kinds = {part.sparse for part in parts.values()}
        return _side_by_side(parts, sparse=True if True in kinds else None if None in kinds else False)


def _count_entries(stored: Any) -> int:
    if isinstance(stored, np.ndarray) and (stored.dtype != object or not stored.ndim):
        return stored.size
    return 1 + sum(map(_count_entries, stored)) if isinstance(stored, list | tuple | np.ndarray) else 1


def _prefixes_names(holder: Record) -> bool:
    return holder.get("verbose_feature_names_out") is not False


def _prefixed(mixing: Mixing, branch: str) -> Mixing:
    names = tuple(f"{branch}__{name}" for name in mixing.derivation.names)
    return replace(mixing, derivation=replace(mixing.derivation, names=names))


def _side_by_side(parts: dict[str, Flow], sparse: bool | None) -> Flow:
    columns = [column for part in parts.values() for column in part.columns]
    return Flow(columns, sparse, narrow=all(part.narrow for part in parts.values()))
