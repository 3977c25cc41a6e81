from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import treedump
from tests.support.made import AWKWARD, model_of, random_trees
from tests.support.shapley import against_background, chain
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, example
from treedump.schema import Features, Outputs


@given(
    seed=st.integers(0, 10**6),
    precision=st.sampled_from(["float32", "float64"]),
    width=st.sampled_from([1, 1, 2]),
    n_background=st.sampled_from([1, 5, 64, 70]),
)
def test_values_and_pairs_are_shapleys_by_definition(seed, precision, width, n_background):
    """With category sets, missing values and rows on thresholds, and without covers."""
    random = np.random.default_rng(seed)
    trees = random_trees(seed, precision, n_features=5, n_trees=3, most_splits=14, width=width, n_outputs=3)
    trees = replace(trees, value=trees.value.round() if seed % 3 else trees.value)
    model = model_of(trees, Features(count=5), Outputs(base=np.arange(3.0), aggregation="mean"))
    rows, background = (
        random.choice([*AWKWARD, np.nan], (n, 5)).astype(precision) for n in (9, n_background)
    )
    values, matrix, base = against_background(
        lambda mixed: model.predict(mixed, "raw"), rows[-1:], background
    )
    found = treedump.explain(model, rows, background=background)
    assert_allclose(found.values[-1], values, atol=1e-12)
    assert_allclose(found.base_values, base, atol=1e-12)
    paired = treedump.explain(model, rows, background=background, interactions=True)
    assert_allclose(paired.interactions[-1], matrix, atol=1e-12)


@pytest.mark.parametrize("n_features", [12, 20, 33, 150])
def test_long_paths_give_the_values_of_the_features_that_differ(n_features):
    """A feature that is the same in a row and the background plays no part, so the rest can be enumerated."""
    model, random = chain(2 * n_features, n_features), np.random.default_rng(0)
    varied = np.linspace(0, n_features - 1, 6).astype(int)

    def widened(narrow):
        wide = np.ones((len(narrow), n_features))
        wide[:, varied] = narrow
        return wide

    rows, background = random.normal(-1.3, 1, (4, 6)), random.normal(-1.3, 1, (70, 6))
    found = treedump.explain(model, widened(rows), background=widened(background), interactions=True)
    for at in range(4):
        values, matrix, _ = against_background(
            lambda mixed: model.predict(widened(mixed)), rows[[at]], background
        )
        assert_allclose(found.values[at, varied], values, atol=1e-12)
        assert_allclose(found.interactions[at][np.ix_(varied, varied)], matrix, atol=1e-12)
    assert not np.delete(found.values, varied, axis=1).any()


@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(5, random_state=0), xgboost.XGBClassifier(n_estimators=9)]
)
def test_values_are_those_of_the_shap_package(estimator):
    rows, target = make_classification(2000, 30, n_informative=25, flip_y=0.3, random_state=0)
    rows = rows.astype(np.float32)
    estimator.fit(rows[200:], target[200:])
    expected = shap.TreeExplainer(estimator, rows[100:200]).shap_values(rows[:100], check_additivity=False)
    found = treedump.explain(estimator, rows[:100], background=rows[100:200])
    assert_allclose(found.values, expected.reshape(found.values.shape), atol=1e-6)


@pytest.mark.parametrize(("n_background", "tolerance"), [(8, 1e-6), (100, 0.005)])
def test_probabilities_are_near_those_of_the_shap_package(n_background, tolerance):
    """It rescales for each background row. So do groups of one."""
    rows, target = make_classification(600, 8, weights=[0.9], random_state=0)
    rows = rows.astype(np.float32)
    estimator = xgboost.XGBClassifier(n_estimators=20, max_depth=3).fit(rows, target)
    background = rows[100 : 100 + n_background]
    theirs = shap.TreeExplainer(estimator, background, model_output="probability")
    found = treedump.explain(estimator, rows[:100], background=background, output="score")
    assert found.base_values[1] == pytest.approx(estimator.predict_proba(background)[:, 1].mean(), abs=1e-6)
    assert_allclose(found.values[:, :, 1], theirs.shap_values(rows[:100]), atol=tolerance)


@pytest.mark.parametrize("n_copies", [3, 7, 30])
def test_a_row_that_equals_its_background_has_no_reasons(n_copies):
    model, loans = example("credit-lightgbm.txt"), pd.read_csv(EXAMPLES / "credit.csv")
    for at in range(5):
        found = treedump.explain(
            model, loans.iloc[[at]], background=loans.iloc[[at] * n_copies], output="score"
        )
        assert found.reasons()["reason_1"].isna().all()


def test_no_background_row_is_left_out_however_the_work_is_cut(monkeypatch):
    model, loans = example("credit.onnx"), pd.read_csv(EXAMPLES / "credit.csv").drop(columns="default")
    whole = treedump.explain(model, loans[:50], background=loans, interactions=True)
    assert_allclose(whole.base_values, model.predict(loans, "raw").mean(axis=0))
    assert not any("covers" in note for note in whole.notes)
    for name, size in {"_MOST_BACKGROUND_AT_ONCE": 30, "_ROWS_AT_ONCE": 7, "_STEPS_PER_TASK": 100}.items():
        monkeypatch.setattr(f"treedump.engine.shap_background.{name}", size)
    results = []
    for count in ("1", "3"):
        monkeypatch.setenv("TREEDUMP_THREADS", count)
        results.append(treedump.explain(model, loans[:50], background=loans, interactions=True).interactions)
    assert_array_equal(*results)
    assert_allclose(results[0], whole.interactions, atol=1e-12)


def test_edge_cases_give_zeros_or_a_clear_refusal():
    model, rows = sketch([Split(0, 0.0, 1.0, 2.0)]), np.zeros((2, 3))
    assert not treedump.explain(sketch([2.0]), rows, background=rows, interactions=True).interactions.any()
    assert treedump.explain(model, rows[:0], background=rows, output="score").values.shape == (0, 3, 1)
    with pytest.raises(treedump.DataError, match="background has no rows"):
        treedump.explain(model, rows, background=rows[:0])
    with pytest.raises(treedump.UsageError, match="not both"):
        treedump.explain(model, rows, background=rows, data=rows)
