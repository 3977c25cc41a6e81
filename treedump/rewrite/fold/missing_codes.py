"""Find the codes, such as -1 or "?", that a pipeline's steps take for a missing value.

Folding loses them where every split treats the code just as it treats its neighbours, and where they only
reach a derived feature. Scores do not need them then, but advice about a row must not change such a value.
"""

import math
from collections.abc import Iterator

from treedump.schema.categories import Label
from treedump.schema.features import Features
from treedump.schema.transforms import Arithmetic, EncodedColumn, Preprocessing, Reject, Replace, is_missing


def missing_codes(outer: Preprocessing, inner: Features) -> dict[int, tuple[Label, ...]]:
    """The codes of each input feature: those of the preprocessing, and those of the model behind it."""
    columns = [
        column.then(*(Replace(code, math.nan) for code in inner.missing_codes.get(position, ())))
        for position, column in enumerate(outer.columns)
    ]
    found: dict[int, dict[Label, None]] = {}
    for column in (*columns, *(one for mixing in outer.mixings for one in mixing.columns)):
        for code in _replaced_values(column) if column.feature < outer.count else ():
            found.setdefault(column.feature, {})[code] = None
    return {feature: tuple(codes) for feature, codes in found.items()}


def _replaced_values(column: EncodedColumn) -> Iterator[Label]:
    """The single values that a column's steps replace, while those are still as the caller gave them."""
    for step in column.steps:
        if isinstance(step, Replace):
            if step.up_to is None and not is_missing(step.old):
                yield step.old
        elif not (isinstance(step, Reject) or (isinstance(step, Arithmetic) and step.operation == "cast")):
            return
