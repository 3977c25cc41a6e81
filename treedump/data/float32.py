"""Rows of float32, which a scaler computes with in float32.

That rounding can cross a threshold, and often does where thresholds are training values. The folded
thresholds are those of float64, so each value is exchanged for the float64 that scales to the same result.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from treedump.errors import DataError
from treedump.schema.arrays import Floats, Ints
from treedump.schema.features import Features, Scaling
from treedump.schema.preimages import boundaries
from treedump.schema.transforms import Arithmetic, stack


def widened(values: Floats, columns: Ints, types: Mapping[int, Any], features: Features) -> Floats:
    """Rows of the features in `columns`, as the folded splits need them. They were given in `types`."""
    by_group = defaultdict(set)
    for feature, scaling in features.scalings.items():
        by_group[scaling.group].add(types.get(feature))
    group_types = {group: _common_type(kinds) for group, kinds in by_group.items()}
    wide = values
    for position, feature in enumerate(columns.tolist()):
        if (found := features.scalings.get(feature)) is None:
            continue
        # NumPy takes the logarithm of a small integer in a small float.
        kind = (
            _common_type({types.get(feature), np.dtype("f2")})
            if found.group is None
            else group_types[found.group]
        )
        if kind.kind != "f" or kind.itemsize >= 8:
            continue
        if not found.steps or kind != np.float32:
            raise DataError(
                f"the pipeline would compute with {features.name(feature)!r} in {kind}, whose rounding "
                "treedump cannot replay here. Give that column as float64, for the answers in float64."
            )
        wide = values.astype(np.float64) if wide is values else wide
        wide[:, position] = _stand_ins(wide[:, position], found)
    return wide


def _common_type(types: set[Any]) -> np.dtype[Any]:
    is_plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in types)
    return np.result_type(*types) if is_plain else np.dtype(np.float64)


@np.errstate(all="ignore")
def _stand_ins(values: Floats, scaling: Scaling) -> Floats:
    """The float64 inputs that come out of the scaling as these float32 ones do."""
    scaled = values if scaling.fill is None else np.where(np.isnan(values), np.float32(scaling.fill), values)
    for operation, _, operand in scaling.steps:
        scaled = Arithmetic(operation, operand).apply(scaled).astype(np.float32)
    is_finite, found = np.isfinite(scaled), values.astype(np.float64)
    chain = stack([[Arithmetic(operation, operand) for operation, operand, _ in scaling.steps]])
    results = scaled[is_finite].astype(np.float64)
    found[is_finite] = boundaries(chain, np.zeros(len(results), dtype=int), results, "float64")
    return found
