"""The result of `counterfactual`: the changed rows, and the advice in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treedump.schema import Flags, Floats, Ints, Label
from treedump.text import listed, value_text

COLUMNS = ("cost", "proved", "score_before", "score_after", "advice")
_ROWS_IN_A_NOTEBOOK = 60


@dataclass(frozen=True, eq=False, kw_only=True)
class Counterfactuals:
    """Changed rows. Each array and list has an entry for each of `rows`."""

    rows: pd.DataFrame
    """The changed rows, under their given index. One without an answer is unchanged."""
    cost: Floats
    """The cost of each change; infinite where no answer was found."""
    proved: Flags
    """Whether no allowed change is cheaper or, without an answer, whether none would do."""
    changes: list[dict[str, tuple[Any, Any]]]
    """Each changed feature's old and new value."""
    scores: Floats
    """Shape (rows, 2): the score before and after. Of three or more classes, it is the new winner's."""
    winners: list[Label | None]
    """That class; None with fewer classes, or without an answer."""
    positions: Ints
    """The position of the given row that each answer is for."""

    @property
    def advice(self) -> list[str]:
        """Each answer in words, such as "lower debt from 900 to 750"."""
        return list(map(_advice, self.changes, self.cost, self.proved, self.winners))

    def to_frame(self) -> pd.DataFrame:
        """A line for each answer: `cost`, `proved`, `score_before`, `score_after` and `advice`."""
        figures = (self.cost, self.proved, *self.scores.T, self.advice)
        return pd.DataFrame(dict(zip(COLUMNS, figures, strict=True)), self.rows.index)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return self.to_frame().to_html(max_rows=_ROWS_IN_A_NOTEBOOK)

    def __repr__(self) -> str:
        n_found = np.isfinite(self.cost).sum()
        return f"<counterfactuals: {n_found:,} of {len(self.cost):,} found, {self.proved.sum():,} proved>"


def _advice(changes: dict[str, tuple[Any, Any]], cost: float, is_proved: bool, winner: Label | None) -> str:
    if np.isinf(cost):
        return (
            "no allowed change gets another decision"
            if is_proved
            else "no change was found that gets another decision"
        )
    text = listed([_change_text(name, *change) for name, change in changes.items()])
    return text if winner is None else f"{text} (the class {winner!r} then wins, and the scores are its own)"


def _change_text(name: str, old: Label, new: Label) -> str:
    if isinstance(old, str | bool) or isinstance(new, str | bool):
        verb = "change"
    else:
        verb = "raise" if new > old else "lower"
    return f"{verb} {name} from {value_text(old)} to {value_text(new)}"
