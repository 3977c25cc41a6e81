"""Compare two models of any formats.

`matching` pairs their features, and `shared_grid` is the grid of the inputs that both accept; `exclusions`
lists what that leaves out. The solver tries to prove the models equal on that grid (solver/equivalence.py has
the method and a worked example). Where that fails, `gaps` looks for rows that score differently, and
`comparison` gives the verdict. `changes` adds what a reviewer wants to know next: the `largest_gap`, the
`movement` of scores on given rows, and each model's performance on them (`challenge`). `trial` tests a
converted file that cannot be read back.
"""

from treedump.comparison.changes import Diff
from treedump.comparison.comparison import Comparison, compare

__all__ = ["Comparison", "Diff", "compare"]
