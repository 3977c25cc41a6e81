"""Where each feature's ordinary values end, as far as the model's file shows it."""

from typing import NamedTuple

import numpy as np

from treedump.auditing.subject import Subject
from treedump.schema import Floats, Ints

_FAR_FROM_RANGE = 3
"""A value is far this many spans beyond the training range, if the file records one."""
_NEAR_THRESHOLDS, _FAR_FROM_THRESHOLDS, _FAR_FROM_FEW_THRESHOLDS = 1, 10, 100
"""Otherwise the thresholds stand for the range. They are narrower, and more so if they are few."""
_FEWEST_THRESHOLDS, _FEW_THRESHOLDS = 3, 8


class RangeLimits(NamedTuple):
    """Each has a value for each feature, which is infinite if the file shows no range."""

    far_low: Floats
    low: Floats
    high: Floats
    far_high: Floats


def range_limits(subject: Subject, features: Ints) -> RangeLimits:
    """The limits of these sorted features, beyond which a value is outside their range, or far outside."""
    limits = RangeLimits(*(np.full(len(features), end) for end in (-np.inf, -np.inf, np.inf, np.inf)))
    ranges, is_input = subject.model.training.ranges, subject.features < subject.model.features.count
    for slot in np.flatnonzero(is_input & ~subject.is_discrete):
        feature, thresholds = int(subject.features[slot]), subject.thresholds[slot]
        if feature in ranges:
            (low, high), near, far = ranges[feature], 0, _FAR_FROM_RANGE
            span = high - low
        elif len(thresholds) >= _FEWEST_THRESHOLDS:
            low, high, near = thresholds[0], thresholds[-1], _NEAR_THRESHOLDS
            far = _FAR_FROM_FEW_THRESHOLDS if len(thresholds) < _FEW_THRESHOLDS else _FAR_FROM_THRESHOLDS
            span = max(high - low, abs(low), abs(high))
        else:
            continue
        if 0 < span < np.inf:
            place = features.searchsorted(feature)
            limits.low[place], limits.high[place] = low - near * span, high + near * span
            limits.far_low[place], limits.far_high[place] = low - far * span, high + far * span
    return limits
