"""Importances and SHAP values of models that split on derived features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import treedump
from tests.support.sketches import Split, sketch
from treedump.schema import Features
from treedump.schema.derived import Derivation

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["x", "y", "z"])
TARGET = (ROWS.x + ROWS.y > 0).astype(int)
TREES = [Split(3, 0.0, Split(0, 0.0, -2.0, -1.0), 2.0), Split(0, 1.0, Split(3, 1.0, 0.0, 0.5), 1.0)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Total(Derivation):
    shares_credit: bool

    def apply(self, values):
        return values.sum(axis=1, keepdims=True)

    def fault(self):
        return None

    def credited(self, position):
        return self.sources if self.shares_credit else ()


def model_with(shares_credit):
    total = Total(sources=(0, 1), names=("total",), shares_credit=shares_credit)
    features = Features(count=3, names=("x", "y", "z"), derived=(total,))
    return sketch(TREES, features, link="sigmoid", classes=((0, 1),))


# The same trees, for a caller who computes the sum.
PLAIN = sketch(TREES, Features(count=4, names=("x", "y", "z", "total")), link="sigmoid", classes=((0, 1),))
WIDE_ROWS = ROWS.assign(total=ROWS.x + ROWS.y)
SUMS = ["weight", "total_gain", "total_cover", "impurity", "roots", "prediction_change", "holdout_gain"]


def test_a_derived_feature_without_sources_to_credit_stands_under_its_own_name():
    model, types = model_with(False), [*SUMS, "gain", "min_depth", "frequency", "shap"]
    found = treedump.importance(model, types, data=ROWS, target=TARGET)
    pd.testing.assert_frame_equal(found, treedump.importance(PLAIN, types, data=WIDE_ROWS, target=TARGET))
    assert any("'total'" in note for note in found.attrs["notes"])
    explanation = treedump.explain(model, ROWS)
    assert explanation.feature_names == ["x", "y", "z", "total"]
    assert_allclose(explanation.values, treedump.explain(PLAIN, WIDE_ROWS).values)
    assert treedump.importance([model, model], "weight")["weight"].to_dict() == {
        "x": 2,
        "y": 0,
        "z": 0,
        "total": 2,
    }
    assert treedump.interactions(model).iloc[0].tolist() == ["x", "total", 2]


@pytest.mark.parametrize(
    "measure", [lambda *a, **k: treedump.importance(*a, SUMS, **k), treedump.class_importance]
)
def test_sources_share_the_importance_of_a_derived_feature(measure):
    expected = measure(PLAIN, data=WIDE_ROWS, target=TARGET)
    expected.loc[["x", "y"]] += expected.loc["total"] / 2
    pd.testing.assert_frame_equal(measure(model_with(True), data=ROWS, target=TARGET), expected[:3])


def test_sources_share_shap_values_before_their_sizes_are_taken():
    model, plain = model_with(True), treedump.explain(PLAIN, WIDE_ROWS).values
    expected = plain[:, :3] + plain[:, 3:] * np.array([[0.5], [0.5], [0]])
    assert_allclose(treedump.explain(model, ROWS).values, expected)
    found = treedump.importance(model, ["shap", "min_depth"], data=ROWS)
    assert_allclose(found["shap"], abs(expected).mean(axis=(0, 2)))
    assert_allclose(found["min_depth"], [0, 0.5, np.nan])


def test_permutation_shuffles_the_inputs_and_derives_again():
    model = model_with(False)
    expected = treedump.permutation_importance(model.predict, ROWS, TARGET)
    pd.testing.assert_frame_equal(treedump.permutation_importance(model, ROWS, TARGET), expected)
    assert expected["drop"]["y"] > 0.1
    found = treedump.importance(model, "permutation", data=ROWS, target=TARGET)
    assert_allclose(found["permutation"], [*expected["drop"], np.nan])
    grouped = treedump.importance(model, "permutation", data=ROWS, target=TARGET, features=["x+y"])
    assert grouped["permutation"].dropna().index.tolist() == ["z", "x+y"]
