"""Reason codes: the features that counted most against each row, in words."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.arguments import check_choice, check_count
from treedump.errors import UsageError
from treedump.metrics.given_values import value_words
from treedump.model import Model
from treedump.schema import Floats
from treedump.text import quoted

_ROUNDING = 1e-12
"""A value this small beside a row's largest is what is left of parts that cancel."""
_NO_AND_YES = (["no", "yes"], ["n", "y"], ["false", "true"])


def check_last_class_is_adverse(model: Model) -> None:
    """Refuse to assume it of classes in words, whose order is only the alphabet's.

    Of "bad" and "good", the last would give a declined applicant the points in their favour as reasons.
    """
    if len(model.outputs.classes) != 1:
        return
    labels = model.outputs.classes[0]
    words = [label.lower() for label in labels if isinstance(label, str)]
    if words not in _NO_AND_YES and any(letter.isalpha() for word in words for letter in word):
        raise UsageError(
            f"{model.provenance.source}: reasons say what pushed a row toward the adverse class. Say whether "
            f"that is {quoted(labels, 'or')} with --class (of_class= in Python)."
        )


def reason_columns(
    values: Floats, given: pd.DataFrame, background: pd.DataFrame | None, top: int, adverse: str
) -> dict[str, NDArray[Any]]:
    """The columns `reason_k`, `feature_k` and `shap_k` of `Explanation.reasons`.

    `values` has one output's SHAP values, by row and feature. `given` and `background` have the features'
    own values.
    """
    check_count("top", top)
    check_choice("an adverse direction", adverse, ("high", "low"))
    harm = values if adverse == "high" else -values
    strongest = np.argsort(-harm, axis=1, kind="stable")[:, :top]
    amounts = np.take_along_axis(values, strongest, axis=1)
    is_reason = np.take_along_axis(harm, strongest, axis=1) > _ROUNDING * abs(harm).max(axis=1, keepdims=True)
    words, names = np.full((2, *strongest.shape), None, dtype=object)
    for feature in np.unique(strongest[is_reason]).tolist():
        rows, ranks = np.nonzero(is_reason & (strongest == feature))
        usual = None if background is None else _usual(background.iloc[:, feature])
        usual_words = None if usual is None else value_words(usual)
        codes, distinct = pd.factorize(given.iloc[:, feature].to_numpy()[rows], use_na_sentinel=False)
        name = str(given.columns[feature])
        sentences = np.array([_reason(name, value, usual, usual_words) for value in distinct], dtype=object)
        words[rows, ranks], names[rows, ranks] = sentences[codes], name
    parts = {"reason": words, "feature": names, "shap": np.where(is_reason, amounts, np.nan)}
    return {
        f"{kind}_{rank + 1}": part[:, rank]
        for rank in range(strongest.shape[1])
        for kind, part in parts.items()
    }


def _usual(column: pd.Series) -> object:
    """The most common label, or the median of numbers; None if all are blank."""
    known = column.dropna()
    if known.empty:
        return None
    if known.dtype.kind in "Ob":
        return known.value_counts().index[0]
    return np.quantile(known.to_numpy(), 0.5, method="lower")


def _reason(name: str, value: Any, usual: object, usual_words: str | None) -> str:
    own_words = value_words(value)
    words = f"{name} is {own_words}"
    if usual is None or own_words == usual_words or pd.isna(value):
        return words
    if isinstance(usual, np.number):
        return f"{words}, {'above' if value > usual else 'below'} the typical {usual_words}"
    return f"{words}, not the typical {usual_words}"
