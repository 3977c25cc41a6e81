"""Power, quantile, polynomial and other steps give scikit-learn's own answers, on the thresholds too."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostRegressor
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.parsers.sklearn.test_derived_features import assert_same_answers as assert_same_when_derived
from tests.parsers.sklearn.test_derived_features import everything, reported
from tests.parsers.sklearn.test_pipeline import (
    FULL,
    GAPPY,
    NUMBERS,
    TARGET,
    assert_same_answers,
    fit,
    forest,
    lightgbm,
    sparse_columns,
    xgboost,
)
from tests.support.preprocessed import edge_rows
from treedump.errors import DataError
from treedump.stored.write import encode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RISING = {
    "Yeo-Johnson": lambda: pre.PowerTransformer(),
    "unscaled Yeo-Johnson": lambda: pre.PowerTransformer(standardize=False),
    "uniform quantiles": lambda: pre.QuantileTransformer(n_quantiles=50),
    "normal quantiles": lambda: pre.QuantileTransformer(n_quantiles=80, output_distribution="normal"),
    "tanh": lambda: make_pipeline(pre.RobustScaler(), pre.FunctionTransformer(np.tanh)),
    "cube root": lambda: pre.FunctionTransformer(np.cbrt),
    "floor": lambda: make_pipeline(pre.MinMaxScaler((0, 9)), pre.FunctionTransformer(np.floor)),
    "float32 bins": lambda: make_pipeline(
        SimpleImputer(), pre.KBinsDiscretizer(encode="ordinal", strategy="uniform", dtype=np.float32)
    ),
}


@pytest.mark.parametrize("name", RISING)
@pytest.mark.parametrize("final", [forest, xgboost, lightgbm])
def test_a_rising_step_is_folded(name, final):
    _, model = assert_same_answers(GAPPY[NUMBERS], RISING[name](), final())
    assert not model.features.derived


def test_box_cox_is_folded_and_refuses_what_is_not_positive():
    table = GAPPY[["age", "income"]]
    pipeline, model = fit(table, pre.PowerTransformer("box-cox"), xgboost())
    rows = edge_rows(model, table)
    rows = rows[~(rows <= 0).any(axis=1)]
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=2e-6)
    assert not model.features.derived
    for value in (0.0, -3.0):
        with pytest.raises(ValueError, match="positive"):
            pipeline.predict(table.assign(age=value))
        with pytest.raises(DataError, match=r"'age'.*refuses the value"):
            treedump.load(encode(model)).predict(table.assign(age=value))


def test_the_logarithm_of_zero_is_refused_only_where_a_later_step_refuses_it():
    table, log = FULL[["age", "income"]], pre.FunctionTransformer(np.log)
    assert fit(table, log, lightgbm())[1].features.refused == {}
    assert fit(table, log, pre.StandardScaler(), lightgbm())[1].features.refused[0] == ((0, 0),)
    ((lowest, highest),) = fit(table, log, pre.Binarizer(threshold=4), lightgbm())[1].features.refused[0]
    assert (lowest < -1e308, highest) == (True, 0)


MIXING = {
    "squares": lambda: [pre.StandardScaler(), pre.PolynomialFeatures()],
    "cubes": lambda: [pre.PolynomialFeatures(3, include_bias=False), pre.StandardScaler()],
    "interactions": lambda: [pre.PolynomialFeatures((2, 3), interaction_only=True)],
    "first degree": lambda: [pre.PolynomialFeatures(1)],
    "l1": lambda: [pre.StandardScaler(), pre.Normalizer("l1")],
    "l2": lambda: [pre.MinMaxScaler(), pre.Normalizer()],
    "max": lambda: [pre.StandardScaler(), pre.Normalizer("max")],
    "SVD": lambda: [pre.StandardScaler(), TruncatedSVD(3, random_state=0)],
    "random": lambda: [pre.QuantileTransformer(n_quantiles=9), GaussianRandomProjection(3, random_state=0)],
    "size": lambda: [pre.StandardScaler(), pre.FunctionTransformer(np.abs)],
}


@pytest.mark.parametrize("name", MIXING)
@pytest.mark.parametrize("final", [forest, xgboost])
def test_a_step_that_cannot_be_folded_is_computed(name, final):
    _, model = assert_same_when_derived(FULL[NUMBERS], *MIXING[name](), final())
    assert_array_equal(treedump.load(encode(model)).predict(FULL), model.predict(FULL))


def test_products_are_scikit_learns_to_the_last_bit_and_a_power_is_credited_to_its_input():
    pipeline, model = fit(FULL[NUMBERS], pre.PolynomialFeatures(3), forest())
    rows = model.read_rows(FULL)
    assert_array_equal(rows.values[:, 4:], pipeline[0].transform(FULL[NUMBERS])[:, 5:])
    assert "age income" in reported(model)
    assert not {"age^2", "income^3"} & set(reported(model))


@pytest.mark.parametrize(
    "step", [pre.PolynomialFeatures(), pre.Normalizer(), TruncatedSVD(5, random_state=0)]
)
def test_mixing_a_sparse_matrix(step):
    assert_same_when_derived(FULL, sparse_columns(pre.MaxAbsScaler()), step, xgboost())


def catboost(**options):
    return CatBoostRegressor(iterations=6, depth=4, verbose=0, allow_writing_files=False, **options)


@pytest.mark.parametrize(
    "judge",
    [
        *(xgboost(importance_type=kind) for kind in (None, "weight", "cover", "total_gain")),
        *(lightgbm(importance_type=kind) for kind in ("split", "gain")),
        catboost(),
    ],
)
@pytest.mark.parametrize("rule", [{}, {"threshold": "median"}, {"threshold": -np.inf, "max_features": 4}])
def test_selecting_by_a_booster(judge, rule):
    selector = SelectFromModel(judge, **rule)
    pipeline, model = assert_same_answers(FULL, everything(pre.OneHotEncoder()), selector, forest())
    assert model.features.encoding.names == tuple(pipeline[:-1].get_feature_names_out())


@pytest.mark.parametrize("one_hot_max_size", [9, 2])
@pytest.mark.parametrize("trained_on", [GAPPY, FULL], ids=["gappy", "full"])
def test_an_imputer_before_catboosts_own_categories(trained_on, one_hot_max_size):
    columns = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="none"), ["city", "grade"]), remainder="passthrough"
    )
    pipeline, model = fit(
        trained_on, columns, catboost(cat_features=[0, 1], one_hot_max_size=one_hot_max_size)
    )
    assert_allclose(model.predict(GAPPY)[:, 0], pipeline.predict(GAPPY), rtol=1e-6)


def test_a_files_na_is_imputed_before_catboost_unless_it_may_be_a_label(tmp_path):
    GAPPY.to_csv(tmp_path / "rows.csv", na_rep="NA", index=False)
    imputer = SimpleImputer(strategy="most_frequent")
    pipeline, model = fit(GAPPY[["city"]], imputer, catboost(cat_features=[0]))
    assert_allclose(model.predict(tmp_path / "rows.csv")[:, 0], pipeline.predict(GAPPY[["city"]]), rtol=1e-6)
    with pytest.raises(DataError, match="not None"):  # It passes the imputer, and CatBoost refuses it.
        model.predict(pd.DataFrame({"city": [None]}, dtype=object))
    _, model = fit(GAPPY[["city"]], imputer, catboost(cat_features=[0], one_hot_max_size=9))
    with pytest.raises(DataError, match="'NA' may be a blank"):
        model.predict(tmp_path / "rows.csv")


@pytest.mark.parametrize("is_sparse", [True, False])
@pytest.mark.parametrize("final", [xgboost, lightgbm])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dicts_with_blank_absent_and_unknown_values(is_sparse, final, dtype):
    absent = [
        {key: value for key, value in row.items() if value == value} for row in GAPPY.to_dict("records")
    ]
    steps = DictVectorizer(sparse=is_sparse, dtype=dtype), pre.MaxAbsScaler(), final()
    pipeline = make_pipeline(*steps).fit(absent, TARGET)
    model = treedump.load(pipeline)
    assert sorted(model.feature_names) == sorted(GAPPY.columns)
    edges = edge_rows(model, GAPPY)
    # LightGBM takes a number of size 1e-35 for 0 only in dense rows.
    edges[NUMBERS] = edges[NUMBERS].mask(edges[NUMBERS].abs() < 1e-25, 0.0)
    for rows in (absent, edges.to_dict("records"), absent[:1], [{"city": "Rome"}]):
        assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=2e-6)


def test_a_key_that_had_labels_and_something_else_refuses_unknown_values():
    rows = GAPPY[["city", "age"]].to_dict("records")
    pipeline = make_pipeline(DictVectorizer(sparse=False), lightgbm()).fit(rows, GAPPY.city.isna())
    model = treedump.load(pipeline)
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows))
    with pytest.raises(DataError, match="not a label"):
        model.predict([{"city": 17.5, "age": 30}])


def test_an_encoder_of_numbers_refuses_infinity():
    pipeline, model = fit(FULL[["children"]], pre.OneHotEncoder(handle_unknown="ignore"), forest())
    for rows in (pd.DataFrame({"children": [1, np.inf]}), np.array([[1], [np.inf]])):
        with pytest.raises(ValueError, match="infinity"):
            pipeline.predict(rows)
        with pytest.raises(DataError, match=r"row 1 .*infinite"):
            model.predict(rows)


@pytest.mark.parametrize("imputes", [True, False])
@pytest.mark.parametrize(
    "encoder", [pre.OneHotEncoder(handle_unknown="ignore"), pre.TargetEncoder(target_type="continuous")]
)
def test_none_is_an_unseen_label_where_scikit_learn_takes_it_for_one(encoder, imputes):
    imputer = SimpleImputer(strategy="most_frequent", add_indicator=True) if imputes else "passthrough"
    pipeline, model = fit(GAPPY[["city"]], imputer, encoder, forest())
    rows = pd.DataFrame({"city": [np.nan, None]}, dtype=object)
    expected = pipeline.predict(rows)
    assert expected[0] != expected[1]
    for loaded in (model, treedump.load(encode(model))):
        assert_allclose(loaded.predict(rows)[:, 0], expected)
    assert_allclose(model.predict(pl.DataFrame({"city": [None]}, {"city": pl.String}))[:, 0], expected[1:])
    assert_allclose(model.predict({"city": None})[:, 0], expected[:1])
    # Some steps raise an error on pandas' NA, and others take it for a label.
    with pytest.raises(DataError, match=r"row 0 .*not <NA>. Give NaN"):
        model.predict(rows.astype("string"))


def test_the_blanks_of_a_dask_frame_are_missing():
    rows = GAPPY[["city"]]
    pipeline, model = fit(rows, SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(), forest())
    lazy = dd.from_pandas(rows, npartitions=2)
    assert_allclose(model.predict(lazy).compute().iloc[:, 0], pipeline.predict(rows))
    assert treedump.importance(model, "shap", data=lazy)["shap"].item() > 0


def test_none_is_refused_where_the_encoder_refuses_unseen_labels():
    _, model = fit(GAPPY[["city"]], SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(), forest())
    with pytest.raises(DataError, match=r"row 1 .*Give NaN"):
        model.predict(pd.DataFrame({"city": [np.nan, None]}, dtype=object))


def test_an_unseen_label_is_refused_even_if_no_split_reads_its_column():
    rows = FULL[["age"]].assign(land="Norway")
    pipeline, model = fit(
        rows, make_column_transformer((pre.OneHotEncoder(), ["land"]), remainder="passthrough"), forest()
    )
    with pytest.raises(ValueError, match="unknown categories"):
        pipeline.predict(rows.assign(land="Peru"))
    with pytest.raises(DataError, match="'Peru' is not a label"):
        model.predict(rows.assign(land="Peru"))


def test_sparse_rows_are_scored_right_or_refused():
    table = sparse.csr_array(FULL[["age", "children"]].to_numpy())
    pipeline, model = fit(table, pre.MaxAbsScaler(), forest())
    assert_allclose(model.predict(table)[:, 0], pipeline.predict(table))
    split = model.trees.splits[0]
    with pytest.raises(DataError, match="Give dense rows"):
        model.predict(sparse.csr_array(np.full((1, 2), model.trees.threshold[split])))
    with pytest.raises(DataError, match="float64"):
        model.predict(table.astype("float32"))
    with pytest.raises(DataError, match="Dense rows"):
        fit(table, pre.QuantileTransformer(n_quantiles=9), forest())[1].predict(table)


def test_a_last_step_that_is_a_pipeline_is_folded_with_the_others():
    narrow = FULL[NUMBERS].astype("float32")
    pipeline, model = fit(narrow, SimpleImputer(), make_pipeline(pre.StandardScaler(), xgboost()))
    assert model.features.encoding.steps == ("SimpleImputer", "StandardScaler")
    assert_allclose(model.predict(narrow)[:, 0], pipeline.predict(narrow), rtol=2e-6)


def test_oversampling_after_an_encoder_is_not_taken_for_an_edit():
    encoder = pre.OneHotEncoder(sparse_output=False)
    pipeline = make_sampling_pipeline(encoder, SMOTE(random_state=0), DecisionTreeClassifier(random_state=0))
    report = treedump.audit(pipeline.fit(FULL[["city", "grade"]], FULL.age > 70))
    assert [one.severity for one in report.findings if one.check == "unreachable"] == ["info"]


def test_before_1_8_an_unknown_label_that_warns_is_not_infrequent():
    encoder = pre.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=20)
    pipeline, _ = fit(FULL[["city"]], encoder, forest())
    rows = pd.DataFrame({"city": ["Rome"]})
    as_infrequent = pipeline.predict(rows)
    as_zeros = pipeline.set_params(onehotencoder__handle_unknown="ignore").predict(rows)
    assert as_zeros != as_infrequent
    data = pickle.dumps(pipeline.set_params(onehotencoder__handle_unknown="warn"))
    own = sklearn.__version__
    for version, wanted in (("1.7.2", as_zeros), ("1.8.0", as_infrequent)):
        written = data.replace(own.encode(), version.ljust(len(own)).encode())
        assert_allclose(treedump.load(written).predict(rows)[:, 0], wanted)
