"""Rows of float32, which a scaler computes with in float32.

That rounding can cross a threshold, and often does where thresholds are training values. The folded
thresholds are those of float64, so each value is exchanged for the float64 that scales to the same result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from treedump.data.origin import CellError
from treedump.errors import DataError
from treedump.schema.arrays import Floats, Ints
from treedump.schema.chains import stack
from treedump.schema.features import Features, Scaling, TypeRule
from treedump.schema.preimages import boundaries, falls
from treedump.schema.transforms import Arithmetic, run
from treedump.schema.trees import Trees

if TYPE_CHECKING:
    from pandas.api.extensions import ExtensionDtype
    from scipy.sparse import coo_array

ColumnType: TypeAlias = "np.dtype[Any] | ExtensionDtype"

_DOUBT = np.dtype(np.float16)
"""Stands for a type that the file does not settle. Like float16 itself, it is refused."""
_SPARSE_SLACK = 16 * np.finfo(np.float64).eps
"""A generous bound on the relative gap between dividing and multiplying by a reciprocal."""


def widened(
    values: Floats, columns: Ints, types: Mapping[int, ColumnType], features: Features, is_numpy: bool = True
) -> Floats:
    """`values` with each scaled float32 value exchanged for the float64 that the folded splits route alike.

    `columns` has the feature in each column, and `types` the type that each was given in.
    `is_numpy` is False if those types stand for Polars' or Arrow's.
    """
    by_group = defaultdict(set)
    for feature, scaling in features.scalings.items():
        by_group[scaling.group, scaling.rule].add(types.get(feature))
    matrix_types = {key: _matrix_type(kinds, key[1], is_numpy) for key, kinds in by_group.items()}
    wide = values
    for position, feature in enumerate(columns.tolist()):
        if (found := features.scalings.get(feature)) is None:
            continue
        if found.group is None:
            # NumPy takes the logarithm of a small integer in a small float.
            is_narrow = _is_narrow(types.get(feature), "f", 8) or _is_narrow(types.get(feature), "biu", 4)
            kind = _DOUBT if is_narrow else np.dtype(np.float64)
        else:
            kind = matrix_types[found.group, found.rule]
        if kind == np.float64:
            continue
        if not found.steps or kind != np.float32:
            raise _too_narrow(feature, types, features)
        wide = values.astype(np.float64) if wide is values else wide
        if (equivalents := _float64_equivalents(wide[:, position], found)) is None:
            raise _too_narrow(feature, types, features)
        wide[:, position] = equivalents
    return wide


def _is_narrow(dtype: ColumnType | None, kinds: str, size: int) -> bool:
    """Whether a type of NumPy or pandas is of one of these kinds, with fewer bytes than `size`."""
    dtype = getattr(getattr(dtype, "categories", None), "dtype", getattr(dtype, "subtype", dtype))
    return dtype is not None and dtype.kind in kinds and getattr(dtype, "itemsize", size) < size


def _matrix_type(types: set[ColumnType | None], rule: TypeRule, is_numpy: bool) -> np.dtype[Any]:
    """The type that scikit-learn computes in, for columns of these types. None is an absent column."""
    if not any(_is_narrow(kind, "f", 8) for kind in types):
        return np.dtype(np.float64)
    plain = [kind for kind in types if is_numpy and isinstance(kind, np.dtype) and kind.kind in "biuf"]
    if len(plain) == len(types) and (rule == "direct" or len(types) == 1):
        return np.result_type(*plain)
    if rule == "direct":
        # Text, categories, nullable types and Polars' all become float64. pandas' sparse types do not.
        is_wide = not any(kind is None or hasattr(kind, "subtype") for kind in types)
    else:
        is_wide = rule == "joined" and np.result_type(np.float32, *plain) == np.float64
    return np.dtype(np.float64) if is_wide else _DOUBT


def _too_narrow(feature: int, types: Mapping[int, ColumnType], features: Features) -> DataError:
    """The error for a type that cannot be replayed. It names the column of the group that has that type."""
    group = features.scalings[feature].group
    peers = (at for at, one in features.scalings.items() if group is not None and one.group == group)
    narrow = next((at for at in (feature, *peers) if _is_narrow(types.get(at), "f", 8)), feature)
    return DataError(
        f"the column {features.name(narrow)!r} is {types.get(narrow)}, and treedump cannot replay how the "
        "pipeline would round that. Give that column as float64, to get the pipeline's answers for float64."
    )


def check_sparse(entries: coo_array, columns: Ints, features: Features, trees: Trees) -> None:
    """Refuse the entries of a COO matrix that a scaler might round across a threshold.

    A scaler multiplies a sparse matrix by a reciprocal, where the folded thresholds assume that it divides.
    """
    if _is_narrow(entries.dtype, "f", 8):
        raise _too_narrow(min(features.scalings), dict.fromkeys(features.scalings, entries.dtype), features)
    scaled = trees.splits[np.isin(trees.feature[trees.splits], list(features.scalings))]
    # Complex numbers sort by their real part, the feature, and then by their imaginary part.
    finite = scaled[np.isfinite(trees.threshold[scaled])]
    thresholds = np.sort(trees.feature[finite] + 1j * trees.threshold[finite])
    places, slack = columns[entries.col] + 1j * entries.data, 1j * np.abs(entries.data) * _SPARSE_SLACK
    is_near = thresholds.searchsorted(places - slack) != thresholds.searchsorted(places + slack)
    if (is_near := is_near & np.isfinite(entries.data)).any():
        first = int(is_near.argmax())
        fault = "the value is at a threshold, where sparse rows are scaled differently. Give dense rows."
        raise CellError(int(entries.row[first]), features.name(columns[entries.col[first]]), fault)


@np.errstate(all="ignore")
def _float64_equivalents(values: Floats, scaling: Scaling) -> Floats | None:
    """The float64 inputs that come out of the scaling as these float32 ones do. None if one has none."""
    scaled = values if scaling.fill is None else np.where(np.isnan(values), np.float32(scaling.fill), values)
    for operation, _, operand in scaling.steps:
        scaled = Arithmetic(operation, operand).apply(scaled).astype(np.float32)
    is_finite, found = np.isfinite(scaled), values.astype(np.float64)
    chain = stack([[Arithmetic(operation, operand) for operation, operand, _ in scaling.steps]])
    results = scaled[is_finite].astype(np.float64)
    lasts = boundaries(chain, np.zeros(len(results), dtype=int), results, "float64")
    # Of a chain that falls, the search finds the last input whose result is too high.
    is_falling = falls(chain).any()
    found[is_finite] = np.nextafter(lasts, np.inf) if is_falling else lasts
    if scaling.zero != "below" and (is_zero := scaled == 0).any() and run(chain, found[is_zero][:1])[0] != 0:
        if scaling.zero == "alone":
            return None
        found[is_zero] = np.nextafter(found[is_zero], -np.inf if is_falling else np.inf)
    return found
