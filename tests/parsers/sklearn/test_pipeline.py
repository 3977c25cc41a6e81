"""Pipelines give scikit-learn's own answers, on rows that sit on the folded thresholds."""

import pickle
import zlib

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import feature_selection as selection
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import treedump
from tests.support.preprocessed import edge_rows
from treedump.errors import DataError, ModelFileError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBERS = ["age", "income", "ratio", "children"]


def make_table(n=300):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, n).astype(float),
            "income": random.lognormal(10, 1, n).round(2),
            "ratio": random.normal(0, 1e-3, n),
            "children": random.integers(0, 5, n).astype(float),
            "city": random.choice(
                ["Oslo", "Lima", "Pune", "Kyiv", "Nice"], n, p=[0.4, 0.3, 0.24, 0.03, 0.03]
            ),
            "grade": random.choice(["a", "b", "c", "?"], n),
        }
    )
    effect = table.city.map({"Oslo": 1, "Lima": -1, "Pune": 0, "Kyiv": 3, "Nice": -3})
    target = table.age / 30 + np.log(table.income) + table.ratio * 700 + table.children % 2 + effect
    gappy = table.mask(random.random(table.shape) < 0.12)
    return table, gappy, target + (table.grade == "?") + gappy.isna().sum(axis=1)


FULL, GAPPY, TARGET = make_table()


def forest():
    return RandomForestRegressor(3, max_depth=7, random_state=0)


def xgboost(**options):
    return XGBRegressor(n_estimators=5, max_depth=5, n_jobs=1, **options)


def lightgbm(**options):
    return LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1, n_jobs=1, **options)


def fit(table, *steps):
    pipeline = make_pipeline(*steps).fit(table, TARGET)
    return pipeline, treedump.load(pickle.dumps(pipeline))


def assert_same_answers(table, *steps):
    pipeline, model = fit(table, *steps)
    rows = edge_rows(model, table)
    assert model.feature_names == list(table.columns)
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=2e-6)
    return pipeline, model


SCALERS = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.StandardScaler(with_std=False),
    pre.MinMaxScaler((-3, 7)),
    pre.MinMaxScaler(clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.RobustScaler(with_centering=False, unit_variance=True),
    make_pipeline(pre.RobustScaler(), "passthrough", None, pre.FunctionTransformer(), pre.MinMaxScaler()),
    make_pipeline(SimpleImputer(), pre.StandardScaler(), pre.Binarizer(threshold=0.3)),
    make_pipeline(SimpleImputer(), pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform")),
    make_pipeline(pre.StandardScaler(), SimpleImputer(strategy="median", add_indicator=True)),
    make_union(pre.StandardScaler(), MissingIndicator(), SimpleImputer(strategy="constant", fill_value=-1)),
]


@pytest.mark.parametrize("step", SCALERS, ids=lambda step: "".join(str(step).split())[:60])
@pytest.mark.parametrize("final", [forest, xgboost])
def test_numeric_steps(step, final):
    assert_same_answers(GAPPY[NUMBERS], step, final())


@pytest.mark.parametrize("function", [np.log1p, np.log, np.log2, np.log10, np.sqrt])
@pytest.mark.parametrize("final", [forest, xgboost, lightgbm])
@np.errstate(all="ignore")
def test_logarithms_and_roots(function, final):
    """Most ratios are small, and half are negative, which a logarithm makes missing."""
    table = GAPPY[["income", "ratio"]] * [1, 1500]
    steps = SimpleImputer(strategy="median"), pre.FunctionTransformer(function), pre.StandardScaler()
    pipeline, model = fit(table, *steps, final())
    rows = edge_rows(model, table)
    rows = rows[~np.isinf(function(rows)).any(axis=1)]  # The scaler refuses those.
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=2e-6)


ENCODERS = [
    pre.OneHotEncoder(),
    pre.OneHotEncoder(handle_unknown="ignore", drop="first"),
    pre.OneHotEncoder(handle_unknown="ignore", min_frequency=20),
    pre.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=20, drop="first"),
    pre.OrdinalEncoder(),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=99),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, min_frequency=20),
    pre.TargetEncoder(),
    make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OrdinalEncoder(), pre.StandardScaler()),
    make_pipeline(SimpleImputer(strategy="constant"), pre.OneHotEncoder(handle_unknown="ignore")),
]


@pytest.mark.parametrize("encoder", ENCODERS, ids=lambda step: "".join(str(step).split())[:80])
@pytest.mark.parametrize("table", [FULL, GAPPY], ids=["full", "gappy"])
def test_encoders(encoder, table):
    columns = make_column_transformer(
        (encoder, ["city", "grade"]), remainder="passthrough", sparse_threshold=0
    )
    assert_same_answers(table, columns, forest())


def test_importance_is_summed_under_the_callers_columns():
    columns = ColumnTransformer(
        [("cat", pre.OneHotEncoder(), ["city"]), ("num", pre.StandardScaler(), ["age"])]
    )
    pipeline, model = fit(FULL, columns, forest())
    shares = pipeline[-1].feature_importances_
    found = treedump.importance(model, "impurity")["impurity"]
    assert_allclose(found[["city", "age", "income"]], [shares[:5].sum(), shares[5], 0])
    assert model.features.encoding.names == tuple(columns.get_feature_names_out())
    assert_allclose(model.predict(FULL[["age", "city"]])[:, 0], pipeline.predict(FULL))


@pytest.mark.parametrize(
    "chosen",
    [
        [0, -3],
        slice(1, 3),
        slice("income", "children"),
        np.array([True, False, True, False, False, False]),
        make_column_selector(dtype_include="number"),
    ],
    ids=lambda columns: type(columns).__name__,
)
def test_ways_to_choose_columns(chosen):
    branches = [("a", pre.RobustScaler(), chosen), ("b", "drop", ["age"]), ("c", pre.OneHotEncoder(), [])]
    assert_same_answers(FULL, ColumnTransformer(branches, transformer_weights={"a": -0.3}), forest())


def test_a_frame_between_steps():
    first = make_column_transformer((pre.OrdinalEncoder(), ["city"]), (SimpleImputer(), ["ratio", "age"]))
    second = make_column_transformer((pre.StandardScaler(), ["simpleimputer__age"]), remainder="passthrough")
    assert_same_answers(GAPPY, first.set_output(transform="pandas"), second, xgboost())


def test_a_number_that_is_also_one_hot_encoded():
    encoder = pre.OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (encoder, ["children"]), (pre.StandardScaler(), NUMBERS), sparse_threshold=0
    )
    assert_same_answers(GAPPY, columns, forest())


def test_markers_for_missing_values():
    table = GAPPY[NUMBERS].fillna(-999).assign(grade=FULL.grade)
    labels = make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), pre.OneHotEncoder())
    numbers = make_pipeline(SimpleImputer(missing_values=-999, add_indicator=True), pre.StandardScaler())
    _, model = assert_same_answers(
        table, make_column_transformer((numbers, NUMBERS), (labels, ["grade"])), forest()
    )
    with pytest.raises(DataError, match="missing"):
        model.predict(table.assign(age=np.nan))


def test_an_imputer_drops_an_empty_column_unless_told_not_to():
    for keeps in (False, True):
        assert_same_answers(
            GAPPY[NUMBERS].assign(income=np.nan), SimpleImputer(keep_empty_features=keeps), forest()
        )


def test_precision_stays_float32_without_arithmetic():
    assert fit(GAPPY[NUMBERS], SimpleImputer(), forest())[1].trees.precision == "float32"


def test_what_scikit_learn_refuses_is_refused():
    columns = make_column_transformer(
        (pre.OneHotEncoder(), ["city"]), (SimpleImputer(), ["age"]), ("passthrough", ["ratio"])
    )
    pipeline, model = fit(FULL, columns, GradientBoostingRegressor(n_estimators=3))
    for change in ({"city": "Rome"}, {"city": np.nan}, {"age": np.inf}, {"ratio": np.nan}):
        with pytest.raises((ValueError, TypeError)):
            pipeline.predict(FULL.assign(**change))
        with pytest.raises(DataError, match=next(iter(change))):
            model.predict(FULL.assign(**change))


@pytest.mark.parametrize(
    "selector",
    [
        selection.SelectKBest(selection.f_regression, k=2),
        selection.SelectPercentile(selection.f_regression, percentile=50),
        selection.SelectFpr(selection.f_regression, alpha=1e-3),
        selection.SelectFdr(selection.f_regression, alpha=1e-3),
        selection.GenericUnivariateSelect(selection.f_regression, mode="fwe", param=1e-3),
        selection.VarianceThreshold(1),
        selection.RFE(Ridge(), n_features_to_select=2),
        selection.SelectFromModel(Lasso(0.2)),
        selection.SelectFromModel(Ridge(), threshold=-np.inf, max_features=3),
        selection.SelectFromModel(forest(), threshold="median"),
        selection.SelectFromModel(GradientBoostingRegressor(n_estimators=5), threshold="0.5*mean"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_selectors(selector):
    _, model = assert_same_answers(FULL[NUMBERS], selector, forest())
    assert model.features.ignored == set(np.flatnonzero(~selector.get_support()))


def test_inner_categories_behind_an_encoder():
    encoder = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    columns = make_column_transformer((encoder, ["city", "grade"]), (pre.StandardScaler(), ["age"]))
    for final in (
        HistGradientBoostingRegressor(max_iter=4, categorical_features=[0, 1], min_samples_leaf=3),
        xgboost(feature_types=["c", "c", "q"], enable_categorical=True),
    ):
        assert_same_answers(GAPPY, columns, final)


def test_inner_categories_behind_an_imputer():
    histogram = HistGradientBoostingRegressor(max_iter=4, categorical_features=[3])
    for final in (histogram, xgboost(feature_types=["q", "q", "q", "c"], enable_categorical=True)):
        assert_same_answers(GAPPY[NUMBERS], SimpleImputer(strategy="most_frequent"), final)


def test_inner_markers_are_found_on_the_input():
    assert_same_answers(GAPPY[NUMBERS], pre.MinMaxScaler(), xgboost(missing=0.0))
    assert_same_answers(GAPPY[NUMBERS], pre.MinMaxScaler(), lightgbm(zero_as_missing=True))


def sparse_columns(*numeric_steps):
    encoder, numbers = pre.OneHotEncoder(handle_unknown="ignore"), make_pipeline(*numeric_steps)
    return make_column_transformer((encoder, ["city", "grade"]), (numbers, NUMBERS), sparse_threshold=1)


@pytest.mark.parametrize("final", [xgboost, lightgbm])
@pytest.mark.parametrize("numbers", [pre.FunctionTransformer(), pre.MinMaxScaler()], ids=["plain", "scaled"])
def test_only_xgboost_takes_a_sparse_outputs_zeros_for_missing(numbers, final):
    pipeline, _ = assert_same_answers(GAPPY, sparse_columns(numbers), final())
    assert pipeline[0].sparse_output_


def test_a_sparse_matrix_is_scaled_by_the_reciprocal():
    assert_same_answers(FULL, sparse_columns(SimpleImputer()), pre.MaxAbsScaler(), forest())


def test_an_imputed_value_and_a_sparse_zero_go_different_ways():
    imputer = SimpleImputer(strategy="median")
    _, model = assert_same_answers(GAPPY, sparse_columns(imputer), xgboost())
    assert model.features.fills[NUMBERS.index("children")] == GAPPY.children.median()
    assert_same_answers(GAPPY, sparse_columns(imputer, pre.StandardScaler()), xgboost())


def test_many_ordinal_labels_need_no_sets():
    table = pd.DataFrame({"id": [f"id{number}" for number in range(len(TARGET))]})
    for unknown in (-1, 1000, np.nan):
        encoder = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=unknown)
        assert assert_same_answers(table, encoder, DecisionTreeRegressor())[1].trees.sets is None


def test_codes_wrap_round_in_a_small_type():
    table = pd.DataFrame({"id": [f"id{number}" for number in range(len(TARGET))]})
    assert_same_answers(table, pre.OrdinalEncoder(dtype=np.int8), DecisionTreeRegressor())


def test_labels_out_of_all_proportion_are_not_read():
    pipeline, _ = fit(FULL[NUMBERS], pre.OrdinalEncoder(), forest())
    pipeline[0].categories_ = [np.zeros(300_000)] * len(NUMBERS)
    assert "too large" in treedump.load(zlib.compress(pickle.dumps(pipeline))).blocker().reason


def test_a_declared_direction_follows_a_negative_weight():
    columns = ColumnTransformer([("a", "passthrough", ["ratio", "age"])], transformer_weights={"a": -1})
    _, model = fit(FULL, columns, HistGradientBoostingRegressor(max_iter=2, monotonic_cst=[0, -1]))
    assert model.training.monotone == {0: 1}


def halve(rows):
    return rows / 2


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, rows, target=None):
        return self

    def transform(self, rows):
        return rows * 2


@pytest.mark.parametrize(
    ("steps", "cause", "names"),
    [
        ([pre.StandardScaler(), KernelPCA(2)], "KernelPCA", ["kernelpca0", "kernelpca1"]),
        ([KernelPCA(2), pre.StandardScaler()], "KernelPCA", ["kernelpca0", "kernelpca1"]),
        ([KNNImputer(), PCA(2)], "KNNImputer", ["pca0", "pca1"]),
        ([PCA(2), KNNImputer()], "KNNImputer", ["pca0", "pca1"]),
        (
            [Doubler(), pre.StandardScaler()],
            "Doubler, which is custom code.*ask for the model without",
            NUMBERS,
        ),
        ([KNNImputer()], "KNNImputer", NUMBERS),
        ([pre.FunctionTransformer(halve, feature_names_out="one-to-one")], "halve.*custom code", NUMBERS),
        (
            [ColumnTransformer([("p", KernelPCA(1), ["age", "ratio"])], remainder="passthrough")],
            "KernelPCA",
            ["income", "children", "p__kernelpca0"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_step_that_cannot_be_replayed_stops_only_prediction(steps, cause, names):
    _, model = fit(FULL[NUMBERS], *steps, forest())
    assert model.feature_names == names
    assert treedump.importance(model, "weight")["weight"].sum() == len(model.trees.splits)
    with pytest.raises(UnsupportedError, match=cause):
        model.predict(FULL)


def test_words_name_the_columns_of_a_vectorizer():
    _, model = fit(FULL.city, TfidfVectorizer(), forest())
    assert model.feature_names == ["kyiv", "lima", "nice", "oslo", "pune"]


def test_none_is_a_missing_value_unless_nan_is_another():
    table = pd.DataFrame({"city": GAPPY.city.astype(object).where(GAPPY.city.notna(), None)}, dtype=object)
    pipeline, model = fit(table, pre.OneHotEncoder(), forest())
    assert_allclose(model.predict(table)[:, 0], pipeline.predict(table))
    table.iloc[:20, 0] = np.nan
    with pytest.raises(DataError, match=r"row 0 .*fitted with None"):
        model.predict(table)
    with pytest.raises(UnsupportedError, match="None from NaN"):
        fit(table, pre.OneHotEncoder(), forest())[1].predict(table)


def test_none_among_an_estimators_own_categories_stops_only_prediction():
    table = pd.DataFrame({"city": GAPPY.city.astype(object).where(GAPPY.city.notna(), None)}, dtype=object)
    _, model = fit(table, HistGradientBoostingRegressor(max_iter=2, categorical_features=["city"]))
    assert treedump.importance(model, "weight")["weight"].sum() > 0
    assert "'city' has None as a category" in model.blocker().reason


def test_steps_that_were_not_fitted_together():
    scaler, trees = pre.StandardScaler().fit(FULL[NUMBERS]), forest().fit(FULL[NUMBERS[:2]], TARGET)
    with pytest.raises(ModelFileError, match="makes 4 columns"):
        treedump.load(Pipeline([("scale", scaler), ("trees", trees)]))


def test_branches_that_multiply_are_given_up_on(monkeypatch):
    monkeypatch.setattr("treedump.parsers.sklearn.pipeline.replay.MAX_COLUMN_STEPS", 5_000)
    step = pre.StandardScaler().fit(FULL[NUMBERS])
    for _ in range(40):
        step = make_union(step, step)
    model = treedump.load(
        pickle.dumps(Pipeline([("wide", step), ("trees", forest().fit(FULL[NUMBERS], TARGET))]))
    )
    assert "past the limit" in model.blocker().reason


@pytest.mark.parametrize("scaler", [pre.StandardScaler(), pre.MinMaxScaler(), pre.RobustScaler()], ids=str)
@pytest.mark.parametrize("final", [forest, xgboost, lightgbm])
@pytest.mark.parametrize("trained_on", ["float32", "float64"])
def test_float32_rows_are_scaled_in_float32(scaler, final, trained_on):
    """XGBoost's thresholds are training values, so the last bit decides for whole groups of rows."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), scaler)
    columns = make_column_transformer((numbers, NUMBERS), (pre.OrdinalEncoder(), ["city"]))
    table = GAPPY.astype(dict.fromkeys(NUMBERS, trained_on))
    pipeline, model = assert_same_answers(table, columns, final())
    narrow = edge_rows(model, table).astype(dict.fromkeys(NUMBERS, "float32"))
    for rows in (narrow, narrow.astype({"age": "float64"})):
        assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=2e-6)

    array = GAPPY[NUMBERS].to_numpy("float32")
    pipeline, model = fit(array.astype(trained_on), scaler, final())
    assert_allclose(model.predict(array)[:, 0], pipeline.predict(array), rtol=2e-6)


@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(add_indicator=True), pre.StandardScaler()],
        [pre.MinMaxScaler(clip=True), pre.StandardScaler()],
        [pre.FunctionTransformer(np.log1p)],
        [SimpleImputer(), pre.StandardScaler(), pre.KBinsDiscretizer(encode="ordinal", strategy="uniform")],
    ],
    ids=["indicator", "clipped", "logarithm", "bins"],
)
def test_float32_that_cannot_be_replayed_is_refused(steps):
    _, model = fit(GAPPY[NUMBERS], *steps, xgboost())
    with pytest.raises(DataError, match="Give that column as float64"):
        model.predict(GAPPY[NUMBERS].astype("float32"))
