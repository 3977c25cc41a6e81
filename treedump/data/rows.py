"""Turn a user's rows into the matrix of numbers and codes that the splits compare."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from treedump.data import pipeline_rules
from treedump.data.batches import in_memory, map_batches
from treedump.data.columns import check_width, match_columns
from treedump.data.dataset import Dataset, as_dataset
from treedump.data.labels import array_codes, array_holds_labels
from treedump.data.origin import CellError, located
from treedump.engine.rows import Rows, blocks_with_derived, in_precision, with_derived
from treedump.engine.threads import map_blocks
from treedump.errors import DataError
from treedump.schema import Features, Flags, Floats, Ints, Trees
from treedump.schema.categories import ROUNDINGS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from treedump.data.float32 import ColumnType

_Result = TypeVar("_Result")
_VALUES_PER_BLOCK = 2**20
_MOST_BLOCK_ROWS = 4096
_ROW_MULTIPLE = 512
"""The prediction kernel takes this many rows at a time."""
_BLOCKS_PER_TASK = 2


def read_rows(rows: object, features: Features, trees: Trees, wanted: Ints | None = None) -> Rows:
    """Read an array, sparse matrix, table or file. The result has at least the `wanted` or used features."""
    return RowReader(features, trees, wanted).read(rows)


_REFUSES = "which the library version that wrote this model refuses."
_MISSING = (
    f"the value is missing, {_REFUSES} Fill blanks with the number or label that training used for them."
)
_INFINITE = f"the value is infinite as a {{}}, {_REFUSES}"


class RowReader:
    """Reads rows for one model. Its rules are worked out once, so that a single row is quick too."""

    def __init__(self, features: Features, trees: Trees, wanted: Ints | None = None) -> None:
        self._features, self._precision = features, trees.precision
        self._trees = trees
        self._wanted = np.zeros(features.count, dtype=bool)
        asked = trees.used_features if wanted is None else np.asarray(wanted, dtype=np.intp)
        self._derives = bool((asked >= features.count).any())
        if self._derives:  # Derived features are computed all together.
            asked = np.append(asked, np.arange(features.count, features.total))
        self._wanted[features.inputs_of(asked)] = True
        # A library refuses bad values even in the features that no tree reads.
        needed = self._wanted.copy()
        for rejects in (features.rejects_missing, features.rejects_infinity):
            needed |= False if rejects is None else rejects
        needed[[feature for feature in features.refused if feature < features.count]] = True
        needed[[at for at, kind in features.categories.items() if kind.unseen == "error"]] = True
        self._needed = _rules_for(features, np.flatnonzero(needed))

    def read(self, rows: object) -> Rows:
        """The rows' input features, and their derived ones if any is wanted."""
        inputs = self._inputs(rows)
        if not self._derives:
            return inputs
        whole = with_derived(inputs, self._features)
        if self._features.refused:
            first = int(whole.features.searchsorted(self._features.count))
            with located(as_dataset(rows).origin):
                pipeline_rules.check_ranges(whole.values[:, first:], whole.features[first:], self._features)
        return whole

    def map_blocks(self, work: Callable[[Rows], _Result], rows: object) -> list[_Result]:
        """The result of `work` on each block of rows. Derived features can be too many to hold at once."""
        features = self._features
        if not self._derives or features.refused:
            return [work(self.read(rows))]
        inputs = self._inputs(rows)
        width = len(inputs.features) + features.total - features.count
        block = min(max(_VALUES_PER_BLOCK // width // _ROW_MULTIPLE, 1) * _ROW_MULTIPLE, _MOST_BLOCK_ROWS)

        def task(start: int, stop: int) -> list[_Result]:
            return list(map(work, blocks_with_derived(inputs[start:stop], features, block, "F")))

        tasks = map_blocks(task, max(len(inputs), 1), _BLOCKS_PER_TASK * block)
        return [result for results in tasks for result in results]

    def _inputs(self, rows: object) -> Rows:
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
            return self._from_array(rows)
        data = in_memory(as_dataset(rows))
        if data.is_path:
            return Rows.joined(list(map_batches(self._inputs, data, self._features)))
        if isinstance(data.rows, Rows):
            return Rows(in_precision(data.rows.values, self._precision), data.rows.features)
        with located(data.origin):
            return self._from_sparse(data.rows) if hasattr(data.rows, "tocsr") else self._from_table(data)

    def _from_table(self, data: Dataset) -> Rows:
        if isinstance(data.rows, np.ndarray) and data.rows.dtype.kind in "biuf":
            return self._from_array(data.rows)
        from treedump.data.frames import as_table, frame_values

        features, needed = self._features, self._needed.columns
        if features.defaults:
            data = replace(data, rows=pipeline_rules.with_defaults(data.rows, features))
        table = as_table(data, features)
        if isinstance(frame := table.rows, np.ndarray):
            return self._from_array(frame)
        positions = match_columns(table, features, needed)
        values = frame_values(table, features, needed, positions)
        pipeline_rules.check_labels(frame, positions, features)
        if (features.rejects_none or features.needs_none) and pipeline_rules.holds_none(data):
            columns = {
                at: frame.iloc[:, positions[at]]
                for at in sorted((features.rejects_none | features.needs_none) & positions.keys())
            }
            pipeline_rules.read_none(columns, values, needed, features, data.origin.is_arrow)
        if features.scalings:
            kinds = frame.dtypes.tolist()
            types = {feature: kinds[at] for feature, at in positions.items()}
            values = self._widened(values, needed, types, is_numpy=not data.origin.is_arrow)
        return self._finished(values, self._needed)

    def _widened(
        self, values: Floats, columns: Ints, types: Mapping[int, ColumnType], is_numpy: bool = True
    ) -> Floats:
        from treedump.data.float32 import widened

        return widened(values, columns, types, self._features, is_numpy)

    @cached_property
    def _all(self) -> _ReadingRules:
        return _rules_for(self._features, np.arange(self._features.count))

    def _from_array(self, array: NDArray[Any]) -> Rows:
        features = self._features
        matrix = np.ma.filled(array.astype(float), np.nan) if hasattr(array, "mask") else np.asarray(array)
        if matrix.ndim == 1:
            matrix = matrix[:, None] if features.count == 1 and features.complete else matrix[None, :]
        if matrix.ndim != 2:
            raise DataError(f"rows must have two dimensions, not {matrix.ndim}.")
        check_width(matrix.shape[1], features)
        if features.scalings and matrix.dtype.itemsize < 8:
            types = dict.fromkeys(features.scalings, matrix.dtype)
            matrix = self._widened(matrix, np.arange(matrix.shape[1]), types)
        # The kernels read a matrix in place. Only if it must be copied anyway are the other columns left out.
        is_ready = matrix.dtype == self._precision and matrix.flags.c_contiguous and self._needed.is_plain
        if matrix.shape[1] == len(self._needed.columns):
            return self._from_numbers(matrix, self._needed)
        if is_ready and matrix.shape[1] == features.count and self._all.is_plain:
            return self._from_numbers(matrix, self._all)
        return self._from_numbers(matrix.take(self._needed.columns, axis=1), self._needed)

    def _from_sparse(self, matrix: csr_array) -> Rows:
        if matrix.dtype.kind not in "biuf":
            raise DataError(f"the rows must hold real numbers, not {matrix.dtype}.")
        if self._features.rejects_sparse:
            raise DataError(
                "treedump cannot replay how this model reads an absent entry of a sparse matrix: its members "
                "disagree on it, or a step tells it from a zero. Dense rows can be scored."
            )
        check_width(matrix.shape[-1], self._features)
        matrix = matrix.reshape(-1, matrix.shape[-1]).tocsr()
        # Of the columns that no tree reads, only those with a bad value are worth making dense.
        suspects = matrix.indices[~np.isfinite(in_precision(matrix.data, self._precision))]
        wanted = np.flatnonzero(self._wanted)
        rules = _rules_for(self._features, np.union1d(wanted, suspects[suspects < len(self._wanted)]))
        entries = matrix[:, rules.columns].tocoo()
        entries.sum_duplicates()
        if self._features.scalings:
            from treedump.data.float32 import check_sparse

            check_sparse(entries, rules.columns, self._features, self._trees)
        absent = np.nan if self._features.sparse_is_missing else 0
        values = np.full(entries.shape, absent, dtype=np.result_type(entries.dtype, np.float32))
        values[entries.row, entries.col] = entries.data
        rows = self._from_numbers(values, rules)
        # Once they are checked, they go again: every batch of a matrix must give the same features.
        if len(rules.columns) == len(wanted):
            return rows
        return Rows(rows.values.take(rows.positions(wanted), axis=1), wanted)

    def _from_numbers(self, matrix: NDArray[Any], rules: _ReadingRules) -> Rows:
        if self._features.narrows_integers and matrix.dtype.kind in "iu":
            matrix = matrix.astype(np.float32)
        if rules.labelled:
            matrix = matrix.astype(np.float64)
            for position in rules.labelled:
                if pipeline_rules.refuses_infinite_label(feature := rules.columns[position], self._features):
                    pipeline_rules.check_finite(matrix[:, position], feature, self._features)
                matrix[:, position] = array_codes(
                    matrix[:, position], self._features, rules.columns[position]
                )
        return self._finished(matrix, rules)

    def _finished(self, given: Floats, rules: _ReadingRules) -> Rows:
        """Cast, refuse what the library refuses, and apply markers and rounding. `given` is left as it is."""
        if rules.fills is not None:
            given = np.where(np.isnan(given), rules.fills, given)
        features, values = self._features, in_precision(given, self._precision)
        if rules.is_guarded and not np.isfinite(values).all():
            self._refuse(np.isnan(values), features.rejects_missing, rules, _MISSING)
            self._refuse(
                np.isinf(values), features.rejects_infinity, rules, _INFINITE.format(self._precision)
            )
        if features.refused:
            pipeline_rules.check_ranges(given, rules.columns, features)
        if rules.is_plain:
            return Rows(values, rules.columns)
        values = values.copy() if np.may_share_memory(values, given) else values
        if rules.markers is not None:
            low, high = rules.markers
            values[(given >= low) & (given <= high)] = np.nan
        for rounding, positions in rules.roundings.items():
            values[:, positions] = ROUNDINGS[rounding](values[:, positions])
        return Rows(values, rules.columns)

    def _refuse(self, is_bad: Flags, rejects: Flags | None, rules: _ReadingRules, fault: str) -> None:
        if rejects is not None and (refused := is_bad & rejects[rules.columns]).any():
            row, position = divmod(int(refused.argmax()), len(rules.columns))
            raise CellError(row, self._features.name(rules.columns[position]), fault)


@dataclass(frozen=True, eq=False)
class _ReadingRules:
    """The settings of some features, as arrays in the order of their columns."""

    columns: Ints
    is_guarded: bool
    """Whether the library refuses missing or infinite values in any feature."""
    labelled: list[int]
    """The positions at which a numeric array holds labels, not codes."""
    fills: Floats | None
    """What an imputer puts for a blank, or NaN."""
    markers: Floats | None
    """Shape (2, columns): the low and high ends of the range of numbers that mean missing."""
    roundings: dict[str, Ints]
    """The positions of the codes that are rounded in each way."""

    @property
    def is_plain(self) -> bool:
        """Whether numbers pass unchanged."""
        return not (self.labelled or self.roundings) and self.fills is None and self.markers is None


def _rules_for(features: Features, columns: Ints) -> _ReadingRules:
    def by_column(settings: Mapping[int, object], default: object) -> Floats | None:
        if not settings or not len(columns):
            return None
        return np.array([settings.get(feature, default) for feature in columns.tolist()], dtype=np.float64).T

    positions = (
        np.flatnonzero(np.isin(columns, list(features.categories))).tolist() if features.categories else []
    )
    kinds = {position: features.categories[columns[position]] for position in positions}
    roundings = {kind.rounding for kind in kinds.values()} - {"exact"}
    return _ReadingRules(
        columns,
        is_guarded=features.rejects_missing is not None or features.rejects_infinity is not None,
        labelled=[position for position, kind in kinds.items() if array_holds_labels(kind, features)],
        fills=by_column(features.fills, np.nan),
        markers=by_column(features.missing_markers, (np.inf, -np.inf)),
        roundings={one: np.array([at for at in kinds if kinds[at].rounding == one]) for one in roundings},
    )
