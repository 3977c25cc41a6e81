import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor

import treedump
from treedump.data.names import spelled_alike


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["net income", "Age"], ["age", "net_income"], ["Age", "net income"]),
        (["x<1", "y"], ["x_1", "y"], ["x<1", "y"]),
        (["x<1", "y"], ["y", "x_1"], ["y", "x_1"]),
        (["x<1"], ["x>1"], ["x>1"]),
        (["x<1", "x_1"], ["x_1", "z"], ["x_1", "z"]),
        (["a b", "a_b"], ["a_b"], ["a_b"]),
    ],
)
def test_a_name_is_respelled_only_where_it_can_mean_one_feature(first, second, expected):
    assert spelled_alike([first, second]) == [first, expected]


def test_lightgbm_finds_its_columns_wherever_their_spaces_stand(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["type_WD ", " lot", "sale  price"])
    booster = LGBMRegressor(n_estimators=3, min_child_samples=2, verbose=-1).fit(rows, rows.sum(axis=1))
    model = treedump.load(booster.booster_)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for given in (rows.iloc[:, ::-1], tmp_path / "rows.csv"):
        np.testing.assert_allclose(model.predict(given)[:, 0], booster.predict(rows))
    with pytest.raises(treedump.DataError, match="Did you mean 'lot'"):
        model.predict(rows.rename(columns={" lot": "lot"}))
