from collections import Counter

import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

import treedump
from tests.support.made import model_of, random_trees
from tests.support.sketches import Split, sketch
from tests.support.statistics import path_to, with_gains
from treedump.schema import Features


@given(st.integers(0, 1000), st.sampled_from([2, 3]))
def test_each_split_is_credited_with_the_nearest_other_features_above_it(seed, order):
    trees = random_trees(seed, most_splits=20)
    model = with_gains(
        model_of(trees, Features(count=4)), np.random.default_rng(seed).random(len(trees.splits))
    )
    counts, gains = Counter(), Counter()
    for split in trees.splits:
        nearest = list(dict.fromkeys(f"f{trees.feature[node]}" for node in path_to(trees, split)[::-1]))[
            :order
        ]
        if len(nearest) == order:
            counts[tuple(sorted(nearest))] += 1
            gains[tuple(sorted(nearest))] += model.trees.gain[split]
    found = treedump.interactions(model, order=order)
    assert found["gain"].is_monotonic_decreasing
    found = found.set_index(list(found.columns[:order]))
    assert found["count"].to_dict() == counts
    assert found["gain"].to_dict() == pytest.approx(gains)


def test_a_planted_interaction_comes_first():
    rows = np.random.default_rng(0).random((1500, 6))
    target = 4 * (rows[:, 1] > 0.5) * (rows[:, 4] > 0.5) + rows[:, 0] + rows[:, 2]
    model = treedump.load(xgboost.train({"max_depth": 4}, xgboost.DMatrix(rows, target), 10))
    assert treedump.interactions(model, top=1).iloc[0, :2].tolist() == ["f1", "f4"]


def test_a_file_without_gains_is_ranked_by_count():
    model = sketch([Split(0, 0.5, 0.0, Split(2, 0.5, 1.0, 3.0))])
    assert treedump.interactions(model).to_dict("records") == [
        {"feature_1": "x", "feature_2": "z", "count": 1}
    ]
    with pytest.raises(treedump.NotRecordedError, match="no gains"):
        treedump.interactions(model, by="gain")


def test_stumps_have_none():
    found = treedump.interactions(sketch([Split(0, 0.5, 0.0, 1.0)]))
    assert found.empty
    assert "No path tests 2 different features." in found.attrs["notes"]
