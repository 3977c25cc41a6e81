"""The steps of category_encoders and feature-engine give their libraries' own answers."""

import pickle

import category_encoders as ce
import numpy as np
import pytest
from feature_engine import creation, discretisation, encoding, imputation, outliers, selection, transformation
from feature_engine.scaling import MeanNormalizationScaler
from feature_engine.wrappers import SklearnTransformerWrapper
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

import treedump
from tests.parsers.sklearn.test_pipeline import FULL, GAPPY, NUMBERS, TARGET, fit, forest, lightgbm, xgboost
from tests.support.preprocessed import edge_rows
from treedump.errors import DataError, UnsupportedError
from treedump.stored.write import encode

pytestmark = pytest.mark.filterwarnings("ignore")

LABELS = ["city", "grade"]
POSITIVE = ["age", "income"]


def assert_same_answers(table, *steps, is_folded=True):
    """On thresholds, training rows and odd cells. What the library refuses or drops must be refused."""
    pipeline, model = fit(table, *steps)
    assert model.feature_names == list(table.columns)
    assert model.provenance.foreign_callables == ()
    assert bool(model.features.derived) != is_folded
    rows = table if model.features.derived else edge_rows(model, table, 100)
    for feature, ranges in model.features.refused.items():
        for low, high in ranges:
            rows = rows[~rows.iloc[:, feature].between(low, high)]
    assert_allclose(model.predict(rows)[:, 0], pipeline.predict(rows), rtol=1e-5)
    assert_array_equal(treedump.load(encode(model)).predict(rows), model.predict(rows))
    for name, value in [("city", "Rome"), ("city", np.nan), ("age", np.nan), ("age", 0.0), ("age", -7.0)]:
        if name in table:
            odd = table[:30].copy()
            odd[name] = odd[name].astype(object if name == "city" else float).mask(odd.index == 3, value)
            assert_same_outcome(pipeline, model, odd)


def assert_same_outcome(pipeline, model, rows):
    try:
        wanted = pipeline.predict(rows)
    except (ValueError, TypeError):
        wanted = ()
    if len(wanted) == len(rows):
        assert_allclose(model.predict(rows)[:, 0], wanted, rtol=1e-5)
    else:
        with pytest.raises(DataError):
            model.predict(rows)


def name_of(step):
    return "".join(str(step).split())[:70]


ENCODERS = [
    ce.OrdinalEncoder,
    ce.OneHotEncoder,
    ce.BinaryEncoder,
    ce.HelmertEncoder,
    ce.TargetEncoder,
    ce.CountEncoder,
    ce.CatBoostEncoder,
    ce.LeaveOneOutEncoder,
]


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    ("table", "handling"),
    [(FULL, "value"), (GAPPY, "value"), (GAPPY, "return_nan"), (FULL, "error")],
    ids=["full", "gappy", "nan", "error"],
)
def test_unknown_and_missing_labels(encoder, table, handling):
    assert_same_answers(table, encoder(handle_unknown=handling, handle_missing=handling), forest())


@pytest.mark.parametrize(
    "step",
    [
        ce.OneHotEncoder(use_cat_names=True, handle_unknown="indicator", handle_missing="indicator"),
        ce.OneHotEncoder(cols=[*LABELS, "children"], return_df=False),
        ce.BaseNEncoder(base=3, drop_invariant=True),
        ce.GrayEncoder(),
        ce.SumEncoder(),
        ce.PolynomialEncoder(),
        ce.BackwardDifferenceEncoder(),
        ce.MEstimateEncoder(),
        ce.JamesSteinEncoder(),
        ce.QuantileEncoder(),
        ce.CatBoostEncoder(a=3),
        ce.CountEncoder(normalize=True, min_group_size=0.05),
        ce.CountEncoder(handle_unknown=7),
        ce.TargetEncoder(min_group_size=20),
        ce.OrdinalEncoder(mapping=[{"col": "grade", "mapping": {"a": 3, "b": 1, None: 0}}], cols=["grade"]),
        make_column_transformer((make_pipeline(ce.TargetEncoder(), pre.StandardScaler()), LABELS)),
    ],
    ids=name_of,
)
def test_other_encoders_and_options(step):
    assert_same_answers(GAPPY, step, ce.OrdinalEncoder(), xgboost())


@pytest.mark.parametrize("dtype", ["category", "object", "string"])
@pytest.mark.parametrize("encoder", [ce.OrdinalEncoder, ce.CountEncoder, ce.CatBoostEncoder])
def test_the_type_of_the_training_labels(encoder, dtype):
    table = FULL.astype(dict.fromkeys(LABELS, dtype))
    pipeline, model = fit(table, encoder(), forest())
    assert_allclose(model.predict(table)[:, 0], pipeline.predict(table))


def test_weight_of_evidence_of_both_libraries():
    for step in (ce.WOEEncoder(), encoding.WoEEncoder(fill_value=0.5)):
        pipeline = make_pipeline(step, forest()).fit(FULL, (TARGET.median() < TARGET).astype(int))
        assert_allclose(treedump.load(pipeline).predict(FULL)[:, 0], pipeline.predict(FULL))


def filled():
    return [imputation.MeanMedianImputer(), imputation.CategoricalImputer()]


FOLDED = {
    "imputers": lambda: [
        imputation.AddMissingIndicator(),
        imputation.EndTailImputer(variables=["age"]),
        imputation.ArbitraryNumberImputer(-9),
        imputation.CategoricalImputer("frequent"),
        encoding.OrdinalEncoder(),
    ],
    "one-hot": lambda: [*filled(), encoding.OneHotEncoder(top_categories=2)],
    "rare": lambda: [*filled(), encoding.RareLabelEncoder(0.1, 1), encoding.MeanEncoder(unseen="raise")],
    "rare, then filled": lambda: [
        encoding.RareLabelEncoder(0.1, 1, missing_values="ignore"),
        *filled(),
        encoding.OneHotEncoder(drop_last=True),
    ],
    "rare, then scikit-learn": lambda: [
        *filled(),
        encoding.RareLabelEncoder(0.1, 1),
        make_column_transformer((pre.OneHotEncoder(), LABELS), remainder="passthrough"),
    ],
    "counts": lambda: [encoding.CountFrequencyEncoder(missing_values="ignore", unseen="encode")],
    "tree encoder": lambda: [*filled(), encoding.DecisionTreeEncoder(cv=2, param_grid={"max_depth": [2]})],
    "wrapped": lambda: [
        *filled(),
        SklearnTransformerWrapper(pre.OneHotEncoder(sparse_output=False), LABELS),
        SklearnTransformerWrapper(pre.StandardScaler(), POSITIVE),
        SklearnTransformerWrapper(SelectKBest(f_regression, k=9)),
    ],
}


@pytest.mark.parametrize("name", FOLDED)
@pytest.mark.parametrize("final", [forest, lightgbm])
def test_feature_engines_imputers_and_encoders(name, final):
    assert_same_answers(GAPPY, *FOLDED[name](), final())


@pytest.mark.parametrize(
    "step",
    [
        outliers.Winsorizer("quantiles", tail="both", add_indicators=True),
        outliers.Winsorizer("iqr", missing_values="ignore"),
        outliers.ArbitraryOutlierCapper({"age": 60}, {"income": 9000}),
        discretisation.EqualFrequencyDiscretiser(q=5),
        discretisation.EqualWidthDiscretiser(return_object=True),
        discretisation.GeometricWidthDiscretiser(POSITIVE),
        discretisation.ArbitraryDiscretiser({"age": [18, 30, 50, 90]}, errors="raise"),
        transformation.LogTransformer(POSITIVE),
        transformation.LogCpTransformer(base="10"),
        transformation.BoxCoxTransformer(POSITIVE),
        transformation.YeoJohnsonTransformer(),
        transformation.PowerTransformer(POSITIVE),
        transformation.ArcSinhTransformer(loc=3, scale=2),
        MeanNormalizationScaler(),
        selection.DropFeatures(["income"]),
        selection.DropCorrelatedFeatures(threshold=0.05),
        imputation.DropMissingData(missing_only=False),
    ],
    ids=name_of,
)
def test_feature_engines_numeric_steps_are_folded(step):
    assert_same_answers(FULL[NUMBERS], step, pre.FunctionTransformer(), forest())


COMPUTED = {
    "reciprocal": lambda: [transformation.ReciprocalTransformer(POSITIVE)],
    "square": lambda: [transformation.PowerTransformer(exp=2)],
    "bins with ends": lambda: [discretisation.ArbitraryDiscretiser({"age": [18, 30, 50, 70]})],
    "tree bins": lambda: [discretisation.DecisionTreeDiscretiser(cv=2, param_grid={"max_depth": [3]})],
    "named bins": lambda: [
        discretisation.EqualFrequencyDiscretiser(POSITIVE, return_boundaries=True),
        encoding.MeanEncoder(),
    ],
    "cycles": lambda: [creation.CyclicalFeatures(["age"], drop_original=True)],
    "ratios": lambda: [creation.RelativeFeatures(["income", "ratio"], ["age"], ["div", "sub", "mul"])],
    "filled ratios": lambda: [creation.RelativeFeatures(POSITIVE, ["children"], ["div"], fill_value=-1)],
    "sums": lambda: [creation.MathFeatures(["age", "children"], ["sum", "mean", "prod", "min", "max"])],
    "products": lambda: [SklearnTransformerWrapper(pre.PolynomialFeatures(), POSITIVE)],
}


@pytest.mark.parametrize("name", COMPUTED)
def test_feature_engines_other_steps_are_computed(name):
    assert_same_answers(FULL[NUMBERS], *COMPUTED[name](), xgboost(), is_folded=False)


def test_rows_that_a_trimmer_drops_are_refused():
    trimmer = outliers.OutlierTrimmer("quantiles", variables=["age"]).fit(FULL[NUMBERS])
    kept = trimmer.transform(FULL[NUMBERS])
    pipeline = make_pipeline(trimmer, forest().fit(kept, TARGET[kept.index]))
    model = treedump.load(pickle.dumps(pipeline))
    assert_allclose(model.predict(kept)[:, 0], pipeline.predict(kept))
    with pytest.raises(DataError, match="'age'"):
        model.predict(FULL)


def test_an_encoder_that_is_not_replayed_is_named():
    _, model = fit(FULL, encoding.StringSimilarityEncoder(), forest())
    with pytest.raises(UnsupportedError, match="StringSimilarityEncoder"):
        model.predict(FULL)


def test_a_label_that_was_merged_as_rare_is_not_reported_as_new():
    _, model = fit(FULL, encoding.RareLabelEncoder(0.1, 1), encoding.MeanEncoder(), forest())
    report = treedump.audit(treedump.load(encode(model)), data=FULL)
    assert "Kyiv" not in model.features.labels(model.feature_names.index("city"))
    assert [one for one in report.findings if one.check == "unseen-category"] == []


def test_old_steps_without_names_take_them_from_the_model():
    steps = (
        imputation.AddMissingIndicator(),
        *filled(),
        encoding.OneHotEncoder(),
        selection.DropFeatures(["age"]),
    )
    pipeline = make_pipeline(*steps, forest()).fit(GAPPY, TARGET)
    wanted = pipeline.predict(GAPPY)
    for step in steps:
        del step.feature_names_in_
    assert_allclose(treedump.load(pipeline).predict(GAPPY)[:, 0], wanted)
