"""A code for "unknown", such as -999, that the trees treat as a very low or very high value."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from treedump.auditing.findings import Certainty, Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Floats

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
CODES = np.outer([*_NINES, 998, 9998, 99998, 999.9, 9999.9, 2**31 - 1], [-1, 1]).ravel()
"""-1 and 0 are codes too, but are real values far more often."""
SPANS = 3
"""A value is far from the others if it lies this many times their span beyond them."""
FEWEST_ROWS, LEAST_SHARE = 5, 0.01
"""A code repeats, and an outlier does not: in this many given rows, or this share of training rows."""


def sentinel(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    ranks = count()
    for slot in np.flatnonzero(~subject.is_discrete).tolist():
        if not len(subject.thresholds[slot]):
            continue
        if profile and (code := _in_rows(subject, profile, slot)):
            yield _finding(subject, slot, code, "observed", next(ranks))
        elif code := _in_training_range(subject, slot) or _in_thresholds(subject, slot):
            yield _finding(subject, slot, code, "hint", next(ranks))
    if profile is None:
        yield Unchecked(
            check="sentinel",
            reason="A code for unknown, such as -999, may leave no trace in the thresholds.",
            remedy="Give recent rows with --data.",
        )


def _is_code(value: float) -> bool:
    return bool((CODES.astype(np.float32) == np.float32(value)).any())


def _is_far(value: float, others: Floats) -> bool:
    return bool(max(others.min() - value, value - others.max()) > SPANS * np.ptp(others))


def _stands_out(code: float, others: Floats) -> bool:
    """Whether a code is far from the other values, or is the only negative one."""
    return len(others) > 0 and (_is_far(code, others) or code < 0 <= others.min())


def _in_rows(subject: Subject, profile: Profile, slot: int) -> float | None:
    # As the splits see them: a value that the model itself reads as missing is no fault.
    values = profile.counts.sample.seen[:, profile.place(int(subject.features[slot]))]
    values = values[np.isfinite(values)]
    for end in (float(values.min()), float(values.max())) if len(values) else ():
        others = values[values != end]
        if _is_code(end) and len(values) - len(others) >= FEWEST_ROWS and _stands_out(end, others):
            return end
    return None


def _in_training_range(subject: Subject, slot: int) -> float | None:
    thresholds = subject.thresholds[slot]
    for end in subject.model.training.ranges.get(int(subject.features[slot]), ()):
        # The outermost threshold may be the one that parts the code from the rest. Zero is written as ±1e-35.
        others = (thresholds[1:] if end < 0 else thresholds[:-1]).round(30)
        if (
            _is_code(end)
            and (len(others) > 1 or end < 0)
            and _stands_out(end, others if len(others) else np.zeros(1))
        ):
            return end
    return None


def _in_thresholds(subject: Subject, slot: int) -> float | None:
    """Libraries put a threshold on a value or halfway to the next, so a code leaves one far from the rest."""
    trees, splits, thresholds = subject.model.trees, subject.splits_on(slot), subject.thresholds[slot]
    for code in CODES[abs(CODES) < 4 * abs(thresholds).max()].tolist():
        is_stray = thresholds / code > 1 / 4  # Nearer to halfway than to zero.
        strays, others = thresholds[is_stray], thresholds[~is_stray]
        if not len(strays) or len(others) < 2 or not all(_is_far(stray, others) for stray in strays):
            continue
        # If a stray is halfway from an ordinary value, that value is within a span of the other thresholds.
        is_halfway = abs(2 * strays - code - (others[0] + others[-1]) / 2) <= 1.5 * np.ptp(others)
        if not (is_halfway | np.isclose(strays, code, rtol=1e-6)).all():
            continue
        parting = splits[np.isin(trees.threshold[splits], strays)]
        beyond, whole = (
            subject.cover[trees.left[parting] + (code > 0)],
            subject.cover[trees.roots[trees.tree[parting]]],
        )
        # In a column that is mostly blank, the blanks alone can fill an outlier's side.
        may_be_blanks = (trees.missing_left[parting] == (code < 0)) & (beyond > subject.cover[parting] / 2)
        if ((beyond >= LEAST_SHARE * whole) & ~may_be_blanks).any():
            return float(code)
    return None


def _finding(subject: Subject, slot: int, code: float, certainty: Certainty, rank: int) -> Finding:
    trees, splits, name = subject.model.trees, subject.splits_on(slot), subject.name(slot)
    end = 0 if code < 0 else -1
    outermost = splits[trees.threshold[splits] == subject.thresholds[slot][end]]
    rows, effect = subject.rows_across_split(int(outermost[trees.depth[outermost].argmin()]), rank)
    if rows:
        rows[end][name] = code
    # An imputer that fills blanks with the code is meant to: blanks then go the code's way at every split.
    is_imputed = (
        subject.model.features.encoding is not None and (trees.missing_left[splits] == (code < 0)).all()
    )
    advice = (
        "A blank is scored in the same way."
        if is_imputed
        else "If that stands for unknown, the model takes it for a real value, and a blank may differ."
    )
    return Finding(
        check="sentinel",
        severity="info" if is_imputed else "warning",
        certainty=certainty,
        message=f"{name!r} has the value {code:.10g}, far from its others. {advice}",
        features=(name,),
        effect=effect,
        rows=rows,
        details={"value": code},
    )
