"""Splits that single out a code for "unknown", such as -999, and treat it as a very low or high value."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from treedump.auditing.findings import Certainty, Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Floats, Ints, Trees

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
SENTINELS = np.array(
    [sign * size for size in (*_NINES, 998, 9998, 99998, 999.9, 9999.9, 2**31 - 1) for sign in (-1, 1)]
)
FEWEST_ROWS = 5
LEAST_SHARE = 0.01
_FEWEST_HALFWAY = 3


def sentinel(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    model, ranks = subject.model, count()
    for slot in np.flatnonzero(~subject.is_discrete).tolist():
        feature, thresholds = int(subject.features[slot]), subject.thresholds[slot]
        if not len(thresholds):
            continue
        if profile and (value := _in_data(profile.given(feature), thresholds)):
            yield _finding(subject, slot, value, "observed", next(ranks))
        elif value := (
            _in_range(model.training.ranges.get(feature), thresholds)
            or _in_splits(model.trees, subject.splits_on(slot), thresholds)
            or _under_large_values(subject, slot)
        ):
            yield _finding(subject, slot, value, "hint", next(ranks))
    if profile is None and model.provenance.strict_thresholds:
        yield Unchecked(
            check="sentinel",
            reason="A threshold may lie on the lowest real value, and then shows nothing of a code below it.",
            remedy="Give recent rows with --data.",
        )


def _finding(subject: Subject, slot: int, value: float, certainty: Certainty, rank: int) -> Finding:
    trees, splits, name = subject.model.trees, subject.splits_on(slot), subject.name(slot)
    end = 0 if value < 0 else -1
    outermost = splits[trees.threshold[splits] == subject.thresholds[slot][end]]
    rows, effect = subject.rows_across_split(int(outermost[trees.depth[outermost].argmin()]), rank)
    if rows:
        rows[end][name] = value
    return Finding(
        check="sentinel",
        severity="warning",
        certainty=certainty,
        message=f"Splits on {name!r} single out {value:.10g}, far from its other values. "
        "If that stands for unknown, the model takes it for a real value, and a blank may differ.",
        features=(name,),
        effect=effect,
        rows=rows,
        details={"value": value},
    )


def _under_large_values(subject: Subject, slot: int) -> float | None:
    """Beside values in the thousands, deep splits halfway to -999 land anywhere above -499.5.

    The upper ones all land close to that, halfway to one of the smallest real values.
    """
    trees, splits = subject.model.trees, subject.splits_on(slot)
    lowest = subject.thresholds[slot][0]
    value = next((value for value in (-999.0, -9999.0) if 0.4 <= lowest / value <= 0.5), None)
    if value is None:
        return None
    negative = splits[trees.threshold[splits] < 0]
    halfway = negative[trees.threshold[negative] <= 0.4 * value]
    is_favoured = subject.cover[halfway].sum() > 0.75 * subject.cover[negative].sum()
    return value if is_favoured and len(halfway) >= _FEWEST_HALFWAY else None


def _is_apart(value: float, low: float, high: float) -> bool:
    """Whether a value is far from the others, which lie from `low` to `high`, or is the only negative one."""
    return max(low - value, value - high) > 3 * (high - low) or (value < 0 and low >= -1e-30)


def _nearest(value: float) -> float | None:
    matches = SENTINELS[np.isclose(SENTINELS, value, rtol=2e-7, atol=0)]
    return float(matches[0]) if len(matches) else None


def _in_data(values: Floats, thresholds: Floats) -> float | None:
    values = values[np.isfinite(values)]
    for end in (values.min(), values.max()) if len(values) else ():
        others = values[values != end]
        if (
            (found := _nearest(float(end))) is None
            or len(values) - len(others) < FEWEST_ROWS
            or len(others) < FEWEST_ROWS
        ):
            continue
        # Where the model has never seen the value, its outermost threshold is just as close. Ask for one
        # that leaves nearly all the other values on the far side.
        cut_off = np.mean(others <= thresholds[0]) if found < 0 else np.mean(others > thresholds[-1])
        is_beyond = found <= thresholds[0] if found < 0 else found > thresholds[-1]
        if is_beyond and cut_off <= 0.05 and _is_apart(found, others.min(), others.max()):
            return found
    return None


def _in_range(training_range: tuple[float, float] | None, thresholds: Floats) -> float | None:
    for end in training_range or ():
        if (found := _nearest(end)) is not None:
            others = thresholds[1:] if found < 0 else thresholds[:-1]
            if _is_apart(found, others[0], others[-1]) if len(others) > 2 else found < 0:
                return found
    return None


def _in_splits(trees: Trees, splits: Ints, thresholds: Floats) -> float | None:
    """A sentinel that the thresholds point to, if more rows hold it than a long tail's last few."""
    candidates = SENTINELS[abs(SENTINELS) <= 4 * abs(thresholds).max()].tolist()
    found = next((value for value in candidates if _points_to(thresholds, value)), None)
    if found is None or trees.cover is None:
        return found
    strays = splits[trees.threshold[splits] / found > 1 / 4]
    beyond = trees.left[strays] + (found > 0)
    is_many = trees.cover[beyond] >= LEAST_SHARE * trees.cover[trees.roots[trees.tree[strays]]]
    return found if (is_many & (trees.count is None or trees.count[beyond] >= FEWEST_ROWS)).any() else None


def _points_to(thresholds: Floats, value: float) -> bool:
    """Whether some thresholds lie on the value or halfway to it, and all the rest far off."""
    is_stray = thresholds / value > 1 / 4
    strays, others, size = thresholds[is_stray] / value, thresholds[~is_stray], abs(value)
    if not len(strays) or strays.max() > 1 + 1e-6 or (len(others) < 3 and value > -999):
        return False
    low, high = others[[0, -1]] if len(others) else (0.0, 0.0)
    if (high if value > 0 else -low) >= strays.min() * size / 5 or not _is_apart(value, low, high):
        return False
    # A long tail could end near any large number, and percentages near 99, which is a code on short scales.
    has_long_tail = value > 0 and high > 8 * np.median(abs(others))
    if has_long_tail or (
        size == 99 and (high - low > 15 or (abs(thresholds * 2 - np.round(thresholds * 2)) > 0.01).any())
    ):
        return False
    # Halfway from what? It must be from one of the feature's ordinary values.
    neighbours, near = (2 * strays[strays < 1 - 1e-6] - 1) * value, min(size / 100, 10)
    slack = near + (high - low) / 2 + (size / 4 if len(others) < 3 else 0)
    floor = max(low - slack, -near) if low >= 0 else low - slack
    ceiling = high + slack if high - low < size else size / 50
    return bool(((neighbours >= floor) & (neighbours <= ceiling)).all())
