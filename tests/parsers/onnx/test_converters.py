"""What the real converters write is read as ONNX Runtime runs it."""

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.support.onnx_graphs import assert_like_runtime, runtime_outputs
from tests.support.preprocessed import edge_rows

RANDOM = np.random.default_rng(0)
ROWS = np.column_stack([RANDOM.normal(size=(200, 2)), RANDOM.integers(0, 8, 200)]).astype(np.float32)
COUNTS = (ROWS[:, 0] > 0) + (ROWS[:, 1] > 0.5).astype(int) + np.isin(ROWS[:, 2], [1, 4, 6])
TYPES = [("X", FloatTensorType([None, 3]))]
FOREST = {"boosting_type": "rf", "subsample": 0.8, "subsample_freq": 1}


@pytest.fixture
def skl2onnx():
    """It does not import beside every release of scikit-learn."""
    return pytest.importorskip("skl2onnx", exc_type=ImportError)


def assert_same_scores_and_labels(proto):
    model = assert_like_runtime(proto)
    assert model.provenance.version_drift == ()
    if model.classes:
        assert_array_equal(model.predict(ROWS, "label").ravel(), runtime_outputs(proto, ROWS)[0].ravel())
    return model


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (lightgbm.LGBMClassifier(), COUNTS > 1),
        (lightgbm.LGBMClassifier(), COUNTS),
        (lightgbm.LGBMClassifier(**FOREST), COUNTS > 1),
        (lightgbm.LGBMRegressor(**FOREST), COUNTS),
        (lightgbm.LGBMRegressor(objective="poisson"), COUNTS),
    ],
    ids=["binary", "classes", "forest", "regression forest", "poisson"],
)
def test_lightgbm(estimator, target):
    estimator.set_params(n_estimators=4, min_child_samples=3, min_data_per_group=3, cat_smooth=1, verbose=-1)
    estimator.fit(ROWS, target.astype(int), categorical_feature=[2])
    model = assert_same_scores_and_labels(onnxmltools.convert_lightgbm(estimator, initial_types=TYPES))
    assert_array_equal(np.bincount(model.trees.feature[model.trees.splits]), estimator.feature_importances_)


@pytest.mark.parametrize(
    "estimator",
    [xgboost.XGBClassifier(), xgboost.XGBRegressor(objective="count:poisson")],
    ids=["classes", "poisson"],
)
def test_xgboost(estimator):
    estimator.set_params(n_estimators=3).fit(ROWS, COUNTS)
    assert_same_scores_and_labels(onnxmltools.convert_xgboost(estimator, initial_types=TYPES))


@pytest.mark.parametrize("target", [(COUNTS > 1).astype(int), COUNTS], ids=["binary", "classes"])
def test_catboost(target, tmp_path):
    fitted = catboost.CatBoostClassifier(3, depth=3, verbose=0, thread_count=1, allow_writing_files=False)
    fitted.fit(ROWS, target).save_model(str(tmp_path / "model.onnx"), format="onnx")
    assert_same_scores_and_labels(onnx.load(tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (ensemble.BaggingClassifier(n_estimators=3, random_state=0), np.where(COUNTS > 1, "yes", "no")),
        (ensemble.BaggingClassifier(n_estimators=1, random_state=0), COUNTS),
        (ensemble.BaggingRegressor(n_estimators=3), COUNTS),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), COUNTS),
        (make_pipeline(pre.RobustScaler(), pre.MinMaxScaler(clip=True), DecisionTreeClassifier()), COUNTS),
    ],
    ids=["bagging of two classes", "bagging of classes", "bagging", "histogram", "scalers"],
)
def test_scikit_learn(skl2onnx, estimator, target):
    assert_same_scores_and_labels(skl2onnx.to_onnx(estimator.fit(ROWS, target), ROWS[:1]))


def test_an_output_for_each_class(skl2onnx):
    fitted = DecisionTreeClassifier(max_depth=2).fit(ROWS, COUNTS)
    model = treedump.load(skl2onnx.to_onnx(fitted, ROWS[:1], options={"zipmap": "columns"}))
    assert model.predict(ROWS) == pytest.approx(fitted.predict_proba(ROWS))


def test_a_column_pipeline(skl2onnx):
    cities = np.array(["", "Lima", "Oslo", "Pune"], dtype=object)[COUNTS]
    table = pd.DataFrame(
        {"a": ROWS[:, 0], "city": pd.Series(cities, dtype=object), "rank": ROWS[:, 2].astype(int)}
    )
    blanks = SimpleImputer(missing_values="", strategy="most_frequent")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), pre.StandardScaler()), ["a"]),
        (make_pipeline(blanks, pre.OneHotEncoder(handle_unknown="ignore")), ["city"]),
        (pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["rank"]),
    )
    pipeline = make_pipeline(columns, ensemble.RandomForestClassifier(3, random_state=0)).fit(table, COUNTS)
    proto = skl2onnx.to_onnx(pipeline, table[:1])
    model = assert_like_runtime(proto, edge_rows(treedump.load(proto), table))
    assert model.feature_names == ["a", "city", "rank"]
