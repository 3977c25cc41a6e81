"""Questions about all of a model's inputs, asked of the grid in `space`. Start reading at `search`.

From the bottom up:

- `cell_trees` turns splits into sets of cells, and `layout` lists each leaf's conditions in a `leaf_table`.
  `tolls` bounds such a table's sum within a box, with the help of `focus`, `ledger` and `reaching`. `sums`
  wraps all that.
- `search` is the branch and bound, for one of the `goals`. `scores` makes the goal for a model's score, from
  what `forms` knows of its output steps. `random_search` only looks, and proves nothing.
- `extremes` and `monotonicity` are the questions; `two_sides` sets a model against itself for them. `bounds`
  answers in the caller's terms, and `advice` finds counterfactuals.
- `equivalence` asks whether two models are one, once `normal_form` and `terms` have written their difference
  as a sum of trees. It shows pairs of trees to be equal with the quick walk in `constancy`.
"""
