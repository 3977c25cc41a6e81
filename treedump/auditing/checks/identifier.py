"""Splits that memorise a row's ID or its timestamp, which says nothing of new rows."""

import re
from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result
from treedump.auditing.subject import Subject
from treedump.auditing.survey import Survey
from treedump.metrics.splits import ratio
from treedump.schema.node_values import node_means

FEWEST_THRESHOLDS = 10
_EXPECTED_REPEATS = 15
_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|uid|uuid|guid|key|serial|rowid|row_?n(o|um|umber))$"
    r"|[a-z](Id|ID)$|^(?i:id_|index$|unnamed:? ?_?0$)"
)
_TIME_NAME = re.compile(r"(?i)time_?stamp|(^|_)(date|datetime|epoch|ts)($|_)|_at$")
# The years 2000 to 2040 since the Unix epoch, in seconds down to nanoseconds, and written as YYYYMMDD.
_TIMES = (*((9.4e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)), (19900101, 20400101))


def identifier(subject: Subject, survey: Survey | None) -> Iterator[Result]:
    cells, trees, cover = subject.cells, subject.model.trees, subject.cover
    means = node_means(trees, cover)[:, -1]
    for column in range(len(cells)):
        splits = cells.splits_on(column)
        if len(splits) < FEWEST_THRESHOLDS:
            continue
        left = trees.left[splits]
        steps = (means[left + 1] - means[left]) * np.minimum(cover[left], cover[left + 1])
        has_trend = bool(abs(ratio(steps.sum(keepdims=True), abs(steps).sum())) > 0.5)
        sign = _sign_in_labels(subject, column) or _sign_in_thresholds(subject, column, has_trend)
        if sign := sign or (survey and _sign_in_rows(survey, int(cells.features[column]))):
            rows, effect = subject.astride(int(splits[abs(steps).argmax()]))
            yield Finding(
                check="identifier",
                severity="warning",
                certainty="hint",
                message=f"{subject.name(column)!r} is split {len(splits):,} times, and {sign}. "
                "What trees learn from an ID or a timestamp does not carry over to new rows.",
                features=(subject.name(column),),
                effect=effect,
                rows=rows,
                details={"splits": len(splits)},
            )


def _sign_in_labels(subject: Subject, column: int) -> str | None:
    labels = subject.model.features.labels(int(subject.cells.features[column])) or ()
    if len(labels) >= max(100, (subject.n_training_rows or np.inf) / 2):
        return f"it has {len(labels):,} categories, nearly one for each training row"
    return None


def _sign_in_rows(survey: Survey, feature: int) -> str | None:
    values = survey.tally.sample.given[:, survey.place(feature)].astype(np.float64)
    if not np.isfinite(values).all() or (values % 1).any() or len(np.unique(values)) < len(values):
        return None
    # So many whole numbers, drawn from this range by any law, would hold at least this many equal pairs.
    if len(values) * (len(values) - 1) / 2 / (np.ptp(values) + 1) < _EXPECTED_REPEATS:
        return None
    return "no two rows have the same whole number in it"


def _sign_in_thresholds(subject: Subject, column: int, has_trend: bool) -> str | None:
    thresholds, name = subject.cells.thresholds[column], subject.name(column)
    if subject.cells.is_discrete[column] or len(thresholds) < FEWEST_THRESHOLDS:
        return None
    low, high = thresholds[[0, -1]]
    span, n_rows = high - low, subject.n_training_rows
    extent = f"from {low:,.0f} to {high:,.0f}"
    if any(first <= low and high <= last for first, last in _TIMES) or (
        _TIME_NAME.search(name) and low > 1e4
    ):
        return f"its thresholds, {extent}, look like times"
    if _ID_NAME.search(name) and span >= max(100, (n_rows or 0) / 4):
        return f"its name and its thresholds, {extent}, are those of an ID"

    # A split between whole numbers lies on one, or halfway.
    is_whole = np.mean(abs(2 * thresholds - np.round(2 * thresholds)) < 0.02) >= 0.9
    unevenness = abs((thresholds - low) / span - np.linspace(0, 1, len(thresholds))).max()
    is_even = unevenness < 0.08 + 0.8 / np.sqrt(len(thresholds))
    if not is_whole or not is_even or span < 150 or low < 0 or has_trend:
        return None
    is_counter = (
        n_rows is not None and 0.7 * n_rows <= span <= 2 * n_rows and (low < 0.1 * span or low >= 1000)
    )
    is_serial = span >= max(500, 0.7 * (n_rows or 0)) and low >= max(1e4, 3 * span)
    if is_counter or is_serial:
        return f"its thresholds are spread evenly over the whole numbers {extent}, as a row number's would be"
    return None
