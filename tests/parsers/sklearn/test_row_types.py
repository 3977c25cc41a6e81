"""A step computes in the type of its matrix. Whatever the rows' types, an answer is the library's or none."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from xgboost import XGBRegressor

import treedump
from treedump.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM = np.random.default_rng(0)
# Few distinct values, so that whole groups of rows sit on XGBoost's thresholds.
NARROW = pd.DataFrame(RANDOM.integers(1, 40, (300, 2)) / 10, columns=["a", "b"], dtype="float32")
NARROW = NARROW.assign(count=RANDOM.integers(1, 30, 300), constant=1).astype("float32")
TARGET = np.sin(NARROW.a * 9) + np.cos(NARROW.b * 7) + NARROW["count"] % 2

TABLES = {
    "float32": NARROW,
    "float64": NARROW.astype("float64"),
    "beside int8": NARROW.astype({"count": "int8"}),
    "beside int64": NARROW.astype({"count": "int64"}),
    "beside a dropped int64": NARROW.astype({"constant": "int64"}),
    "nullable": NARROW.astype("Float32"),
    "beside nullable": NARROW.astype({"count": "Int8"}),
    "Polars": pl.from_pandas(NARROW),
}


def part(step, columns, **options):
    return ColumnTransformer([("part", step, columns)], remainder="passthrough", **options)


def scaled(*steps):
    return [*steps, pre.StandardScaler()]


# Each has the tables on which it must give an answer, besides float64.
PIPELINES = {
    "scaler": (lambda: scaled(), set(TABLES)),
    "two scalers": (lambda: [*scaled(), pre.RobustScaler()], set(TABLES)),
    "scaled again in float64": (
        lambda: [
            make_column_transformer((pre.StandardScaler(), ["a", "b"]), (pre.OrdinalEncoder(), ["count"])),
            pre.RobustScaler(),
        ],
        set(),
    ),
    "imputer": (lambda: scaled(SimpleImputer()), set(TABLES)),
    "constant imputer": (lambda: scaled(SimpleImputer(strategy="constant")), {"float32", "beside int64"}),
    "selector": (lambda: scaled(VarianceThreshold()), {"float32", "beside a dropped int64"}),
    "part imputed": (lambda: scaled(part(SimpleImputer(), ["count"])), {"float32", "beside int64"}),
    "part scaled": (lambda: scaled(part(pre.MinMaxScaler(), ["a"])), {"float32"}),
    "frame between": (
        lambda: [
            part(pre.OrdinalEncoder(), ["count"], verbose_feature_names_out=False).set_output(
                transform="pandas"
            ),
            part(pre.StandardScaler(), ["a", "b"]),
        ],
        {"float32", "beside int8"},
    ),
    "array between": (
        lambda: [part(pre.OrdinalEncoder(), ["count"]), part(pre.StandardScaler(), [1, 2])],
        set(TABLES),
    ),
    "float32 codes": (lambda: scaled(pre.OrdinalEncoder(dtype=np.float32)), set(TABLES)),
    "beside float32 codes": (lambda: scaled(part(pre.OrdinalEncoder(dtype=np.float32), ["count"])), set()),
    "beside int8 codes": (lambda: scaled(part(pre.OrdinalEncoder(dtype=np.int8), ["count"])), set()),
    "beside flags": (lambda: scaled(make_union(pre.MaxAbsScaler(), MissingIndicator(features="all"))), set()),
    "weights": (
        lambda: [ColumnTransformer([("w", "passthrough", ["a", "b"])], transformer_weights={"w": -0.3})],
        {"float32"},
    ),
    "marker": (lambda: [SimpleImputer(missing_values=0.1)], set()),
    "binarizer": (lambda: [pre.Binarizer(threshold=1.1)], set()),
    "binarizer at a float32": (lambda: [pre.Binarizer(threshold=1.5)], set(TABLES)),
    "logarithm": (lambda: [pre.FunctionTransformer(np.log)], set()),
    "power": (
        lambda: [make_column_transformer((pre.PowerTransformer(), ["a", "b"]))],
        {"Polars", "nullable"},
    ),
    "bins": (lambda: [pre.KBinsDiscretizer(9, encode="onehot-dense", strategy="uniform")], set(TABLES)),
    "scaled bins": (
        lambda: scaled(pre.KBinsDiscretizer(9, encode="onehot-dense", strategy="uniform")),
        set(),
    ),
    "products": (lambda: [pre.PolynomialFeatures()], {"beside int64"}),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_every_type_is_scored_right_or_refused(name):
    make, must_answer = PIPELINES[name]
    for kind, rows in TABLES.items():
        trees = XGBRegressor(n_estimators=3, max_depth=7, n_jobs=1)
        try:
            pipeline = make_pipeline(*make(), pre.FunctionTransformer(np.asarray), trees).fit(rows, TARGET)
        except (AttributeError, TypeError, ValueError):
            assert kind in ("Polars", "nullable", "beside nullable")  # Not every step takes these.
            continue
        try:
            scores = treedump.load(pipeline).predict(rows)[:, 0]
        except DataError as error:
            assert kind not in {"float64", *must_answer}, error  # noqa: PT017
            assert "as float64" in str(error)  # noqa: PT017
        else:
            assert_allclose(scores, pipeline.predict(rows), rtol=1e-5, atol=1e-6, err_msg=kind)


@pytest.mark.parametrize("seed", range(4))
def test_a_median_that_scales_to_zero_in_float32_alone(seed):
    """XGBoost splits at that 0, which no float64 input need reach."""
    rows = np.random.default_rng(seed).integers(0, 5, (200, 6)).astype("float32")
    steps = pre.StandardScaler(), pre.RobustScaler(), XGBRegressor(n_estimators=3, n_jobs=1)
    pipeline = make_pipeline(*steps).fit(rows, (rows >= 2).sum(axis=1))
    assert_allclose(treedump.load(pipeline).predict(rows)[:, 0], pipeline.predict(rows), rtol=1e-5)
