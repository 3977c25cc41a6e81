"""Freshly trained models, converted and then used as their target's users would, on the source's own rows."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, pipeline, preprocessing

import treedump
from tests.support.real_libraries import assert_same_scores, convert
from tests.support.sketches import Split, sketch
from treedump.schema import Features


def table(labels):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.integers(1, 9, 300) / 4, "kind": random.choice(labels, 300)})
    return rows.astype({"kind": "category"}), rows.x + 3 * (rows.kind == labels[1])


def booster_scores(path, rows):
    if path.suffix == ".txt":
        return lightgbm.Booster(model_file=path).predict(rows)[:, None]
    wrapper = xgboost.XGBRegressor()
    wrapper.load_model(path)
    return wrapper.predict(rows)[:, None]


@pytest.mark.parametrize("target", ["xgboost", "lightgbm"])
def test_a_category_column_of_numbers_is_read_by_label_in_frames_and_arrays(tmp_path, target):
    rows, values = table([30, 2, 10])
    source = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(rows, values)
    path = convert(source, tmp_path, target, inputs="float32")
    for given in (rows, rows.to_numpy(float)):
        assert_same_scores(booster_scores(path, given), source.predict(rows)[:, None])


@pytest.mark.parametrize(("target", "name"), [("xgboost", "model.json"), ("lightgbm", "model.txt")])
def test_large_numeric_labels_stay_labels_and_the_result_gives_their_codes(tmp_path, target, name):
    rows, values = table([-1, 90210, 10**9])
    source = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(rows, values)
    conversion = treedump.save(source, tmp_path / name, target, inputs="float32")
    assert_same_scores(booster_scores(conversion.path, rows), source.predict(rows)[:, None])
    assert "in an array as a code: 0 for -1, 1 for 90210" in str(conversion)
    assert ("type int64" in str(conversion)) == (target == "xgboost")


def test_the_result_says_when_an_array_needs_labels_in_place_of_codes(tmp_path):
    source = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(*table([30, 2, 10]))
    assert "as its labels, even in an array" in str(treedump.save(source, tmp_path / "model.pkl"))
    assert "plain numbers (2, 10 and 30), not as codes" in str(treedump.save(source, tmp_path / "model.onnx"))


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_the_shap_package_explains_upgraded_gradient_boosting(tmp_path, task):
    shap = pytest.importorskip("shap")
    rows, values = table([0, 1, 2])
    rows = rows.astype(float)
    source = getattr(ensemble, f"GradientBoosting{task}")(n_estimators=3).fit(rows, values > 2)
    copy = pickle.loads(convert(source, tmp_path, "sklearn").read_bytes())
    before, after = (shap.TreeExplainer(one)(rows[:5]) for one in (source, copy))
    np.testing.assert_allclose(after.values, before.values, atol=1e-9)
    np.testing.assert_allclose(after.base_values, before.base_values)
    np.testing.assert_allclose(copy.feature_importances_, source.feature_importances_)


@pytest.mark.parametrize(("names", "written"), [(("=", "b="), ["_", "b_"]), (("a=", "=b"), ["a=", "=b"])])
def test_lightgbm_opens_a_file_whose_names_have_equals_signs(tmp_path, names, written):
    path = convert(sketch([Split(0, 1.0, 1, 2)], Features(count=2, names=names)), tmp_path, "lightgbm")
    assert lightgbm.Booster(model_file=path).feature_name() == written


def test_the_guarantee_names_integers_that_lightgbm_rounds(tmp_path):
    model, rows = sketch([Split(0, 2**30 + 0.5, 1, 2)], Features(count=1)), np.array([[2**30 + 1]])
    conversion = treedump.save(model, tmp_path / "model.txt")
    assert booster_scores(conversion.path, rows.astype(float)) == model.predict(rows)
    assert booster_scores(conversion.path, rows) != model.predict(rows)
    assert "integer arrays with values above 2**24, which the file rounds" in conversion.guarantee


def test_a_scaler_is_folded_as_it_works_on_float64_and_the_guarantee_says_so(tmp_path):
    rows, values = table([0, 1, 2])
    steps = preprocessing.StandardScaler(), ensemble.RandomForestRegressor(2, random_state=0)
    source = treedump.load(pipeline.make_pipeline(*steps).fit(rows.astype(float), values))
    assert "which the source scales in float32" in treedump.save(source, tmp_path / "model.onnx").guarantee
    kept = treedump.load(treedump.save(source, tmp_path / "model.parquet").path)
    assert kept.features.scalings == source.features.scalings != {}


def test_the_result_says_what_a_library_cannot_compute_without_statistics(tmp_path):
    bare = sketch([Split(0, 1.0, 1, 2)], None, "float32")
    assert "XGBoost's own SHAP" in str(treedump.save(bare, tmp_path / "model.json"))
    conversion = treedump.save(bare, tmp_path / "model.txt")
    assert "importances will be 0" in str(conversion)
    assert not lightgbm.Booster(model_file=conversion.path).feature_importance().any()


def test_a_written_histogram_booster_has_the_state_of_a_real_fit(tmp_path):
    """It is fitted on one column and then widened, which a new field of scikit-learn's could outdate."""
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 7))).add_prefix("x")
    source = ensemble.HistGradientBoostingRegressor(max_iter=1, early_stopping=False).fit(rows, rows["x5"])
    written = pickle.loads(treedump.save(source, tmp_path / "model.pkl").path.read_bytes())

    def sizes(part):
        state = vars(part).items()
        numbers = {name: value for name, value in state if "n_features" in name}
        return numbers | {name: len(value) for name, value in state if isinstance(value, list | np.ndarray)}

    assert sizes(written) == sizes(source)
    assert sizes(written._bin_mapper) == sizes(source._bin_mapper)
    np.testing.assert_allclose(written.predict(rows), source.predict(rows))
