"""Counterfactuals: the cheapest change to a row that gets it another decision.

`decisions` says which level a score must pass, and `costs` which values each feature may take at what cost.
`nearest` searches exactly for the cheapest row of cells that passes, and `trial` looks for one where no bound
holds. `counterfactuals` asks that for each row, and `editing` hands the rows back in the caller's own terms.
"""
