"""Fold preprocessing into the splits, exactly, so that the trees read the caller's own features.

A scaler moves thresholds (`numeric_splits`), an encoder makes category sets (`label_splits`), and an imputer
sets the missing side. An encoded column that cannot be folded is computed as a derived feature (`deriving`).
One that cannot be computed either is *stuck*, and blocks prediction (`unfoldable`). Start reading at
`rewrite.fold`. The *inner* model is the one that was fitted on the encoded columns.
"""
