"""Advice can use a real label that the model's file never names."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from feature_engine.encoding import OneHotEncoder
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import treedump

ROWS = pd.DataFrame({"insured": ["yes", "no"] * 100, "debt": np.arange(200.0)}).astype({"insured": object})
TARGET = (ROWS.insured == "yes").astype(int)


@cache
def trained(kind):
    if kind == "catboost":
        estimator = CatBoostClassifier(
            iterations=8,
            depth=2,
            learning_rate=0.5,
            cat_features=["insured"],
            verbose=0,
            allow_writing_files=False,
        )
    else:
        estimator = make_pipeline(
            OneHotEncoder(drop_last=True, variables=["insured"]), DecisionTreeClassifier()
        )
    return estimator.fit(ROWS, TARGET), treedump.load(estimator)


@pytest.mark.parametrize("kind", ["catboost", "dropped"])
@pytest.mark.parametrize(
    "given", [{"data": ROWS}, {"within": {"insured": ["no", "yes"]}}], ids=["data", "within"]
)
def test_either_label_can_become_the_other(kind, given):
    estimator, model = trained(kind)
    assert len(model.features.labels(0)) == 1
    found = treedump.counterfactual(model, ROWS[:2], frozen=["debt"], **given)
    assert found.changes == [{"insured": ("yes", "no")}, {"insured": ("no", "yes")}]
    assert found.proved.all()
    assert estimator.predict(found.rows).tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["catboost", "dropped"])
def test_without_the_other_label_no_proof_says_that_nothing_would_do(kind):
    found = treedump.counterfactual(trained(kind)[1], ROWS[:2], frozen=["debt"])
    assert np.isinf(found.cost).any()
    assert not found.proved[np.isinf(found.cost)].any()
