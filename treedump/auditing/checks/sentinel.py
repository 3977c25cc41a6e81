"""A code for "unknown", such as -999, that the trees treat as a very low or very high value.

Say that ages run from 18 to 80, and an unknown age was written as -999. There are three places to see it:

1. In the user's rows: the lowest age is -999, it repeats, and it is far from all the other ages.
2. In the training range, if the file records one: that starts at -999.
3. In the thresholds. A library puts a threshold on a value, or halfway between two neighbouring values. So
   the split that parts -999 from 18 lies at -999 or near -490, far from the other thresholds on age.

The first is an observation and the others are hints. A code leaves no trace in the file if no split parts it
from the lowest real values. The constants are conventions, held in place by tests/auditing/test_planted.py,
which must find planted codes, and test_healthy.py, which must raise no alarm on healthy models.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from treedump.auditing.findings import Certainty, Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Floats, Ints

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
CODES = np.outer([*_NINES, 998, 9998, 99998, 999.9, 9999.9, 2**31 - 1], [-1, 1]).ravel()
"""The usual codes, with either sign. -1 and 0 are codes too, but are real values far more often."""
_CODES_IN_FLOAT32 = frozenset(CODES.astype(np.float32).tolist())
FAR_SPANS = 3
"""A value is far from the others if the gap to them is this many times their whole span."""
FEWEST_ROWS = 5
"""A code repeats, and an outlier does not. So it must be in this many of the user's rows..."""
LEAST_SHARE = 0.01
"""...or in this share of the training rows."""
_NEAR_CODE = 1 / 4
"""A threshold beyond this fraction of a code is nearer to halfway (1/2) than to ordinary values (about 0)."""


def sentinel(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """Yield a finding for each numeric feature that is split on and shows a code."""
    ranks = count()
    for slot in np.flatnonzero(~subject.is_discrete).tolist():
        if not len(subject.thresholds[slot]):
            continue
        if profile and (code := _code_in_rows(subject, profile, slot)):
            yield _finding_with_rows(subject, slot, code, "observed", next(ranks))
        elif code := _code_in_training_range(subject, slot) or _code_in_thresholds(subject, slot):
            yield _finding_with_rows(subject, slot, code, "hint", next(ranks))
    if profile is None:
        yield Unchecked(
            check="sentinel",
            reason='A code for "unknown", such as -999, may leave no trace in the model\'s thresholds.',
            remedy="Give recent rows with --data.",
        )


def sentinel_in_rows(subject: Subject, profile: Profile, slot: int) -> Finding | None:
    """The finding for an input that need not have splits, if the user's rows hold a code in it."""
    code = None if subject.is_discrete[slot] else _code_in_rows(subject, profile, slot)
    # An imputer may write the code on purpose, so it counts only where the caller wrote it.
    if code is None or not (profile.given(int(subject.features[slot])) == code).any():
        return None
    return _finding(subject.name(slot), code, "observed")


def _is_code(value: float) -> bool:
    return abs(value) <= CODES.max() + 1 and float(np.float32(value)) in _CODES_IN_FLOAT32


def _is_far(value: float, others: Floats) -> bool:
    gap = max(others.min() - value, value - others.max())
    return bool(gap > FAR_SPANS * np.ptp(others))


def _stands_out(code: float, others: Floats) -> bool:
    """Whether a code is far from the other values, or is the only negative one."""
    return len(others) > 0 and (_is_far(code, others) or code < 0 <= others.min())


def _code_in_rows(subject: Subject, profile: Profile, slot: int) -> float | None:
    """The lowest or highest value in the user's rows, if it is a code that repeats and stands out."""
    # These are the values as the splits see them: a code that the model itself reads as missing is no fault.
    values = profile.counts.sample.seen[:, profile.place(int(subject.features[slot]))]
    if not len(values := values[np.isfinite(values)]):
        return None
    for end in filter(_is_code, (float(values.min()), float(values.max()))):
        others = values[values != end]
        if len(values) - len(others) >= FEWEST_ROWS and _stands_out(end, others):
            return end
    return None


def _code_in_training_range(subject: Subject, slot: int) -> float | None:
    """An end of the recorded training range, if it is a code that stands out from the thresholds."""
    training_range = subject.model.training.ranges.get(int(subject.features[slot]), ())
    for end in filter(_is_code, training_range):
        # LightGBM writes a threshold at zero as ±1e-35, which must not count as a negative value.
        thresholds = subject.thresholds[slot].round(30)
        # The outermost threshold may be the one that parts the code from the rest, so it is left out.
        others = thresholds[1:] if end < 0 else thresholds[:-1]
        if end < 0 and not len(others):
            return end  # The feature's only split sets a negative code apart.
        # One other threshold has no span to measure "far" by, but it can show that the rest are not negative.
        if (end < 0 or len(others) > 1) and _stands_out(end, others):
            return end
    return None


def _code_in_thresholds(subject: Subject, slot: int) -> float | None:
    """A code that explains the feature's far-out thresholds, if enough training rows lay beyond them."""
    thresholds = subject.thresholds[slot]
    for code in CODES[abs(CODES) * _NEAR_CODE < abs(thresholds).max()].tolist():
        is_near_code = thresholds / code > _NEAR_CODE
        outer, others = thresholds[is_near_code], thresholds[~is_near_code]
        if len(outer) and len(others) > 1 and all(_parts_code(one, code, others) for one in outer.tolist()):
            splits = subject.splits_on(slot)
            if _sets_many_rows_apart(
                subject, splits[np.isin(subject.model.trees.threshold[splits], outer)], code
            ):
                return float(code)
    return None


def _parts_code(threshold: float, code: float, others: Floats) -> bool:
    """Whether a threshold is far from the `others`, and on the code or halfway to an ordinary value."""
    neighbour = 2 * threshold - code  # If the threshold is halfway, this is the value on its other side.
    span = others[-1] - others[0]
    is_halfway = others[0] - span <= neighbour <= others[-1] + span
    is_on_code = abs(threshold - code) <= 1e-6 * abs(code)  # To within float32 rounding.
    return (is_halfway or is_on_code) and _is_far(threshold, others)


def _sets_many_rows_apart(subject: Subject, splits: Ints, code: float) -> bool:
    """Whether `LEAST_SHARE` of the training rows went to the code's side of any of these splits."""
    trees, cover = subject.model.trees, subject.cover
    on_code_side = cover[trees.left[splits] if code < 0 else trees.right[splits]]
    in_tree = cover[trees.roots[trees.tree[splits]]]
    # In a column that is mostly blank, the blanks alone can fill the side of a single outlier.
    takes_blanks = trees.missing_left[splits] == (code < 0)
    may_be_blanks = takes_blanks & (on_code_side > cover[splits] / 2)
    return bool(((on_code_side >= LEAST_SHARE * in_tree) & ~may_be_blanks).any())


def _finding(name: str, code: float, certainty: Certainty) -> Finding:
    where = "in the given rows" if certainty == "observed" else "in training, to judge by the file"
    return Finding(
        check="sentinel",
        severity="warning",
        certainty=certainty,
        message=f"{name!r} has the value {code:.10g} {where}, far from its other values. "
        'If that is a code for "unknown", the model takes it for a real value, '
        "and may score a blank differently.",
        features=(name,),
        details={"value": code},
    )


def _finding_with_rows(subject: Subject, slot: int, code: float, certainty: Certainty, rank: int) -> Finding:
    """The finding, with one row that holds the code and one that holds an ordinary value."""
    trees, splits, name = subject.model.trees, subject.splits_on(slot), subject.name(slot)
    code_side = 0 if code < 0 else -1
    outermost = splits[trees.threshold[splits] == subject.thresholds[slot][code_side]]
    rows, effect = subject.rows_across_split(int(outermost[trees.depth[outermost].argmin()]), rank)
    if rows:
        rows[code_side][name] = code
    finding = replace(_finding(name, code, certainty), rows=rows, effect=effect)
    # An imputer that fills blanks with the code is meant to: blanks then go the code's way at every split.
    if subject.model.features.encoding is not None and (trees.missing_left[splits] == (code < 0)).all():
        message = (
            f"{name!r} has the value {code:.10g}, far from its other values. "
            "A blank is scored in the same way, as when an imputer writes that value on purpose."
        )
        return replace(finding, severity="info", message=message)
    return finding
