"""LightGBM stores lists of labels without their columns. A guess at those must never reach a result."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import treedump
from tests.support.boosters import assert_scores
from tests.support.real_libraries import convert, real_scores

GRADES = list("ABCDE")
_grade, _weekday = np.random.default_rng(0).integers(0, 5, (2, 300))
TARGET = _grade * 3.0 + _weekday % 2 * 5


def trained(*, is_guess_right):
    """Either way, one of the two columns has five labels and the other holds the numbers 0 to 4."""
    grade = pd.Categorical.from_codes(_grade, GRADES, ordered=not is_guess_right)
    rows = pd.DataFrame({"grade": grade, "weekday": _weekday})
    settings = {"min_data_per_group": 5, "min_data_in_leaf": 5, "verbose": -1}
    data = lgb.Dataset(rows, TARGET, categorical_feature="auto" if is_guess_right else ["weekday"])
    return lgb.train(settings, data, 4), rows


@pytest.fixture(scope="module", params=[True, False], ids=["right guess", "wrong guess"])
def booster_and_rows(request):
    return trained(is_guess_right=request.param)


@pytest.mark.parametrize("extension", ["json", "onnx", "sql", "pkl"])
def test_a_conversion_that_needs_the_labels_is_refused(booster_and_rows, extension, tmp_path):
    with pytest.raises(treedump.TreedumpError, match="--category-columns"):
        treedump.save(booster_and_rows[0], tmp_path / f"model.{extension}")


@pytest.mark.parametrize("name", ["model.txt", "model.parquet"])
def test_a_format_that_keeps_the_lists_keeps_the_doubt(booster_and_rows, name, tmp_path):
    booster, rows = booster_and_rows
    copy = treedump.load(treedump.save(booster, tmp_path / name).path)
    assert_scores(copy.predict(rows), booster.predict(rows))
    with pytest.raises(treedump.TreedumpError, match="--category-columns"):
        treedump.save(copy, tmp_path / "model.sql")


@pytest.mark.parametrize("target", ["xgboost", "onnx", "lightgbm"])
def test_named_category_columns_convert_exactly(booster_and_rows, target, tmp_path):
    booster, rows = booster_and_rows
    model = treedump.load(booster, category_columns=["grade"])
    assert model.features.labels(0) == tuple(GRADES)
    path = convert(model, tmp_path, target, inputs="float32")
    assert_scores(real_scores(path, rows.astype({"grade": object})), booster.predict(rows))


def test_labels_are_in_doubt_though_training_never_saw_the_last(tmp_path):
    grade = pd.Categorical.from_codes(_grade % 4, GRADES, ordered=True)
    rows = pd.DataFrame({"grade": grade, "weekday": _weekday % 3})
    booster = lgb.train({"verbose": -1}, lgb.Dataset(rows, TARGET, categorical_feature=["weekday"]), 2)
    with pytest.raises(treedump.TreedumpError, match="--category-columns"):
        treedump.save(booster, tmp_path / "model.sql")


def test_a_wrapper_takes_category_columns(booster_and_rows, tmp_path):
    rows = booster_and_rows[1]
    member = lgb.LGBMClassifier(n_estimators=2, verbose=-1)
    declared = {"categorical_feature": ["weekday"]} if rows.grade.cat.ordered else {}
    fitted = CalibratedClassifierCV(FrozenEstimator(member.fit(rows, TARGET > 8, **declared))).fit(
        rows, TARGET > 8
    )
    with pytest.raises(treedump.TreedumpError, match="--category-columns"):
        convert(fitted, tmp_path, "onnx")
    path = convert(treedump.load(fitted, category_columns=["grade"]), tmp_path, "onnx")
    assert_scores(real_scores(path, rows.astype({"grade": object})), fitted.predict_proba(rows))


def test_example_rows_hold_codes_that_reach_the_bound(booster_and_rows):
    booster = booster_and_rows[0]
    model = treedump.load(booster)
    highest = treedump.score_range(model).high
    codes = [float(str(value).removeprefix("code ")) for value in highest.rows[0].values()]
    assert booster.predict(np.array([codes]))[0] == pytest.approx(highest.found)
    assert model.predict(highest.rows)[0, 0] == pytest.approx(highest.found)


def test_a_counterfactual_changes_the_callers_own_columns(booster_and_rows):
    booster, rows = booster_and_rows
    row = rows[(rows.grade == "A") & (rows.weekday == 0)][:1]
    threshold = np.quantile(booster.predict(rows), 0.9)
    found = treedump.counterfactual(booster, row, threshold=threshold)
    assert found.rows.grade.isin(GRADES).all()
    assert booster.predict(found.rows)[0] >= threshold


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["grade", "weekday"], "labels for 1 column"),
        (["grades"], "Did you mean 'grade'"),
        ("grade", "a list"),
    ],
)
def test_category_columns_that_do_not_fit_are_refused(booster_and_rows, names, words):
    with pytest.raises(treedump.TreedumpError, match=words):
        treedump.load(booster_and_rows[0], category_columns=names)
