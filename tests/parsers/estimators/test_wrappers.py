"""Fresh combinations of wrappers, held against the real libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from imblearn import ensemble as balanced
from lightgbm import Booster, LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as linear
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, KFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import treedump
from tests.support.training import FRAME, NUMBER, THREE, TWO, X_WITH_GAPS, X, library_scores
from treedump.report.summary import summary
from treedump.rewrite.combine.merge import as_one_ensemble
from treedump.stored.write import encode
from treedump.writers import native

pytestmark = pytest.mark.filterwarnings("ignore")

BINARY, CODES, POSITIVE = (TWO == "yes").astype(int), THREE // 10, np.exp(NUMBER / 2)
TEXT = FRAME.assign(region=FRAME.region.map({0: "north", 1: "south", 2: "east", 5: "west", 9: "abroad"}))
TEXT.loc[3, "region"] = "rare"
SPACED = FRAME.rename(columns={"debt": "total debt"})
TINY_CLASS = np.where(np.arange(len(X)) < 2, 30, THREE)
HAS_TEMPERATURE = "temperature" in CalibratedClassifierCV.__doc__


def forest():
    return RandomForestClassifier(3, max_depth=3, random_state=0)


def tree(kind=DecisionTreeClassifier):
    return kind(max_depth=3, random_state=0)


def boosting():
    return GradientBoostingClassifier(n_estimators=3, random_state=0)


def xgb(kind=XGBClassifier, **more):
    return kind(n_estimators=3, max_depth=3, n_jobs=1, **more)


def lgbm(kind=LGBMClassifier, **more):
    return kind(n_estimators=3, min_child_samples=5, verbose=-1, n_jobs=1, **more)


def catboost(**more):
    return CatBoostClassifier(3, depth=3, verbose=0, thread_count=1, allow_writing_files=False, **more)


def logistic():
    return linear.LogisticRegression()


def named(*members):
    return [(f"m{at}", member) for at, member in enumerate(members)]


def soft(*members, **more):
    return VotingClassifier(named(*members), voting="soft", **more)


def stack(members, final=None, **more):
    return StackingClassifier(named(*members), final, cv=2, **more)


def encoded(last, encoder=None, **more):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((encoder, ["region"]), remainder=StandardScaler(), **more), last
    )


def ordinal():
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)


def calibrated(estimator, method="sigmoid", **more):
    return CalibratedClassifierCV(estimator, method=method, **{"cv": 2} | more)


def with_target(transformer=None, **more):
    return TransformedTargetRegressor(lgbm(LGBMRegressor), transformer=transformer, **more), X, POSITIVE


CASES = {
    "sigmoid": (calibrated(forest()), X, TWO),
    "sigmoid of margins": (calibrated(boosting()), X, THREE),
    "sigmoid of LightGBM": (calibrated(lgbm()), X_WITH_GAPS, TWO),
    "sigmoid of its forest": (calibrated(lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1)), X, TWO),
    "sigmoid of AdaBoost": (calibrated(AdaBoostClassifier(n_estimators=3), ensemble=False), X, THREE),
    "isotonic": (calibrated(forest(), "isotonic"), X, THREE),
    "isotonic, frozen": (
        CalibratedClassifierCV(FrozenEstimator(forest().fit(X, TWO)), method="isotonic"),
        X,
        TWO,
    ),
    "a fold without a class": (calibrated(forest(), cv=KFold(2)), X, TINY_CLASS),
    "an encoder in each fold": (calibrated(encoded(xgb())), TEXT, BINARY),
    "codes in each fold": (calibrated(encoded(lgbm(), ordinal()), "isotonic"), TEXT, TWO),
    "hashes in each fold": (calibrated(catboost(cat_features=("region",), one_hot_max_size=9)), TEXT, TWO),
    "counters in each fold": (calibrated(catboost(cat_features=("region",))), TEXT, TWO),
    "counters beside labels": (
        soft(catboost(cat_features=("region",)), encoded(xgb()), encoded(logistic())),
        TEXT,
        TWO,
    ),
    "an imputer in each fold": (calibrated(make_pipeline(SimpleImputer(), boosting())), X_WITH_GAPS, TWO),
    "PCA before a calibration": (make_pipeline(PCA(2), calibrated(forest())), X, TWO),
    "soft vote": (soft(forest(), "drop", xgb(), logistic(), weights=[1, 9, 2, 0.5]), X, TWO),
    "soft vote of three classes": (soft(forest(), lgbm(), logistic(), DummyClassifier()), SPACED, THREE),
    "hard vote": (VotingClassifier(named(tree(), lgbm(), LinearSVC(), xgb())), X, THREE),
    "hard vote with ties": (
        VotingClassifier(named(FixedThresholdClassifier(forest(), threshold=0.7), xgb())),
        X,
        TWO,
    ),
    "markers that differ": (soft(xgb(missing=0.0), xgb(), lgbm(zero_as_missing=True)), X_WITH_GAPS, TWO),
    "a number and a label": (soft(encoded(logistic()), encoded(xgb()), forest()), FRAME, TWO),
    "codes beside numbers": (
        soft(
            HistGradientBoostingClassifier(max_iter=2, categorical_features=[3]),
            forest(),
            lgbm(categorical_column=[3]),
        ),
        X,
        TWO,
    ),
    "hashes beside labels": (
        soft(catboost(cat_features=("region",), one_hot_max_size=9), encoded(forest())),
        TEXT,
        TWO,
    ),
    "a sparse matrix for a vote": (encoded(soft(xgb(), forest(), logistic()), sparse_threshold=1), TEXT, TWO),
    "a median among sums": (
        VotingRegressor(
            named(
                AdaBoostRegressor(n_estimators=3), xgb(XGBRegressor), linear.Ridge(), linear.GammaRegressor()
            )
        ),
        X,
        POSITIVE,
    ),
    "stack": (stack([forest(), xgb(), LinearSVC(), "drop"]), X, TWO),
    "stack with passthrough": (encoded(stack([forest(), lgbm()], passthrough=True)), TEXT, THREE),
    "stack of labels": (
        stack([forest(), boosting()], linear.RidgeClassifier(), stack_method="predict"),
        X,
        THREE,
    ),
    "stack under trees": (
        stack([boosting(), logistic()], make_pipeline(StandardScaler(), forest())),
        X,
        THREE,
    ),
    "blanks passed through": (
        StackingRegressor(
            named(lgbm(LGBMRegressor)), HistGradientBoostingRegressor(max_iter=9), cv=2, passthrough=True
        ),
        X_WITH_GAPS,
        NUMBER,
    ),
    "a calibrated stack": (calibrated(stack([forest()], boosting())), X, TWO),
    "a stack under a vote": (stack([forest()], soft(tree(), linear.SGDClassifier("modified_huber"))), X, TWO),
    "one vs rest": (OneVsRestClassifier(tree()), X, THREE),
    "one vs rest, calibrated": (calibrated(OneVsRestClassifier(boosting())), X, THREE),
    "one vs rest of labels": (OneVsRestClassifier(xgb()), X, np.c_[BINARY, CODES == 1, 0 * CODES]),
    "several classifiers": (MultiOutputClassifier(xgb()), X, np.c_[BINARY, CODES]),
    "several regressors": (
        TransformedTargetRegressor(
            MultiOutputRegressor(xgb(XGBRegressor)), transformer=preprocessing.RobustScaler()
        ),
        X,
        np.c_[NUMBER, THREE],
    ),
    "log target": with_target(func=np.log1p, inverse_func=np.expm1),
    "root target": with_target(func=np.sqrt, inverse_func=np.square),
    "power target": with_target(preprocessing.PowerTransformer()),
    "quantile target": with_target(
        preprocessing.QuantileTransformer(n_quantiles=20, output_distribution="normal")
    ),
    "target in two steps": with_target(
        make_pipeline(preprocessing.PowerTransformer("box-cox"), preprocessing.MinMaxScaler())
    ),
    "bagged boosters": (
        BaggingRegressor(xgb(XGBRegressor), 3, max_features=3, bootstrap_features=True),
        FRAME,
        NUMBER,
    ),
    "bagged pipelines": (
        BaggingClassifier(
            make_pipeline(StandardScaler(), tree()), 6, max_samples=9, max_features=2, random_state=0
        ),
        FRAME,
        THREE,
    ),
    "bagged votes": (BaggingClassifier(VotingClassifier(named(tree(), forest(), boosting())), 3), X, TWO),
    "float32 behind a scaler": (
        make_pipeline(StandardScaler(), calibrated(forest())),
        X.astype(np.float32),
        TWO,
    ),
    "bagging, calibrated": (calibrated(BaggingClassifier(boosting(), 2)), X, TWO),
    "fixed threshold": (
        FixedThresholdClassifier(calibrated(forest()), threshold=0.6, pos_label="no"),
        X,
        TWO,
    ),
    "threshold on margins": (
        FixedThresholdClassifier(
            boosting(), threshold=0.2, pos_label="no", response_method="decision_function"
        ),
        X,
        TWO,
    ),
    "threshold on a stack's margins": (
        FixedThresholdClassifier(
            stack([forest(), xgb()], logistic()), threshold=0.3, response_method="decision_function"
        ),
        X,
        TWO,
    ),
    "category columns": (
        soft(lgbm(), xgb(enable_categorical=True), catboost(cat_features=("region",))),
        TEXT.astype({"region": "category"}),
        TWO,
    ),
    "tuned threshold": (TunedThresholdClassifierCV(forest(), scoring="f1", cv=2), X, BINARY + 1),
    "balanced forest": (balanced.BalancedRandomForestClassifier(3, max_depth=3), X, THREE),
    "balanced bagging": (balanced.BalancedBaggingClassifier(n_estimators=3), X, TWO),
    "easy ensemble": (
        calibrated(balanced.EasyEnsembleClassifier(2, AdaBoostClassifier(n_estimators=3))),
        X,
        TWO,
    ),
    "RUSBoost": (balanced.RUSBoostClassifier(n_estimators=3, random_state=0), X, TWO),
}
if HAS_TEMPERATURE:
    CASES["temperature"] = (calibrated(forest(), "temperature"), X, TWO)
    CASES["temperature of margins"] = (calibrated(boosting(), "temperature"), X, TWO)
    CASES["temperature of three classes"] = (calibrated(xgb(), "temperature"), X, CODES)


def with_probes(model, rows):
    """The training rows, and copies of them with one number moved onto a threshold or next to it."""
    frame, rng = pd.DataFrame(rows), np.random.default_rng(0)
    copies = [frame]
    for feature in model.trees.used_features[model.trees.used_features < model.features.count]:
        thresholds = model.trees.threshold[model.trees.splits_on(feature)]
        if feature != 3 and len(thresholds := thresholds[abs(thresholds) < 1e9]):
            on = rng.choice(thresholds, len(frame)).astype(frame.dtypes.iloc[feature])
            copies.append(frame.copy())
            copies[-1].iloc[:, feature] = np.where(rng.random(len(on)) < 0.5, on, np.nextafter(on, np.inf))
    if rows is TEXT:
        copies.append(frame.assign(region="unseen"))
    return pd.concat(copies) if isinstance(rows, pd.DataFrame) else np.vstack(copies)


@pytest.mark.parametrize(("wrapper", "rows", "target"), CASES.values(), ids=CASES)
def test_scores_and_labels_are_the_librarys(wrapper, rows, target):
    model = treedump.load(pickle.dumps(wrapper.fit(rows, target)))
    rows = with_probes(model, rows)
    scores = model.predict(rows)
    if not model.classes or hasattr(wrapper, "predict_proba"):
        assert_allclose(scores, library_scores(wrapper, rows), rtol=2e-6, atol=1e-6)
    if model.classes:
        assert_array_equal(model.predict(rows, output="label"), wrapper.predict(rows).reshape(len(rows), -1))
    assert model.provenance.foreign_callables == ()
    stored = treedump.load(native.encode(model))
    assert_array_equal(stored.predict(rows), scores)
    assert stored.output_names("raw") == model.output_names("raw")


@pytest.mark.parametrize(
    ("wrapper", "target", "words"),
    [
        (stack([forest(), SVC()]), TWO, r"its member 'm1' \(a SVC\)"),
        (calibrated(stack([forest()], SVC())), TWO, r"its member '0.final_estimator' \(a SVC\)"),
        (soft(AdaBoostClassifier(forest(), n_estimators=2), xgb()), TWO, "'m0' .a AdaBoostClassifier: its"),
        (OneVsOneClassifier(forest()), THREE, "OneVsOneClassifier"),
        (with_target(func=np.cbrt, inverse_func=lambda root: root**3)[0], NUMBER, "<lambda>"),
    ],
    ids=["member", "final", "boosted forests", "one vs one", "function"],
)
def test_what_cannot_be_scored_is_named_and_the_rest_is_analysed(wrapper, target, words):
    model = treedump.load(wrapper.fit(X, target))
    with pytest.raises(treedump.UnsupportedError, match=f"{words}.*--pick"):
        model.predict(X)
    assert model.classes == (list(wrapper.classes_) if hasattr(wrapper, "classes_") else None)
    table = treedump.importance(model, "weight")
    assert table["weight"].sum() == len(model.trees.splits) > 0
    assert pd.Series(table.attrs["notes"]).str.contains(words).any()


@pytest.mark.parametrize(
    ("wrapper", "target"),
    [
        (soft(forest(), tree(), weights=[3, 1]), THREE),
        (soft(forest(), tree()), TWO),
        (
            VotingRegressor(named(lgbm(LGBMRegressor), xgb(XGBRegressor), linear.Ridge()), weights=[1, 2, 3]),
            NUMBER,
        ),
        (calibrated(boosting(), ensemble=False), TWO),
        (stack([forest(), tree()]), THREE),
        (
            TransformedTargetRegressor(
                MultiOutputRegressor(tree(DecisionTreeRegressor)), transformer=StandardScaler()
            ),
            X[:, :2],
        ),
    ],
    ids=["forests", "two classes", "regressors", "calibration", "stack", "targets"],
)
def test_members_that_only_add_up_become_one_ensemble(wrapper, target, tmp_path):
    model = treedump.load(wrapper.fit(X, target))
    rows, merged = with_probes(model, X), as_one_ensemble(model)
    assert merged.outputs.plain_link is not None
    assert_allclose(merged.predict(rows), expected := library_scores(wrapper, rows), atol=1e-6)
    if len(merged.outputs.classes) or merged.outputs.count == 1:
        saved = treedump.save(model, tmp_path / "model.txt", "lightgbm")
        scores = Booster(model_file=saved.path).predict(rows).reshape(len(rows), -1)
        assert_allclose(scores, expected[:, -scores.shape[1] :], atol=1e-6)


@pytest.mark.parametrize("case", ["soft vote", "an encoder in each fold", "blanks passed through"])
def test_shap_values_are_each_members_own(case):
    wrapper, rows, target = CASES[case]
    model = treedump.load(wrapper.fit(rows, target))
    found = treedump.explain(model, rows)
    assert_allclose(
        found.values.sum(axis=1) + found.base_values, model.predict(rows, output="raw"), atol=1e-6
    )
    alone = treedump.explain(treedump.load(wrapper, pick=0), rows).values
    assert_allclose(found.values[:, :, : alone.shape[2]], alone, atol=1e-6)


def test_a_changed_weight_or_calibration_is_a_difference():
    vote = soft(forest(), xgb()).fit(X, TWO)
    before = treedump.load(vote)
    assert treedump.diff(before, vote).verdict == "same"
    assert treedump.diff(before, vote.set_params(weights=[2, 1])).verdict == "different"
    stacked = StackingRegressor(named(xgb(XGBRegressor), linear.Ridge(fit_intercept=False)), cv=2).fit(
        X, NUMBER
    )
    before = treedump.load(stacked)
    stacked.final_estimator_.coef_[1] *= 2  # Of the merged trees, only a linear leaf's terms change.
    assert treedump.diff(before, stacked).verdict == "different"
    calibration = calibrated(forest(), "isotonic").fit(X, TWO)
    before = treedump.load(calibration)
    calibration.calibrated_classifiers_[1].calibrators[0].y_thresholds_ *= 0.9
    assert treedump.diff(before, calibration).verdict == "different"


def test_show_draws_nested_members():
    inner = soft(forest(), logistic(), weights=[2, 1])
    fitted = FixedThresholdClassifier(soft(inner, xgb()), threshold=0.3).fit(X, TWO)
    assert summary(treedump.load(fitted))["structure"] == [
        "4 features",
        "┌─ ┌─ m0.m0: RandomForestClassifier, 3 trees → the second class",
        "│  ├─ m0.m1: LogisticRegression, 4 linear terms → sigmoid",
        "│  └→ mean, weighted 2 and 1",
        "├─ m1: XGBClassifier, 3 trees → sigmoid",
        "└→ mean",
        "scores for no and yes",
        "The label is 'yes' where the score of that class is at least 0.3.",
    ]


def test_a_member_can_be_picked_and_scored_alone():
    fitted = encoded(stack([forest(), SVC()], boosting())).fit(TEXT, TWO)
    member = treedump.load(fitted, pick="m0")
    assert_allclose(member.predict(TEXT), fitted[-1].estimators_[0].predict_proba(fitted[0].transform(TEXT)))
    assert "only the member 'm0'" in " ".join(member.provenance.notes)
    assert treedump.load(fitted, pick="final_estimator").features.count == 2


def test_importance_follows_the_gain_of_a_stacks_final_trees():
    fitted = (
        stack([forest(), forest().set_params(max_depth=1)], boosting())
        .set_params(passthrough=True)
        .fit(X, TWO)
    )
    final = fitted.final_estimator_.feature_importances_
    assert final[2:].any()
    expected = final[:2] @ [one.feature_importances_ for one in fitted.estimators_] + final[2:]
    assert_allclose(treedump.importance(fitted, "impurity")["impurity"].sort_index(), expected)


def test_a_classifier_that_cannot_be_scored_is_compared_and_not_called_damaged():
    model = treedump.load(make_pipeline(KNNImputer(), forest()).fit(X, TWO))
    assert treedump.diff(model, treedump.load(encode(model))).verdict == "unknown"


def test_sparse_rows_are_refused_where_members_read_them_differently():
    fitted = soft(xgb(), forest()).fit(X, TWO)
    with pytest.raises(treedump.DataError, match="absent entry"):
        treedump.load(fitted).predict(sparse.csr_matrix(X))
    fitted, rows = calibrated(xgb()).fit(X, BINARY), sparse.csr_matrix(X)
    assert_allclose(treedump.load(fitted).predict(rows), fitted.predict_proba(rows), atol=1e-6)


def test_a_label_that_one_fold_refuses_is_refused():
    fitted = soft(encoded(forest(), OneHotEncoder()), encoded(xgb())).fit(TEXT, TWO)
    with pytest.raises(treedump.DataError, match="'unseen' is not a label"):
        treedump.load(fitted).predict(TEXT.assign(region="unseen"))


def test_a_wrapper_that_holds_itself_is_refused():
    fitted = soft(forest()).fit(X, TWO)
    fitted.estimators_ = [fitted, fitted]
    with pytest.raises(treedump.ModelFileError, match="nested more than 32 deep"):
        treedump.load(pickle.dumps(fitted))
