"""What a validator measures on rows, for the audit of one model and the comparison of two.

`outcomes` holds the scored rows. `quality` and `curves` say how good the scores are, `groups` how they fall
on protected groups, and `stability` how far rows have moved. `estimates` gives each figure its interval.
"""
