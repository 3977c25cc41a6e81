import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

import treedump
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, example, with_covers, with_gains
from treedump.metrics.importance.measure import measure
from treedump.schema import Features

LOANS = EXAMPLES / "credit.csv"
BARE = sketch([Split(0, 0.5, 0.0, Split(1, 0.5, 1.0, 3.0))])
ROWS = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "z": 0})


def stumps(names, gains, **training):
    trees = [Split(feature, 0.5, 0.0, 1.0) for feature in range(len(gains))]
    return with_gains(sketch(trees, Features(count=len(names), names=tuple(names))), gains, **training)


def test_what_the_file_lacks_is_left_out_with_the_way_to_get_it():
    found = treedump.importance(BARE)
    assert list(found) == ["weight", "frequency", "min_depth", "roots"]
    assert "total_gain" in found.attrs["absent"]
    assert "no gains or covers" in found.attrs["notes"][0]
    assert "--data" in found.attrs["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"types": "gain"}, treedump.NotRecordedError, "no gains"),
        ({"types": "totalgain"}, treedump.UsageError, "Did you mean 'total_gain'"),
        ({"types": "shap"}, treedump.UsageError, "--data"),
        ({"types": "permutation", "data": ROWS}, treedump.UsageError, "--target"),
        ({"target": "y"}, treedump.UsageError, "needs data"),
        ({"repeats": 3}, treedump.UsageError, "permutation"),
    ],
)
def test_a_type_that_is_named_and_cannot_be_given_is_an_error(arguments, error, words):
    with pytest.raises(error, match=words):
        treedump.importance(BARE, **arguments)


@pytest.mark.parametrize("given", ["absent.pkl", [], None, [BARE, 3]])
def test_only_models_are_measured(given):
    with pytest.raises(treedump.TreedumpError):
        treedump.importance(given)


def test_a_path_or_a_live_forest_is_one_model():
    forest = RandomForestRegressor(3, random_state=0).fit(ROWS, [0, 1, 2, 4])
    assert_allclose(treedump.importance(forest)["impurity"], forest.feature_importances_)
    path = EXAMPLES / "iris-forest.pkl"
    assert treedump.importance(str(path)).equals(treedump.importance(example(path.name)))


def test_leaves_too_large_to_square_have_no_prediction_change():
    found = treedump.importance(with_covers(sketch([Split(0, 0.5, -1e300, 1e300)])))
    assert "prediction_change" in found.attrs["absent"]


def test_rows_supply_absent_statistics_and_the_result_says_so():
    found = treedump.importance(BARE, ["weight", "total_gain", "cover"], data=ROWS)
    assert found["total_gain"].tolist() == [4, 2, 0]
    assert found["cover"].tolist() == [4, 2, 0]
    assert found.attrs["recomputed"] == ["total_gain", "cover"]
    assert "recomputed" in found.attrs["notes"][0]


def test_stored_statistics_are_never_replaced():
    found = treedump.importance(with_gains(BARE, [7, 1]), ["total_gain", "cover"], data=ROWS)
    assert found["total_gain"].tolist() == [7, 1, 0]
    assert found.attrs["recomputed"] == ["cover"]


def test_data_and_a_target_add_their_types_but_not_those_for_particular_rows():
    model = example("credit-lightgbm.txt")
    found = treedump.importance(model, data=LOANS, target="default")
    assert list(found)[-2:] == ["shap", "permutation"]
    assert_allclose(found["shap"], np.abs(treedump.explain(model, LOANS).values[:, :, 0]).mean(axis=0))
    assert_allclose(found["permutation"], treedump.permutation_importance(model, LOANS, "default")["drop"])


def test_features_that_were_not_shuffled_have_no_value_and_a_group_has_a_row():
    model, given = example("credit-lightgbm.txt"), {"features": ["age", "income+loan_amount"], "repeats": 2}
    found = treedump.importance(model, ["permutation", "weight"], data=LOANS, target="default", **given)
    expected = treedump.permutation_importance(model, LOANS, "default", **given)["drop"]
    assert found["permutation"].dropna().to_dict() == expected.to_dict()
    assert np.isnan(found.loc["income+loan_amount", "weight"])


def test_encoded_columns_add_up_to_the_callers():
    model = example("credit-forest.pkl")
    plain, encoded = (
        treedump.importance(model, "impurity", encoded=flag)["impurity"] for flag in (False, True)
    )
    assert len(encoded.filter(like="housing")) == 3
    assert encoded.filter(like="housing").sum() == pytest.approx(plain["housing"])
    with pytest.raises(treedump.UnsupportedError, match="encoded"):
        treedump.importance(model, "permutation", data=LOANS, target="default", encoded=True)


def test_millions_of_idle_features_take_little_memory():
    model = with_covers(with_gains(replace(BARE, features=Features(count=2**24)), [7, 1]))
    tracemalloc.start()
    table = measure([model, model], ["total_gain", "min_depth", "frequency", "prediction_change"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.names() == ["f0", "f1"]
    assert peak < 64 * 2**20


def test_a_model_without_splits_scores_nothing():
    found = treedump.importance(with_covers(with_gains(sketch([1.0]), [])))
    assert found["min_depth"].isna().all()
    assert (found.drop(columns="min_depth") == 0).all(axis=None)


def test_several_models_are_matched_by_name():
    found = treedump.importance(
        [stumps("abc", [6, 2]), stumps("bda", [4, 1, 2])], ["total_gain", "min_depth"]
    )
    assert found["total_gain"].to_dict() == {"a": 4, "b": 3, "c": 0, "d": 0.5}
    assert_allclose(found["total_gain_std"], np.std([[6, 2], [2, 4], [0, 0], [0, 1]], axis=1, ddof=1))
    assert found["total_gain_rank"].tolist() == [1, 2, 4, 3]
    assert_allclose(found["min_depth"], [0, 0, np.nan, 0])


def test_a_name_stored_with_underscores_is_the_same_feature():
    found = treedump.importance([stumps(["a b", "c"], [6, 2]), stumps(["c", "a_b"], [4, 2])], "total_gain")
    assert found["total_gain"].to_dict() == {"a b": 4, "c": 3}
    both = treedump.importance([stumps(["a b", "a_b"], [6, 2]), stumps(["a_b"], [4])], "total_gain")
    assert both["total_gain"].to_dict() == {"a b": 3, "a_b": 3}


def test_a_model_without_names_is_matched_by_position_or_not_at_all():
    nameless = replace(stumps("xy", [2, 4]), features=Features(count=2))
    found = treedump.importance([nameless, stumps("ab", [6, 2])], "total_gain")
    assert found["total_gain"].to_dict() == {"a": 4, "b": 3}
    assert "by position" in found.attrs["notes"][0]
    for others in (["abc"], ["ab", "ba"]):
        with pytest.raises(treedump.UsageError, match="no feature names"):
            treedump.importance([nameless, *(stumps(names, [1, 1]) for names in others)])


def test_models_in_different_units_are_compared_by_shares():
    models = [stumps("ab", [300, 100], gain_unit="gini"), stumps("ab", [1, 3], gain_unit="loss")]
    found = treedump.importance(models, ["total_gain", "weight"])
    assert found["total_gain"].tolist() == [0.5, 0.5]
    assert found["weight"].tolist() == [1, 1]
    assert found.attrs["shares"] == ["total_gain"]
    assert "shares" in found.attrs["notes"][0]


def test_recomputed_gains_are_never_averaged_with_stored_ones():
    models = [BARE, with_gains(BARE, [7, 1])]
    found = treedump.importance(models, data=ROWS)
    assert not {"total_gain", "gain", "impurity", "tree_share"} & set(found)
    assert "prediction_change" in found
    with pytest.raises(treedump.UnsupportedError, match="recomputed"):
        treedump.importance(models, "total_gain", data=ROWS)


def test_a_sharp_disagreement_is_pointed_out():
    features = [0] + [1, 2, 3, 4, 5] * 6
    model = sketch([Split(one, 0.5, 0.0, 1.0) for one in features], Features(count=6))
    (text,) = treedump.importance(with_gains(model, [100] + [1] * 30), ["total_gain", "weight"]).attrs[
        "notes"
    ]
    assert "f0: it is number 1 by total_gain and 6 by weight" in text
    assert treedump.importance(with_gains(model, [1] * 31), ["total_gain", "weight"]).attrs["notes"] == []


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, "cab"),
        ({"top": 2}, "ca"),
        ({"top": 9}, "cab"),
        ({"share": 0.6}, "c"),
        ({"share": 0.9}, "ca"),
        ({"share": 0.91}, "cab"),
        ({"share": 1, "top": 1}, "c"),
    ],
)
def test_selection_gives_the_fewest_names(limits, expected):
    assert treedump.select_features(stumps("abcd", [0.3, 0.1, 0.6]), **limits) == list(expected)


def test_selection_knows_that_less_depth_is_more():
    assert treedump.select_features(BARE, "min_depth", top=1) == ["x"]


@pytest.mark.parametrize(
    "limits", [{"top": 0}, {"top": 1.5}, {"share": 90}, {"by": "min_depth", "share": 0.5}]
)
def test_selection_refuses_senseless_limits(limits):
    with pytest.raises(treedump.UsageError):
        treedump.select_features(BARE, **limits)
