"""SQL and ONNX carry what stands before and after the trees. The oracle is the library that fitted them."""

import re
import warnings
from functools import cache
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostRegressor, RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import treedump
from docs.refresh import ROOT
from tests.support.corpus import case
from tests.support.made import named
from tests.support.served import DIALECTS, queried, served_scores
from tests.support.sketches import Split, sketch
from treedump.space import probes

RANDOM, NUMBERS = np.random.default_rng(0), ["age", "debt", "income"]
ROWS = pd.DataFrame(RANDOM.normal(size=(400, 3)).round(2), columns=NUMBERS)
ROWS["city"] = pd.Series(RANDOM.choice(["Oslo", "Rome", "Lima"], len(ROWS)), dtype=object)
SIGNAL = (
    ROWS["age"] * ROWS["debt"] + ROWS["income"] + (ROWS["city"] == "Rome") + RANDOM.normal(size=len(ROWS))
)
TWO, THREE = np.where(SIGNAL > 0, "yes", "no"), np.digitize(SIGNAL, [-0.5, 1])
ROWS.loc[::11, "debt"] = np.nan
FRESH = pd.concat([ROWS, ROWS.assign(city="Bern"), ROWS.assign(age=ROWS["age"] * 1.37)], ignore_index=True)


def forest():
    return RandomForestClassifier(4, max_depth=3, random_state=0)


def booster(kind=LGBMClassifier):
    return kind(n_estimators=4, num_leaves=5, verbose=-1)


def piped(last, *on_numbers):
    encoder = steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(SimpleImputer(), *on_numbers)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (encoder, ["city"])), last)


def members():
    return [("forest", forest()), ("booster", booster()), ("linear", LogisticRegression())]


CASES = {
    "sigmoid": (piped(CalibratedClassifierCV(forest(), cv=2)), TWO),
    "isotonic": (CalibratedClassifierCV(piped(booster()), method="isotonic", cv=2), THREE),
    "threshold": (FixedThresholdClassifier(piped(booster()), threshold=0.62), TWO),
    "soft vote": (piped(VotingClassifier(members(), voting="soft", weights=[1, 2, 3])), THREE),
    "hard vote": (piped(VotingClassifier(members())), THREE),
    "linear stack": (piped(StackingClassifier(members(), cv=2, passthrough=True)), TWO),
    "tree stack": (piped(StackingClassifier(members()[1:], DecisionTreeClassifier(max_depth=3), cv=2)), TWO),
    "median": (piped(AdaBoostRegressor(n_estimators=5, random_state=0)), SIGNAL),
    "target": (
        piped(TransformedTargetRegressor(booster(LGBMRegressor), transformer=steps.PowerTransformer())),
        SIGNAL,
    ),
    "pca": (piped(forest(), steps.StandardScaler(), PCA(2)), TWO),
    "products": (piped(booster(), steps.PowerTransformer(), steps.PolynomialFeatures()), TWO),
    "unit rows": (piped(forest(), steps.Normalizer()), TWO),
}


@cache
def fitted(name):
    estimator, target = CASES[name]
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(ROWS, target)
        has_scores = hasattr(estimator, "predict_proba")
        return (
            treedump.load(estimator),
            estimator.predict_proba(FRESH) if has_scores else None,
            estimator.predict(FRESH),
        )


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", CASES)
def test_sql(tmp_path, name, dialect):
    model, scores, labels = fitted(name)
    result = queried(model, tmp_path, dialect, FRESH)
    if scores is not None:
        assert_allclose(result.filter(like="score"), scores, atol=1e-7)
    if model.classes:
        assert_array_equal(result["predicted_label"], labels)
    else:
        assert_allclose(result["score"], labels, atol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_onnx(tmp_path, name):
    model, scores, labels = fitted(name)
    got = served_scores(model, tmp_path, "columns", FRESH)
    if scores is not None or not model.classes:
        assert_allclose(got, labels[:, None] if scores is None else scores, atol=1e-6)
    if model.classes:
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        kinds = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": np.float64}
        feed = {one.name: FRESH[[one.name]].to_numpy(kinds[one.type]) for one in session.get_inputs()}
        assert_array_equal(session.run(["label"], feed)[0], labels)


@pytest.mark.parametrize("name", CASES)
def test_a_whole_onnx_file_is_read_rightly_or_refused(tmp_path, name):
    model = fitted(name)[0]
    copy = treedump.load(treedump.save(model, tmp_path / "model.onnx").path)
    for output in ("score", "label"):
        if copy.blocker(output):
            with pytest.raises(treedump.TreedumpError, match="Run the file in ONNX Runtime"):
                copy.predict(FRESH, output)
        else:
            got, want = copy.predict(FRESH, output), model.predict(FRESH, output)
            assert np.array_equal(got, want) or np.allclose(got, want, atol=1e-6)


@pytest.mark.parametrize(("label", "other"), [("12", "12.0"), ("-3.0", "-3"), ("0.5", "0.50")])
def test_a_respelled_number_is_an_unseen_label_and_the_guarantee_says_so(tmp_path, label, other):
    rows = pd.DataFrame({"k": pd.Series([label, "a", "b"] * 20, dtype=object)})
    encoder = steps.OneHotEncoder(handle_unknown="ignore")
    estimator = make_pipeline(encoder, forest()).fit(rows, rows["k"] == label)
    model, rows = (
        treedump.load(estimator),
        pd.DataFrame({"k": pd.Series([label, other, "new"], dtype=object)}),
    )
    known, respelled, unseen = want = estimator.predict_proba(rows)
    assert known[1] > respelled[1] == unseen[1]
    assert_allclose(model.predict(rows), want)
    assert_allclose(served_scores(model, tmp_path, "columns", rows), want, atol=1e-6)
    guarantee = treedump.save(model, tmp_path / "model.onnx").guarantee
    assert f"the string {other!r} is an unseen label, not {label!r}" in guarantee
    # A query also serves numeric columns, so it matches whole numbers by value.
    guarantee = treedump.save(model, tmp_path / "model.sql", dialect="sqlite").guarantee
    is_matched = f"even the text {other!r} as {label!r}" in guarantee
    assert is_matched == (label != "0.5")
    assert_allclose(served_scores(model, tmp_path, "sqlite", rows)[1], known if is_matched else unseen)


def test_a_note_says_that_onnx_scores_the_unseen_labels_that_the_source_refuses(tmp_path):
    estimator = make_pipeline(steps.OneHotEncoder(), forest()).fit(ROWS[["city"]], TWO)
    assert "unseen labels. The file scores them" in str(treedump.save(estimator, tmp_path / "model.onnx"))


def test_the_matrix_layout_takes_codes(tmp_path):
    model, scores, _ = fitted("sigmoid")
    conversion = treedump.save(model, tmp_path / "model.onnx", layout="matrix")
    assert "Give 'city' as a code: 0 for 'Lima', 1 for 'Oslo' and 2 for 'Rome'; and -1" in str(conversion)
    codes = FRESH.assign(city=FRESH["city"].map({"Lima": 0, "Oslo": 1, "Rome": 2, "Bern": -1}))
    session = onnxruntime.InferenceSession(conversion.path)
    number = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    assert_allclose(session.run(["scores"], {"input": codes.to_numpy(number)})[0], scores, atol=1e-6)


def test_text_labels_make_columns_the_default_and_the_encoder_is_proved(tmp_path):
    estimator = piped(forest()).fit(ROWS.assign(id="x"), TWO)
    conversion = treedump.save(estimator, tmp_path / "model.onnx")
    assert conversion.guarantee.startswith("Proved for every input")
    inputs = onnxruntime.InferenceSession(conversion.path).get_inputs()
    assert [(one.name, one.type == "tensor(string)") for one in inputs] == [
        (name, name == "city") for name in ROWS
    ]
    rows = FRESH.assign(city=FRESH["city"].where(FRESH.index % 5 > 0), id="x")
    assert_allclose(
        served_scores(treedump.load(estimator), tmp_path, "columns", rows),
        estimator.predict_proba(rows),
        atol=1e-6,
    )
    assert treedump.diff(estimator, conversion.path).verdict == "same"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_the_manual_feeds_blank_text_as_a_blank(tmp_path, dtype):
    rows = ROWS.assign(city=ROWS["city"].where(ROWS.index % 5 > 0))
    encoder = make_pipeline(SimpleImputer(strategy="constant", fill_value="Rome"), steps.OneHotEncoder())
    estimator = make_pipeline(make_column_transformer((encoder, ["city"])), forest()).fit(rows, TWO)
    session = onnxruntime.InferenceSession(treedump.save(estimator, tmp_path / "model.onnx").path)
    page = (ROOT / "docs/serving.md").read_text("utf-8")
    names = {"pd": pd, "rows": rows.astype({"city": dtype}), "session": session}
    exec(re.search(r"^types = .*?(?=^print)", page, re.MULTILINE | re.DOTALL)[0], names)
    assert_allclose(session.run(["scores"], names["feed"])[0], estimator.predict_proba(rows), atol=1e-6)


def test_the_guarantee_claims_no_more_than_the_rows_reached(tmp_path):
    def guarantee(name):
        return treedump.save(fitted(name)[0], tmp_path / "model.sql", dialect="sqlite").guarantee

    assert "the final model was tried only on what they gave" in guarantee("tree stack")
    assert "final model" not in guarantee("linear stack")
    assert "every threshold of an input feature" in guarantee("pca")


def test_a_search_reaches_leaves_behind_derived_features(monkeypatch):
    deep = RandomForestClassifier(4, max_depth=8, random_state=0)
    model = treedump.load(piped(deep, steps.StandardScaler(), PCA(3)).fit(ROWS, TWO))
    searched = probes.probes_of(model)
    monkeypatch.setattr(probes, "_SEARCH_ROUNDS", 0)
    assert probes.probes_of(model).n_reached < searched.n_reached > 0.98 * searched.n_leaves
    assert len(np.unique(model.predict(searched.rows, "leaf") + 1000 * np.arange(4))) == searched.n_reached


def test_onnx_takes_a_score_that_overflows_float32_for_infinite(tmp_path):
    source = case("h2o*xgboost-poisson-offset*")
    model = source.load()
    rows = source.rows[list(model.feature_names)]
    rows = rows.assign(k=rows["k"].map("{:.0f}".format, na_action="ignore"))
    assert_allclose(served_scores(model, tmp_path, "columns", rows), model.predict(rows), rtol=1e-5)


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_large_forest_has_only_plain_splits_in_onnx(tmp_path, is_calibrated):
    last = RandomForestClassifier(30, max_depth=5, random_state=0)
    rows, fresh = (one.assign(city=one["city"].where(one.index % 7 > 0)) for one in (ROWS, FRESH))
    estimator = piped(CalibratedClassifierCV(last, cv=2) if is_calibrated else last).fit(rows, TWO)
    got = served_scores(treedump.load(estimator), tmp_path, "columns", fresh)
    assert_allclose(got, estimator.predict_proba(fresh), atol=1e-6)
    settings = [one for node in onnx.load(tmp_path / "model.onnx").graph.node for one in node.attribute]
    assert {mode for one in settings if one.name == "nodes_modes" for mode in one.strings} == {
        b"BRANCH_LEQ",
        b"LEAF",
    }
    assert not any(any(one.ints) for one in settings if one.name == "nodes_missing_value_tracks_true")


@pytest.mark.parametrize("layout", ["columns", "matrix"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_plain_splits_keep_blanks_apart_from_infinities(tmp_path, precision, layout):
    edges = (-np.inf, -1.0, 0.0, 0.5, np.inf)
    kinds = list(product(range(2), edges, (False, True))) * 6
    trees = [Split(feature, edge, 0, at + 1, to_left) for at, (feature, edge, to_left) in enumerate(kinds)]
    model = sketch(trees, named("a", "b"), precision)
    rows = np.array(list(product((*edges, -1e30, 0.25, np.nan), repeat=2)))
    assert_array_equal(served_scores(model, tmp_path, layout, rows), model.predict(rows))
    assert "Where" in [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]


@pytest.mark.parametrize("layout", ["columns", "matrix"])
def test_a_large_forest_reads_back_with_its_own_features(tmp_path, layout):
    estimator = piped(RandomForestClassifier(30, max_depth=5, random_state=0)).fit(ROWS, TWO)
    copy = treedump.load(treedump.save(estimator, tmp_path / "model.onnx", layout=layout).path)
    assert copy.features.encoding is None  # Copies of a column would be players of their own in SHAP.
    assert_allclose(copy.predict(FRESH), estimator.predict_proba(FRESH), atol=1e-6)
