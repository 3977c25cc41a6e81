from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import treedump
from tests.support.made import AWKWARD, model_of, named, random_trees
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, with_covers
from treedump.schema import Categories, Features


def walked(model, value):
    """Feature 0 follows the value; every other split goes both ways."""
    trees, raw = model.trees, model.outputs.base.copy()
    waiting = [(root, trees.weight[tree]) for tree, root in enumerate(trees.roots)]
    for node, weight in waiting:
        if (left := trees.left[node]) < 0:
            raw[trees.output[trees.tree[node]] + np.arange(trees.width)] += weight * trees.value[node]
        elif trees.feature[node] == 0:
            waiting.append((left + (not trees.goes_left(node, np.array([value]))[0]), weight))
        else:
            waiting += [
                (child, weight * trees.cover[child] / trees.cover[node]) for child in (left, left + 1)
            ]
    return raw


@given(st.integers(0, 1000))
def test_every_value_gets_what_a_walk_gives(seed):
    trees = random_trees(seed, "float64", n_features=2, most_splits=15, width=2, n_outputs=3)
    model = with_covers(model_of(trees, Features(count=2)))
    found = treedump.partial_dependence(model, "f0")
    points = {
        float(row.value.replace("missing", "nan")): row.Index
        for row in found[found["low"].isna()].itertuples()
    }
    for value in [*AWKWARD[1:-1], 70, 0.05, 2.5]:
        row = points.get(value, np.searchsorted(found["high"].dropna(), value))
        assert_allclose(found.iloc[row, 3:].astype(float), walked(model, value), atol=1e-12)
    assert_allclose(found.iloc[-1, 3:].astype(float), walked(model, np.nan), atol=1e-12)


def test_it_equals_scikit_learns_recursion():
    rows, target = load_diabetes(return_X_y=True)
    forest = RandomForestRegressor(5, max_depth=5, random_state=0).fit(rows, target)
    expected = partial_dependence(forest, rows, [2], method="recursion", grid_resolution=30)
    found = treedump.partial_dependence(treedump.load(forest), 2).dropna()
    positions = np.searchsorted(found["high"], expected["grid_values"][0].astype(np.float32))
    assert_allclose(found["raw"].iloc[positions], expected["average"][0])


def test_categories_are_named():
    features = named("city", "age", categories={0: Categories(labels=("Oslo", "Rome"))})
    tree = Split(1, 30, 0.0, Split(0, frozenset([1]), 4.0, 8.0, missing_left=True))
    found = treedump.partial_dependence(with_covers(sketch([tree], features), [2, 1, 1]), "city")
    assert dict(zip(found["value"], found["raw"], strict=True)) == {
        "Oslo": 4,
        "Rome": 2,
        "any other": 4,
        "missing": 2,
    }


def test_what_cannot_be_exact_is_refused():
    model = with_covers(sketch([Split(0, 0.5, 0.0, 1.0)]))
    with pytest.raises(treedump.UsageError, match="no feature 'w'"):
        treedump.partial_dependence(model, "w")
    with pytest.raises(treedump.UnsupportedError, match="summed or averaged"):
        treedump.partial_dependence(replace(model, outputs=replace(model.outputs, aggregation="max")), "x")


def test_a_marker_goes_the_way_of_the_value_that_replaces_it():
    x = np.r_[np.arange(10.0), -999][:, None]
    imputer = SimpleImputer(missing_values=-999, strategy="constant", fill_value=7.0)
    pipeline = make_pipeline(imputer, DecisionTreeRegressor(max_depth=1)).fit(x, np.r_[np.arange(10) > 5, 1])
    found = treedump.partial_dependence(pipeline, 0).set_index("value")["raw"]
    assert found["-999"] == pytest.approx(pipeline.predict([[-999.0]])[0])
    assert {rule.endswith("or -999") for rule in treedump.rules(pipeline)["rule"]} == {True, False}


def _inside(found, suffix=""):
    """A number from each line's stretch, or NaN."""
    return np.where(found["high" + suffix] == np.inf, found["low" + suffix] + 1, found["high" + suffix])


@pytest.fixture(scope="module")
def boosted():
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 3)).round(1)
    rows[::9, 0] = np.nan
    target = np.nan_to_num(rows[:, 0], nan=1) * rows[:, 1] + rows[:, 2] > 0
    return HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=5).fit(rows, target), rows


def test_means_and_curves_over_rows_are_the_models_own_predictions(boosted):
    estimator, rows = boosted
    found = treedump.partial_dependence(estimator, 0, data=rows, output="score")
    curves = [estimator.predict_proba(np.where([1, 0, 0], value, rows))[:, 1] for value in _inside(found)]
    assert found["value"].iloc[-1] == "missing"
    assert_allclose(found["True"], np.mean(curves, axis=1))
    frame = pd.DataFrame(rows, index=np.arange(200)[::-1] * 2)
    each = treedump.partial_dependence(estimator, 0, data=frame, output="score", individual=True)
    assert_allclose(each["True"], np.transpose(curves).ravel())
    assert each.index.unique().equals(frame.index)


def test_two_features_over_rows_are_scikit_learns(boosted, monkeypatch):
    monkeypatch.setattr("treedump.metrics.dependence_means._VALUES_AT_ONCE", 450)
    estimator, rows = boosted
    expected = partial_dependence(estimator, rows, [1, 2], method="brute", grid_resolution=5)
    found = treedump.partial_dependence(estimator, [1, 2], data=rows, output="score")
    table = found.pivot_table("True", "high_1", "high_2")
    at = [ends.searchsorted(grid) for ends, grid in zip(table.axes, expected["grid_values"], strict=True)]
    assert_allclose(table.to_numpy()[np.ix_(*at)], expected["average"][0])


def test_two_features_by_the_covers_are_scikit_learns(boosted):
    rows = np.nan_to_num(boosted[1])
    tree = DecisionTreeRegressor(max_depth=5, random_state=0).fit(rows, rows.prod(axis=1))
    expected = partial_dependence(tree, rows, [0, 2], method="recursion", grid_resolution=9)
    table = treedump.partial_dependence(tree, (0, 2)).pivot_table("raw", "high_1", "high_2")
    grids = np.float32(expected["grid_values"])
    at = [ends.searchsorted(grid) for ends, grid in zip(table.axes, grids, strict=True)]
    assert_allclose(table.to_numpy()[np.ix_(*at)], expected["average"][0])


def test_fewer_points_are_some_of_the_same_lines_and_a_note_says_so(boosted):
    estimator, rows = boosted
    whole, few = (treedump.partial_dependence(estimator, 1, data=rows, points=n) for n in (None, 4))
    assert len(few) == 5 < len(whole)
    assert_allclose(few["True"], whole.set_index("value")["True"][few["value"]])
    assert f"5 of the {len(whole)} values or ranges" in few.attrs["notes"][-1]


def test_a_score_without_rows_says_that_it_is_not_the_mean_score(boosted):
    raw, score = (treedump.partial_dependence(boosted[0], 1, output=kind) for kind in ("raw", "score"))
    assert_allclose(score["True"], 1 / (1 + np.exp(-raw["True"])))
    assert "not the mean score" in score.attrs["notes"][-1]


def test_the_default_for_several_members_is_the_score_of_the_whole_model():
    model, rows = treedump.load(EXAMPLES / "lending/champion.pkl"), EXAMPLES / "lending/holdout.csv"
    found = treedump.partial_dependence(model, "Job", data=rows)
    assert found.equals(treedump.partial_dependence(model, "Job", data=rows, output="score"))
