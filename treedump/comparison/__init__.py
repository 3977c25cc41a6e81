"""Compare two models of any formats.

`matching` pairs their features, and `space` is the grid of their inputs: `cells` cuts each feature's values,
and `axes` reads them with both models. `normal` moves weights and scales into the leaves. `proof` pairs the
trees, which `walk` takes through the grid together. Where that fails, `search` looks for rows that score
differently. `comparison` gives the verdict, and `changes` adds what a reviewer wants to know then.
"""

from treedump.comparison.changes import Diff, diff
from treedump.comparison.comparison import Comparison, compare

__all__ = ["Comparison", "Diff", "compare", "diff"]
