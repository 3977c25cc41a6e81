"""The table of scikit-learn's wrappers. To add one, write how its members combine, and give it a line."""

from collections.abc import Callable
from typing import NamedTuple

from treedump.parsers.estimators import by_target, calibration, stacking, voting
from treedump.parsers.estimators.estimator import Estimator, Inner, UnscorableError, Wrapped
from treedump.parsers.record import Record


class Wrapper(NamedTuple):
    """How to read one class of wrapper."""

    members: Callable[[Record], list[Inner]]
    """The fitted estimators that are given the wrapper's rows. There are none before it is fitted."""
    combined: Callable[[Wrapped], Estimator]
    """Makes one estimator of the members, once they are read."""


def _not_replayed(wrapped: Wrapped) -> Estimator:
    raise UnscorableError("combines its members by a rule that treedump does not implement")


WRAPPERS = {
    "CalibratedClassifierCV": Wrapper(calibration.calibrated_members, calibration.calibrated),
    "FixedThresholdClassifier": Wrapper(calibration.thresholded_member, calibration.thresholded),
    "TunedThresholdClassifierCV": Wrapper(calibration.thresholded_member, calibration.thresholded),
    "VotingClassifier": Wrapper(voting.named_members, voting.voting),
    "VotingRegressor": Wrapper(voting.named_members, voting.voting),
    "BaggingClassifier": Wrapper(voting.bagged_members, voting.bagging),
    "BaggingRegressor": Wrapper(voting.bagged_members, voting.bagging),
    "StackingClassifier": Wrapper(voting.named_members, stacking.stacking),
    "StackingRegressor": Wrapper(voting.named_members, stacking.stacking),
    "OneVsRestClassifier": Wrapper(by_target.numbered_members, by_target.one_vs_rest),
    "MultiOutputClassifier": Wrapper(by_target.numbered_members, by_target.multi_output),
    "MultiOutputRegressor": Wrapper(by_target.numbered_members, by_target.multi_output),
    "TransformedTargetRegressor": Wrapper(by_target.target_member, by_target.transformed_target),
    "OneVsOneClassifier": Wrapper(by_target.numbered_members, _not_replayed),
    "OutputCodeClassifier": Wrapper(by_target.numbered_members, _not_replayed),
}


def wrapper_of(record: Record) -> Wrapper | None:
    """Return how to read this record, or None if it is not one of scikit-learn's wrappers."""
    return WRAPPERS.get(record.name) if record.package == "sklearn" else None
