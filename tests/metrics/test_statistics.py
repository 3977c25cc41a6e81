from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.tree import DecisionTreeRegressor

import treedump
from treedump.data.dataset import Dataset
from treedump.metrics.statistics import STATISTICS, with_statistics

ROWS, TARGET = load_diabetes(return_X_y=True, as_frame=True)


def recomputed(model, rows):
    return with_statistics(model, STATISTICS, Dataset(rows), "a test")


@pytest.fixture(scope="module")
def model():
    return treedump.load(DecisionTreeRegressor(max_depth=5, random_state=0).fit(ROWS, TARGET))


def without(model, *names):
    return replace(model, trees=replace(model.trees, **dict.fromkeys(names)))


def test_the_training_rows_restore_the_statistics_of_plain_squared_error(model):
    found = recomputed(without(model, "cover", "gain"), ROWS)
    assert_array_equal(found.trees.cover, model.trees.cover)
    assert_allclose(found.trees.gain, model.trees.gain, rtol=1e-9)
    assert found.training.recomputed == {"cover", "gain"}
    assert found.training.cover_unit == "rows"
    assert found.training.gain_unit != model.training.gain_unit


@pytest.mark.parametrize(("absent", "kept"), [("cover", "gain"), ("gain", "cover")])
def test_a_stored_statistic_is_never_replaced(model, absent, kept):
    found = recomputed(without(model, absent), ROWS[:50])
    assert getattr(found.trees, kept) is getattr(model.trees, kept)
    assert found.training.recomputed == {absent}
    assert recomputed(model, ROWS[:50]) is model


def test_batches_add_up(model, tmp_path):
    ROWS[:7].to_parquet(tmp_path / "a.parquet")
    ROWS[7:].to_parquet(tmp_path / "b.parquet")
    assert_array_equal(recomputed(without(model, "cover"), tmp_path).trees.cover, model.trees.cover)


def test_nodes_that_no_row_reaches_gain_nothing(model):
    found = recomputed(without(model, "cover", "gain"), pd.concat([ROWS[:1]] * 3))
    assert set(np.unique(found.trees.cover)) == {0, 3}
    assert not found.trees.gain.any()
    with pytest.raises(treedump.DataError, match="no rows"):
        recomputed(without(model, "cover"), ROWS[:0])
