"""Steps that cannot be folded are computed as derived features, and give scikit-learn's own answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

import treedump
from tests.parsers.sklearn.test_pipeline import (
    FULL,
    GAPPY,
    NUMBERS,
    fit,
    forest,
    lightgbm,
    sparse_columns,
    xgboost,
)
from treedump.errors import DataError, UnsupportedError
from treedump.stored.write import encode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_answers(table, *steps):
    """On the training rows, whose values XGBoost takes for thresholds, and on new combinations of them."""
    pipeline, model = fit(table, *steps)
    random = np.random.default_rng(1)
    shuffled = table.apply(lambda column: random.permutation(column.to_numpy())).astype(table.dtypes)
    assert model.feature_names == list(table.columns)
    assert model.features.derivation_fault() is None
    for rows in (table, shuffled):
        assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=1e-5)
    return pipeline, model


def reported(model):
    return [model.features.name(at) for at in model.features.reported(model.trees.used_features)]


def numbers():
    return make_pipeline(SimpleImputer(), pre.StandardScaler())


def everything(encoder):
    return make_column_transformer((numbers(), NUMBERS), (encoder, ["city", "grade"]), sparse_threshold=0)


def on_numbers(*steps, **options):
    return ColumnTransformer([("n", make_pipeline(*steps), NUMBERS)], **options)


def bins(**options):
    return pre.KBinsDiscretizer(4, strategy="uniform", **options)


PIPELINES = {
    "alone": lambda: [on_numbers(SimpleImputer(), PCA(3))],
    "whitened": lambda: [on_numbers(numbers(), PCA(whiten=True))],
    "incremental": lambda: [on_numbers(numbers(), IncrementalPCA(2, whiten=True))],
    "after one-hot": lambda: [everything(pre.OneHotEncoder(handle_unknown="ignore")), PCA(6)],
    "after ordinal": lambda: [everything(pre.OrdinalEncoder()), SimpleImputer(add_indicator=True), PCA(5)],
    "after a logarithm": lambda: [on_numbers(SimpleImputer(), pre.FunctionTransformer(np.log1p), PCA(3))],
    "after bins": lambda: [on_numbers(numbers(), bins(encode="onehot-dense"), PCA(5))],
    "before a scaler": lambda: [on_numbers(numbers(), PCA(3)), pre.MinMaxScaler(clip=True)],
    "before a selector": lambda: [on_numbers(numbers(), PCA(4)), SelectKBest(f_regression, k=2)],
    "before a root": lambda: [on_numbers(numbers(), PCA(3)), pre.FunctionTransformer(np.sqrt)],
    "before bins": lambda: [on_numbers(numbers(), PCA(3)), bins(encode="onehot-dense")],
    "twice": lambda: [everything(pre.OneHotEncoder()), PCA(6, whiten=True), pre.RobustScaler(), PCA(3)],
    "beside its inputs": lambda: [everything(pre.OneHotEncoder()), make_union(PCA(2), pre.MaxAbsScaler())],
    "nested": lambda: [
        ColumnTransformer(
            [
                ("a", make_pipeline(numbers(), make_union(PCA(2), PCA(1, whiten=True))), NUMBERS[:3]),
                ("b", make_pipeline(pre.OneHotEncoder(sparse_output=False), PCA(2)), ["city"]),
                ("c", "passthrough", ["age"]),
            ],
            transformer_weights={"a": -2},
        )
    ],
}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("final", [forest, xgboost, lightgbm])
@np.errstate(invalid="ignore")
def test_pca(name, final):
    assert_same_answers(GAPPY, *PIPELINES[name](), final())


@pytest.mark.parametrize("name", ["after one-hot", "after a logarithm", "before bins", "nested"])
def test_derived_features_survive_the_stored_format(name):
    pipeline, model = fit(GAPPY, *PIPELINES[name](), xgboost())
    stored = treedump.load(encode(model))
    assert reported(stored) == reported(model)
    assert_array_equal(stored.predict(GAPPY), model.predict(GAPPY))
    assert_allclose(stored.predict(GAPPY)[:, 0], pipeline.predict(GAPPY), rtol=1e-5)


def test_components_are_scikit_learns_and_only_they_are_shown():
    pipeline, model = assert_same_answers(GAPPY[NUMBERS], numbers(), PCA(3), PCA(2, whiten=True), forest())
    assert reported(model) == [*NUMBERS, "pca0", "pca1"]
    rows = model.read_rows(GAPPY)
    found = np.column_stack([rows.column(at) for at in model.trees.used_features])
    assert_allclose(found, pipeline[:-1].transform(GAPPY[NUMBERS]), atol=1e-12)
    assert reported(fit(GAPPY, on_numbers(numbers(), PCA(1)), forest())[1])[-1] == "n__pca0"


@pytest.mark.parametrize("width", [3, 37, 300])
def test_a_row_gets_the_same_bits_in_any_batch(width):
    table = np.random.default_rng(0).normal(size=(300, width))
    _, model = fit(table, PCA(min(width, 9)), forest())
    whole = model.read_rows(table).values
    for batch in (slice(7, 8), slice(1, 4), slice(5, 290), slice(None, None, -1)):
        assert_array_equal(model.read_rows(table[batch]).values, whole[batch])
    assert_array_equal(model.read_rows(np.asfortranarray(table)).values, whole)


def test_pca_refuses_what_scikit_learn_refuses():
    _, model = fit(FULL[NUMBERS], PCA(2), xgboost())
    for value in (np.nan, np.inf):
        with pytest.raises(DataError, match="ratio"):
            model.predict(FULL.assign(ratio=value))


def test_float32_rows_are_scaled_in_float32_but_not_projected_in_it():
    narrow = FULL[NUMBERS].astype("float32")
    pipeline, model = fit(FULL[NUMBERS], pre.StandardScaler(), PCA(3), pre.MinMaxScaler(), xgboost())
    assert_allclose(model.predict(narrow)[:, 0], pipeline.predict(narrow), rtol=1e-5)
    pipeline, model = fit(narrow, pre.StandardScaler(), PCA(3), forest())
    assert_allclose(model.predict(FULL)[:, 0], pipeline.predict(FULL[NUMBERS]), rtol=1e-5)
    with pytest.raises(DataError, match="Give that column as float64"):
        model.predict(narrow)


def test_a_component_of_rounding_error_blocks_only_the_trees_that_read_it():
    """One-hot columns sum to 1, so their last component is noise, which whitening magnifies."""
    assert_same_answers(FULL, everything(pre.OneHotEncoder()), PCA(), forest().set_params(max_depth=1))
    _, model = fit(FULL, everything(pre.OneHotEncoder()), PCA(), xgboost())
    with pytest.raises(UnsupportedError, match="only rounding error"):
        model.predict(FULL)


@pytest.mark.parametrize("final", [forest, xgboost])
@pytest.mark.parametrize("encode", ["onehot", "onehot-dense"])
def test_one_hot_bins_are_credited_to_their_inputs(encode, final):
    pipeline, model = assert_same_answers(FULL[NUMBERS], bins(encode=encode), final())
    assert reported(model) == NUMBERS
    edges = np.stack(pipeline[0].bin_edges_, axis=1)
    rows = np.concatenate([edges, np.nextafter(edges, -np.inf)])
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=1e-5)


def test_categories_that_are_made_of_computed_values():
    histogram = HistGradientBoostingRegressor(max_iter=4, categorical_features=[0, 3])
    for final in (histogram, xgboost(feature_types=["c", "q", "q", "c"], enable_categorical=True)):
        assert_same_answers(FULL[NUMBERS], pre.StandardScaler(), bins(encode="ordinal"), final)


def test_a_feature_that_is_both_a_category_and_a_number():
    columns = make_column_transformer(("passthrough", ["children"]), (pre.StandardScaler(), NUMBERS))
    final = xgboost(feature_types=["c", *"qqqq"], enable_categorical=True, colsample_bynode=0.5)
    pipeline, model = assert_same_answers(GAPPY, columns, final)
    rows = GAPPY.assign(children=GAPPY.children + 0.7)
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=1e-5)


def test_linear_leaves_behind_preprocessing():
    assert_same_answers(GAPPY, everything(pre.OneHotEncoder()), lightgbm(linear_tree=True))
    assert_same_answers(GAPPY[NUMBERS], numbers(), PCA(3), lightgbm(linear_tree=True))


def test_a_scale_of_zero():
    pipeline, _ = fit(FULL[NUMBERS], pre.MinMaxScaler(), forest())
    pipeline[0].scale_[0] = 0
    assert_allclose(treedump.load(pipeline).predict(FULL)[:, 0], pipeline.predict(FULL[NUMBERS]))


def test_an_indicator_beside_a_sparse_zero_is_a_second_kind_of_missing():
    _, model = assert_same_answers(GAPPY, sparse_columns(SimpleImputer(add_indicator=True)), xgboost())
    assert model.features.derived
    assert reported(model) == list(GAPPY.columns)
