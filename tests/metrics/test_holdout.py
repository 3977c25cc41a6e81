import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

import treedump
from treedump.data.dataset import Dataset
from treedump.metrics.importance.holdout import holdout_gain


def made(n_rows, seed):
    """A flag and a grade that matter, and noise with a value of its own in every row."""
    random = np.random.default_rng(seed)
    columns = {"flag": random.integers(2, size=n_rows), "grade": random.integers(3, size=n_rows)}
    rows = pd.DataFrame(columns).assign(noise=random.random(n_rows))
    return rows, 2 * rows.flag + rows.grade / 2 + random.normal(size=n_rows)


@pytest.mark.parametrize(
    ("estimator", "prepare"),
    [
        (RandomForestClassifier(10, random_state=0), lambda target: target > 1.5),
        # LightGBM keeps the target's mean in its first tree, where it must not count as a residual.
        (lightgbm.LGBMRegressor(n_estimators=20, verbose=-1), lambda target: target + 1e6),
    ],
)
def test_many_valued_noise_leads_by_weight_and_scores_about_zero_here(estimator, prepare):
    (rows, target), (unseen, answers) = made(1000, 0), made(4000, 1)
    model = treedump.load(estimator.fit(rows, prepare(target)))
    found = treedump.importance(model, ["weight", "holdout_gain"], data=unseen, target=prepare(answers))
    assert found["weight"].idxmax() == "noise"
    assert found["holdout_gain"].idxmax() == "flag"
    assert abs(found["holdout_gain"]["noise"]) < 0.06 * found["holdout_gain"]["flag"]


def test_on_its_training_rows_a_regression_tree_gains_what_training_recorded():
    rows, target = made(300, 0)
    model = treedump.load(DecisionTreeRegressor(max_depth=6).fit(rows, target))
    assert_allclose(
        holdout_gain(model, Dataset(rows, target)), treedump.importance(model, "total_gain")["total_gain"]
    )


def test_each_round_meets_the_residuals_of_the_earlier_ones():
    (rows, target), (unseen, answers) = made(300, 0), made(40, 1)
    unseen, answers = unseen.to_numpy(np.float32), np.digitize(answers, [1, 2])
    estimator = GradientBoostingClassifier(n_estimators=3).fit(rows.to_numpy(), np.digitize(target, [1, 2]))
    scores = [estimator.init_.predict_proba(unseen), *estimator.staged_predict_proba(unseen)]
    expected = np.zeros(3)
    for (stage, k), tree in np.ndenumerate(estimator.estimators_):
        nodes = tree.tree_
        value, weight = nodes.value.ravel().copy(), nodes.weighted_n_node_samples
        for node in np.flatnonzero(nodes.children_left >= 0)[::-1]:
            children = [nodes.children_left[node], nodes.children_right[node]]
            value[node] = np.average(value[children], weights=weight[children])
        for row, path in enumerate(tree.decision_path(unseen).tolil().rows):
            residual = (answers[row] == k) - scores[stage][row, k]
            np.add.at(expected, nodes.feature[path[:-1]], 0.1 * np.diff(value[path]) * residual)
    assert_allclose(holdout_gain(treedump.load(estimator), Dataset(unseen, answers)), expected, atol=1e-9)


def test_a_model_that_estimates_no_target_is_refused():
    rows, target = made(50, 0)
    with pytest.raises(treedump.UnsupportedError, match="how unusual a row is"):
        holdout_gain(treedump.load(IsolationForest(n_estimators=2).fit(rows)), Dataset(rows, target))
