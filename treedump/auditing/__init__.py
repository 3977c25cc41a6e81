"""The audit of one model: checks, their findings, and a verdict.

Start at `audit`, which lists the `checks` and runs them. Each check gets a `Subject` (the model and the
`policy`) and, if the user gave rows, their `Profile`. It yields the results that `findings` defines. The
other modules hold what several checks share.
"""
