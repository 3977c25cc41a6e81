"""Splits that single out a code for "unknown", such as -999, and treat it as a very low or high value."""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result
from treedump.auditing.subject import Subject
from treedump.auditing.survey import Survey
from treedump.schema import Floats

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
SENTINELS = np.array(
    [sign * size for size in (*_NINES, 998, 9998, 99998, 999.9, 9999.9, 2**31 - 1) for sign in (-1, 1)]
)
_FEWEST_ROWS = 5


def sentinel(subject: Subject, survey: Survey | None) -> Iterator[Result]:
    cells, trees = subject.cells, subject.model.trees
    for column in np.flatnonzero(~cells.is_discrete).tolist():
        feature, thresholds = int(cells.features[column]), cells.thresholds[column]
        if not len(thresholds):
            continue
        observed = (
            _in_data(survey.tally.sample.given[:, survey.place(feature)], thresholds) if survey else None
        )
        found = (
            observed
            or _in_range(subject.model.training.ranges.get(feature), thresholds)
            or _in_thresholds(thresholds)
        )
        if found is None:
            continue
        splits = cells.splits_on(column)
        outermost = splits[trees.threshold[splits] == thresholds[0 if found < 0 else -1]]
        rows, effect = subject.astride(int(outermost[trees.depth[outermost].argmin()]))
        name = subject.name(column)
        for row in rows[:1] if found < 0 else rows[1:]:
            row[name] = found
        yield Finding(
            check="sentinel",
            severity="warning",
            certainty="observed" if observed else "hint",
            message=f"Splits on {name!r} single out {found:.10g}, far from its other values. If that stands for "
            '"unknown", the model takes it for a real value, and a true blank may score quite differently.',
            features=(name,),
            effect=effect,
            rows=rows,
            details={"value": found},
        )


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
            (found := _nearest(end)) is None
            or len(values) - len(others) < _FEWEST_ROWS
            or len(others) < _FEWEST_ROWS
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


def _in_thresholds(thresholds: Floats) -> float | None:
    """Look for thresholds that lie on a sentinel or halfway to it, and for none between those and the rest."""
    for found in SENTINELS[abs(SENTINELS) <= 4 * abs(thresholds).max()].tolist():
        size, mirrored = abs(found), np.sort(thresholds * np.sign(found))
        strays, others = mirrored[mirrored > size / 4], mirrored[mirrored <= size / 4]
        if not len(strays) or strays[-1] > size * (1 + 1e-6) or (found > 0 and len(others) < 3):
            continue
        low, high = others[[0, -1]] if len(others) else (0, 0)
        slack = min(high - low, size) / 2 + size / 50 if high - low < size else size / 50
        neighbours = 2 * strays[strays < size * (1 - 1e-6)] - size
        is_between = (neighbours >= max(low, -size) - slack) & (neighbours <= high + slack)
        if (
            is_between.all()
            and high < strays[0] / 5
            and _is_apart(found, *sorted([low * np.sign(found), high * np.sign(found)]))
        ):
            return float(found)
    return None
