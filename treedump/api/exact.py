"""The public functions that answer a question about all inputs, and say whether the answer is proved."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Literal

from treedump.aliases import ModelSource, RowsLike
from treedump.api.sources import model_of
from treedump.data.dataset import Dataset, dataset_of

if TYPE_CHECKING:
    from treedump.schema import Label
    from treedump.solver.advice.answers import Counterfactuals
    from treedump.solver.bounds import Extreme, ScoreRange
    from treedump.space.within import Within


def score_range(
    model: ModelSource,
    *,
    within: Within | None = None,
    output: Literal["score", "raw"] = "score",
    of_class: Label | None = None,
    seconds: float = 10,
) -> ScoreRange:
    """The lowest and the highest score that any input gets.

    Args:
        within: Closed ranges or lists of values, such as `{"age": (18, 25), "housing": ["rent"]}`. A feature
            that it names is never blank; any other may be.
        of_class: The class or output that is meant; by default the last.
        seconds: When to stop searching, and give the best that was found.

    Returns:
        `.low` and `.high`, each an `Extreme`.

    Example:
        >>> span = treedump.score_range("examples/credit-lightgbm.txt", within={"age": (18, 25)})
        >>> round(span.high.found, 2), span.high.proved
        (0.99, True)
    """
    from treedump.solver.bounds import chosen_score, find_score_range

    return find_score_range(chosen_score(model_of(model), output, of_class), within, seconds)


def largest_move(
    model: ModelSource,
    feature: str | int,
    *,
    within: Within | None = None,
    output: Literal["score", "raw"] = "score",
    of_class: Label | None = None,
    seconds: float = 10,
) -> Extreme:
    """The largest difference in score between two inputs that differ in `feature` alone.

    The options are those of `score_range`.

    Returns:
        An `Extreme` with two `rows`, of which the second scores higher.

    Example:
        >>> round(treedump.largest_move("examples/credit-lightgbm.txt", "age").found, 2)
        0.25
    """
    from treedump.solver.bounds import chosen_score, find_largest_move

    return find_largest_move(chosen_score(model_of(model), output, of_class), feature, within, seconds)


def counterfactual(
    model: ModelSource,
    rows: RowsLike,
    *,
    threshold: float | None = None,
    of_class: Label | None = None,
    from_class: Label | None = None,
    frozen: Collection[str | int] = (),
    directions: Mapping[str, Literal["increasing", "decreasing"]] | None = None,
    within: Within | None = None,
    data: RowsLike | None = None,
    scales: Mapping[str, float] | None = None,
    steps: Mapping[str, float] | None = None,
    cost: Literal["distance", "count"] = "distance",
    answers: int = 1,
    seconds: float = 10,
) -> Counterfactuals:
    """For each row, the least change that gets it another decision. A blank stays blank.

    Args:
        threshold: Cross this score, of the last class or of `of_class`, in place of the model's own decision.
        from_class: Answer only rows of this class, or "above" or "below" the threshold.
        frozen: Features that must not change.
        directions: Features that may change one way only.
        within: The values that a feature may change to, as for `score_range`.
        data: Real rows. New values then stay within their ranges and labels.
        scales: By feature, the change that costs 1: by default the standard deviation in `data`, or of the
            model's thresholds. A change of label costs 1 / scale, and by default 1.
        steps: By feature, what a new value must be a multiple of; 0 allows any number. The default is the
            last decimal place that `data` uses, or 0.
        cost: "distance" is the sum of |change| / scale, and "count" the number of changed features.
        answers: The most answers for a row. None changes all the features that an earlier one does.
        seconds: When to stop searching for one row.

    Returns:
        `Counterfactuals`, with an entry for each answer. A row without an answer has an infinite cost.

    Example:
        >>> import pandas as pd
        >>> loans = pd.read_csv("examples/credit.csv")
        >>> treedump.counterfactual("examples/credit-lightgbm.txt", loans[:1], data=loans).changes
        [{'income': (51800.0, 32450.0), 'debt_ratio': (0.35, 0.4)}]
    """
    from treedump.metrics.label_texts import with_label_texts
    from treedump.solver.advice.costs import Rules
    from treedump.solver.advice.counterfactuals import Adviser, counterfactuals
    from treedump.solver.advice.decisions import boundary_of

    rules = Rules(
        frozen=frozen, directions=directions or {}, within=within, scales=scales or {}, steps=steps or {}
    )
    boundary = boundary_of(with_label_texts(model_of(model), dataset_of(data)), threshold, of_class)
    adviser = Adviser(
        boundary, rules, dataset_of(data), cost=cost, answers=answers, seconds=seconds, from_class=from_class
    )
    return counterfactuals(adviser, Dataset(rows))
