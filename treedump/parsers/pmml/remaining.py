"""The values of one feature that can still come, once some tests have turned out one way."""

import math
from typing import NamedTuple

from treedump.parsers.predicates import Predicate


class Remaining(NamedTuple):
    """The present values that are in `only` (if given), not in `without`, and from `low` to `high`.

    It may hold more values than can come, and never fewer.
    """

    only: frozenset[float] | None = None
    without: frozenset[float] = frozenset()
    low: float = -math.inf
    high: float = math.inf

    def given(self, test: Predicate, outcome: bool) -> "Remaining | None":
        """Return the values for which the test has this outcome, or None if there are none."""
        only, without, low, high = self
        if only is None and test.members is not None and outcome == test.start:
            return Remaining(None, without | test.members, low, high)
        if only is not None and test.members is not None:
            kept = only - test.members if outcome == test.start else only & test.members
            return Remaining(kept) if kept else None
        if only is not None or test.members is not None:
            candidates = (test.members or frozenset()) - without if only is None else only
            kept = frozenset(one for one in candidates if low <= one <= high and test.holds(one) == outcome)
            return Remaining(kept) if kept else None
        starts = (-math.inf, *(math.nextafter(edge, math.inf) for edge in test.edges))
        pieces = list(zip(starts, (*test.edges, math.inf), strict=True))[outcome != test.start :: 2]
        pieces = [
            (max(first, low), min(last, high)) for first, last in pieces if first <= high and last >= low
        ]
        return Remaining(None, without, pieces[0][0], pieces[-1][1]) if pieces else None

    def simplified(self, test: Predicate) -> Predicate:
        """Return the test without the edges that lie outside these values."""
        edges = tuple(edge for edge in test.edges if self.low <= edge < self.high)
        return test._replace(start=test.holds(self.low), edges=edges)
