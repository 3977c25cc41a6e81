"""A label in a file that is nearly one of the model's is refused, and never scored as an unseen one."""

from pathlib import Path

import pandas as pd
import pytest

import treedump

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("typed", ["rent.", "rent;", "Rent."])
@pytest.mark.parametrize("model", ["credit-forest.pkl", "credit-lightgbm.txt"])
def test_closing_punctuation_leaves_a_label_in_doubt(model, typed, tmp_path):
    pd.read_csv(EXAMPLES / "credit.csv", nrows=3).assign(housing=typed).to_csv(
        tmp_path / "rows.csv", index=False
    )
    with pytest.raises(treedump.DataError, match="the model knows 'rent'"):
        treedump.load(EXAMPLES / model).predict(tmp_path / "rows.csv")
