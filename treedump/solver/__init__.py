"""Questions about all of a model's inputs, asked of the grid in `space`.

`search` is the one exact search over boxes, and `random_search` the one that only looks. `moves` asks whether
a sum of trees can fall as one feature grows. `equivalence` asks whether two models are one, once
`normal_form` and `terms` have written their difference as a sum of trees.
"""
