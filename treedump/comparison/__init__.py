"""Compare two models of any formats.

`matching` pairs their features, and `shared_grid` is the grid of their inputs, less its `exclusions`. The
solver tries to prove the models equal on it. Where that fails, `gaps` looks for rows that score differently.
`comparison` gives the verdict, and `changes` adds what a reviewer wants to know then.
"""

from treedump.comparison.changes import Diff
from treedump.comparison.comparison import Comparison, compare

__all__ = ["Comparison", "Diff", "compare"]
