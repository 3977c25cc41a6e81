"""Counterfactuals: the least change to a row that gets it another decision.

`decisions` says which levels a row must pass, and `costs` which values it may take. `nearest` searches for
the cheapest such row, with the bound in `gains`. `counterfactuals` asks that for each row, and `editing`
hands the rows back in the caller's own terms.
"""
