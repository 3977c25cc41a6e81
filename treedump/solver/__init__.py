"""Exact answers about all of a model's inputs: bounds, monotonicity, equivalence and counterfactuals.

`space` cuts each feature into *cells*, within which no split can tell values apart. A feature's position in
that grid is its *slot*, a *row* has one cell for each slot, and a *box* has a set of cells for each. The grid
is finite, so a statement about all its rows is a statement about all inputs. But it is far too large to try.

Nearly every question becomes the same one: **how high can this sum of trees get?**

    question                            the sum
    the highest score                   the model's trees; negated, for the lowest
    the largest move by one feature     the model less a copy that reads that feature from a second slot
    does the score ever fall with x?    the model less a copy that reads x one cell higher: is it above 0?
    the largest gap between two models  one model less the other
    a counterfactual                    the model's trees, over just the rows that cost little to reach

For example, take A = (3 if age < 30, else 0) and B = (0 if age < 40, else 2 with a loan and 4 without). Age
has the cells "under 30", "30 to 40" and "40 and over". The best leaves add up to 7, but no row reaches both.
`tolls` makes the trees agree on age, which lowers the bound to 4, and points to the row (40 and over, no
loan). Real prediction gives 4 there, so 4 is proved. Had a gap remained between the row and the bound,
`search` would have halved the box, and done the same in each half.

Read the modules in this order:

1. `search` is that branch and bound. It maximises one of the `goals`, which are functions of `sums`.
2. `leaf_table` is how a sum is stored. `summing` chooses its trees, and `layout` writes it from `cell_trees`.
3. The kernels bound a sum in one box, from the `focus` of what still matters there: `tolls` in general, with
   its `ledger` and with `cuts` to say where to halve, and `gains` under a limit on cost.
4. `scores` makes the goal for a model's score, from what `forms` knows of its output steps. `two_sides` sets
   a model against its copy.
5. The questions are in `extremes`, `monotonicity` and `advice`, and `bounds` answers in the caller's terms.
   `random_search` climbs hills, which finds good rows quickly and proves nothing.
6. `equivalence` is a method of its own, since a copy's trees mostly match one to one. `normal_form` and
   `terms` write the difference of two models, and `constancy` shows that pairs of trees cancel.

A value that is *found* always comes from real prediction. Only a *bound* rests on the code here.
"""
