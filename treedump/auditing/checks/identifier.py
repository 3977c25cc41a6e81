"""Splits that memorise a row's ID or its timestamp, which says nothing of new rows."""

import re
from collections.abc import Iterator
from itertools import count

import numpy as np

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Floats
from treedump.schema.node_values import node_means
from treedump.schema.proportions import ratio

FEWEST_SPLITS = 10
FEWEST_THRESHOLDS = 4
"""A name or the range of times says so much that these few are enough."""
_EXPECTED_REPEATS = 15
_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|uid|uuid|guid|key|serial|rowid|row_?n(o|um|umber))$"
    r"|[a-z](Id|ID)$|^(?i:id_|index$|unnamed:? ?_?0$)"
)
_TIME_NAME = re.compile(r"(?i)time_?stamp|(^|_)(date|datetime|epoch|ts)($|_)|_at$")
_MEASURE_NAME = re.compile(
    r"(?i)(^|[\W_])(age|amount|amt|area|balance|cost|count|days?|distance|duration|height|hours|income|km"
    r"|length|miles|minutes?|months|price|salary|score|seconds|size|sqft|tenure|total|weight|years)($|[\W_])"
)
# The years 2000 to 2040 since the Unix epoch, in seconds down to nanoseconds, and written as YYYYMMDD.
_TIMES = (*((9.4e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)), (19900101, 20400101))


def identifier(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    trees, cover = subject.model.trees, subject.cover
    means, ranks = node_means(trees, cover)[:, -1], count()
    for slot in range(len(subject.grid)):
        splits = subject.splits_on(slot)
        if len(splits) < FEWEST_THRESHOLDS:
            continue
        left = trees.left[splits]
        steps = (means[left + 1] - means[left]) * np.minimum(cover[left], cover[left + 1])
        has_trend = bool(abs(ratio(steps.sum(keepdims=True), abs(steps).sum())) > 0.5)
        values = profile.given(int(subject.features[slot])).astype(np.float64) if profile else None
        sign = _sign_in_name_or_range(subject, slot)
        if sign is None and len(splits) >= FEWEST_SPLITS:
            sign = _sign_in_labels(subject, slot) or _sign_in_rows(values)
            if sign is None and not _repeats(values):
                sign = _sign_in_spread(subject, slot, has_trend)
        if sign:
            rows, effect = subject.rows_across_split(int(splits[abs(steps).argmax()]), next(ranks))
            yield Finding(
                check="identifier",
                severity="warning",
                certainty="hint",
                message=f"{subject.name(slot)!r} is split {len(splits):,} times, and {sign}. "
                "What trees learn from an ID or a timestamp does not carry over to new rows.",
                features=(subject.name(slot),),
                effect=effect,
                rows=rows,
                details={"splits": len(splits)},
            )


def _sign_in_labels(subject: Subject, slot: int) -> str | None:
    labels = subject.model.features.labels(int(subject.features[slot])) or ()
    if len(labels) >= max(100, (subject.n_training_rows or np.inf) / 2):
        return f"it has {len(labels):,} categories, nearly one for each training row"
    return None


def _repeats(values: Floats | None) -> bool:
    """Whether rows share values far more often than a few duplicated rows would explain."""
    return values is not None and len(np.unique(values)) < 0.95 * len(values) - 2


def _sign_in_rows(values: Floats | None) -> str | None:
    if (
        values is None
        or not np.isfinite(values).all()
        or (values % 1).any()
        or len(np.unique(values)) < len(values)
    ):
        return None
    # So many whole numbers, drawn from this range by any law, would hold at least this many equal pairs.
    if len(values) * (len(values) - 1) / 2 / (np.ptp(values) + 1) < _EXPECTED_REPEATS:
        return None
    return "no two rows have the same whole number in it"


def _sign_in_name_or_range(subject: Subject, slot: int) -> str | None:
    thresholds, name = subject.thresholds[slot], subject.name(slot)
    if subject.is_discrete[slot] or len(thresholds) < FEWEST_THRESHOLDS:
        return None
    low, high = thresholds[[0, -1]]
    is_in_era = any(first <= low and high <= last for first, last in _TIMES)
    if (is_in_era and not _MEASURE_NAME.search(name)) or (_TIME_NAME.search(name) and low > 1e4):
        return f"its thresholds, from {low:,.0f} to {high:,.0f}, look like times"
    if _ID_NAME.search(name) and high - low >= max(100, (subject.n_training_rows or 0) / 4):
        return f"its name and its thresholds, from {low:,.0f} to {high:,.0f}, are those of an ID"
    return None


def _sign_in_spread(subject: Subject, slot: int, has_trend: bool) -> str | None:
    thresholds, n_rows = subject.thresholds[slot], subject.n_training_rows or 0
    if (
        subject.is_discrete[slot]
        or len(thresholds) < FEWEST_SPLITS
        or _MEASURE_NAME.search(subject.name(slot))
    ):
        return None
    low, high = thresholds[[0, -1]]
    span = high - low
    if span < 150 or low < 0 or subject.whole_share(slot) < 0.9:
        return None
    # An amount moves the score one way. So does a row number, if the rows were sorted; then it must fit well.
    least, most = (0.85, 1.05) if has_trend else (0.7, 2)
    is_counter = least * n_rows <= span <= most * n_rows and (low < 0.1 * span or low >= 1000)
    is_serial = not has_trend and span >= max(500, 0.7 * n_rows) and low >= max(1e4, 3 * span)
    if (is_counter or is_serial) and _is_even(subject, slot):
        return (
            f"it is spread evenly over the whole numbers from {low:,.0f} to {high:,.0f}, as a row number is"
        )
    return None


def _is_even(subject: Subject, slot: int) -> bool:
    """Whether the thresholds, or else the training rows, lie evenly from the first threshold to the last."""
    thresholds = subject.thresholds[slot]
    low, span = thresholds[0], np.ptp(thresholds)
    unevenness = abs((thresholds - low) / span - np.linspace(0, 1, len(thresholds))).max()
    if unevenness < 0.08 + 0.8 / np.sqrt(len(thresholds)):
        return True
    # Shallow trees favour the ends of a range, but their covers still show the rows between.
    trees, splits = subject.model.trees, subject.splits_on(slot)
    splits = splits[subject.boxes.is_first_split[splits] & (subject.cover[splits] > 0)]
    places, covers = (trees.threshold[splits] - low) / span, subject.cover[splits]
    if trees.cover is None or not ((places > 0.15) & (places < 0.85)).any():
        return False
    return bool(np.average(abs(places - trees.cover[trees.left[splits]] / covers), weights=covers) < 0.06)
