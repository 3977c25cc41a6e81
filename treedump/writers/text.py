"""Numbers and names as the text that a target's own reader accepts."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treedump.schema import Floats, Ints
from treedump.schema.thresholds import cast


def short_floats(values: Floats) -> Floats:
    """Round to float32, and give the float64 values that print as those do, in nine digits at most.

    JSON has no infinity, so that becomes a number that overflows float32.
    """
    text = pa.array(cast(values, "float32").astype(np.float32)).cast(pa.string())
    return np.asarray(np.clip(text.cast(pa.float64()).to_numpy(), -1e39, 1e39))


def joined(values: Floats | Ints, offsets: Ints) -> list[str]:
    """Each of the lists that `offsets` marks out, as numbers between spaces that read back exactly."""
    text = pa.array(values).cast(pa.large_string())
    lists = pa.LargeListArray.from_arrays(offsets, text)
    return list(pc.binary_join(lists, pa.scalar(" ", pa.large_string())).to_pylist())


def respelled(names: Sequence[str], forbidden: str) -> list[str]:
    """The names with an underscore for each character of the regex class `forbidden`, still distinct."""
    pattern, taken, result = re.compile(f"[{forbidden}]|^$"), set(names), []
    for name in names:
        if (new := pattern.sub("_", name)) != name:
            while new in taken:
                new += "_"
            taken.add(new)
        result.append(new)
    return result
