"""Splits that memorise a row's ID or its timestamp, which says nothing of new rows.

It is a warning if a feature's thresholds are times from 2000 to 2040, if its name is an ID's or a time's, if
it has a label for every two training rows, or if its whole numbers never repeat in the user's rows. Whole
numbers that are merely spread like a row number are a note.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.schema import Floats

FEWEST_THRESHOLDS = 4
"""Fewer cannot memorise rows."""
FEWEST_VALUES = 100
"""With fewer, it is a code for a group, such as a branch."""
_EXPECTED_REPEATS = 15
"""Where chance would give this many equal pairs, it gives none in under one case in a million."""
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
    """Yield a finding for each feature with such a sign. A `_sign_*` function gives a clause, or None."""
    ranks = count()
    for slot in np.flatnonzero(subject.is_read).tolist():
        if (finding := _finding_for(subject, profile, slot)) is None:
            continue
        if len(splits := subject.splits_on(slot)):
            rows, effect = subject.rows_across_split(int(splits[subject.cover[splits].argmax()]), next(ranks))
            finding = replace(finding, rows=rows, effect=effect)
        yield replace(finding, details={"splits": len(splits)})


def _finding_for(subject: Subject, profile: Profile | None, slot: int) -> Finding | None:
    """The finding for the slot's strongest sign, as yet without rows."""
    name = subject.name(slot)
    if sign := _sign_in_labels(subject, slot):
        return _finding(name, sign)
    if subject.is_discrete[slot] or len(subject.thresholds[slot]) < FEWEST_THRESHOLDS:
        return None
    values = profile.given(int(subject.features[slot])) if profile else None
    if sign := _sign_in_name_or_range(subject, slot) or _sign_in_rows(values):
        return _finding(name, sign)
    if (sign := _sign_in_spread(subject, slot)) and not _repeats(values):
        # A plain count can be spread like that too, and the file cannot tell them apart.
        return replace(_finding(name, sign), severity="info")
    return None


def identifier_in_rows(subject: Subject, profile: Profile, slot: int) -> Finding | None:
    """The finding for an input that need not have splits, if its values in the user's rows are an ID's."""
    values = None if subject.is_discrete[slot] else profile.given(int(subject.features[slot]))
    sign = _sign_in_rows(values)
    return _finding(subject.name(slot), sign) if sign else None


def _finding(name: str, sign: str) -> Finding:
    return Finding(
        check="identifier",
        severity="warning",
        certainty="hint",
        message=f"{name!r} may be an ID or a timestamp: {sign}. "
        "What a model learns from such a column does not carry over to new rows.",
        features=(name,),
    )


def _sign_in_labels(subject: Subject, slot: int) -> str | None:
    labels = subject.model.features.labels(int(subject.features[slot])) or ()
    if len(labels) >= max(FEWEST_VALUES, (subject.n_training_rows or np.inf) / 2):
        return f"it has {len(labels):,} categories, nearly one for each training row"
    return None


def _repeats(values: Floats | None) -> bool:
    """Whether more than one row in twenty shares a value, which a few duplicated rows would not explain."""
    return values is not None and len(np.unique(values)) < 0.95 * len(values)


def _sign_in_rows(values: Floats | None) -> str | None:
    # Most features that are no whole numbers show it in their first row.
    if values is None or not float(values[0]).is_integer():
        return None
    if not np.isfinite(values := values.astype(np.float64)).all() or (values % 1).any():
        return None
    # So many whole numbers, drawn from this range by any law, would hold at least this many equal pairs.
    expected = len(values) * (len(values) - 1) / 2 / (np.ptp(values) + 1)
    if expected >= _EXPECTED_REPEATS and len(np.unique(values)) == len(values):
        return "its values are whole numbers, and no two rows share one"
    return None


def _sign_in_name_or_range(subject: Subject, slot: int) -> str | None:
    (low, high), name = subject.thresholds[slot][[0, -1]], subject.name(slot)
    is_in_era = any(first <= low and high <= last for first, last in _TIMES)
    # Years and days of the year lie below 10,000, and may well carry over.
    if (is_in_era and not _MEASURE_NAME.search(name)) or (_TIME_NAME.search(name) and low > 1e4):
        return f"its thresholds, from {low:,.0f} to {high:,.0f}, look like dates or times"
    # Trees seldom split near the ends of a range, so a quarter of the rows' numbers is enough.
    if _ID_NAME.search(name) and high - low >= max(FEWEST_VALUES, (subject.n_training_rows or 0) / 4):
        return f"its name and its thresholds, from {low:,.0f} to {high:,.0f}, are those of an ID"
    return None


def _sign_in_spread(subject: Subject, slot: int) -> str | None:
    """Whole numbers, as many as the training rows within a factor of two, with thresholds all along them."""
    thresholds, n_rows = subject.thresholds[slot], subject.n_training_rows or 0
    low, high = thresholds[[0, -1]]
    is_counter = max(FEWEST_VALUES, n_rows / 2) <= high - low <= 2 * n_rows and subject.whole_share(slot) == 1
    if not is_counter or _MEASURE_NAME.search(subject.name(slot)):
        return None
    # Kolmogorov and Smirnov's test of an even spread, at its 1% level.
    unevenness = abs((thresholds - low) / (high - low) - np.linspace(0, 1, len(thresholds))).max()
    if unevenness > 1.63 / np.sqrt(len(thresholds)):
        return None
    return (
        f"its thresholds are spread over the whole numbers from {low:,.0f} to {high:,.0f}, as in a row number"
    )
