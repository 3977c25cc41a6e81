"""On models too large for a grid, the answers are those of a mixed-integer program."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from xgboost import XGBClassifier

import treedump
from tests.support.programs import highest_raw, largest_raw_move, nearest_cost

ROWS, TARGET = load_breast_cancer(return_X_y=True)


@pytest.fixture(scope="module")
def booster():
    return XGBClassifier(n_estimators=14, max_depth=3, n_jobs=1).fit(ROWS, TARGET)


@pytest.fixture(scope="module")
def model(booster):
    return treedump.load(booster)


def without_blanks(model):
    return dict.fromkeys(model.feature_names, (None, None))


def test_the_range(booster, model):
    found = treedump.score_range(model, within=without_blanks(model), output="raw")
    for end, truth in ((found.low, -highest_raw(model, -1)[0]), (found.high, highest_raw(model)[0])):
        assert end.proved
        assert end.found == pytest.approx(truth, abs=1e-4)
        assert booster.predict(pd.DataFrame(end.rows).to_numpy(), output_margin=True) == pytest.approx(
            truth, abs=1e-4
        )


@pytest.mark.parametrize("feature", [21, 27])
def test_the_largest_move(booster, model, feature):
    move = treedump.largest_move(model, feature, within=without_blanks(model), output="raw")
    margins = booster.predict(pd.DataFrame(move.rows).to_numpy(), output_margin=True)
    assert move.proved
    assert [move.found, *np.diff(margins)] == pytest.approx(
        [largest_raw_move(model, feature)[0]] * 2, abs=1e-4
    )


def test_counterfactuals(booster, model):
    rows, scales = ROWS[::190], ROWS.std(axis=0)
    found = treedump.counterfactual(model, rows, scales=dict(enumerate(scales)))
    assert found.proved.all()
    assert (booster.predict(found.rows.to_numpy()) != booster.predict(rows)).all()
    assert found.cost == pytest.approx([nearest_cost(model, row, scales)[0] for row in rows], abs=2e-4)
