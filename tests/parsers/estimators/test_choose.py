"""What surrounds an estimator: holders, searches, wrappers and derived classes."""

import pickle
from types import SimpleNamespace

import cloudpickle
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble, model_selection, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.support.training import FRAME, NUMBER, THREE, TWO, X, library_scores

NAMES = list(FRAME.columns)


def forest():
    return ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)


FOREST = forest().fit(X, TWO)
TREE = DecisionTreeClassifier(max_depth=2).fit(X, TWO)


def load(value, **options):
    return treedump.load(pickle.dumps(value), **options)


class Holder:
    def __init__(self, model):
        self.model = model


class Cautious(ensemble.RandomForestClassifier):
    def predict_proba(self, rows):
        return super().predict_proba(rows) / 2


class Shifted(xgboost.XGBRegressor):
    pass


@pytest.mark.parametrize(
    "held",
    [
        {"model": FOREST, "spare": forest(), "rows": FRAME},
        [1, (FOREST, "v2")],
        {2020: {"best": FOREST, "again": FOREST}},
        SimpleNamespace(model=FOREST),
        {
            "model": FOREST,
            "tried": [{"scaler": StandardScaler()}],
            "rival": make_pipeline(StandardScaler(), LogisticRegression()).fit(X, TWO),
        },
        FrozenEstimator(FOREST),
    ],
    ids=["dict", "list", "twice", "namespace", "rivals", "frozen"],
)
def test_plain_holders_are_looked_through(held):
    assert_allclose(load(held).predict(X), FOREST.predict_proba(X))


@pytest.mark.parametrize(
    ("held", "pick"),
    [
        ({"model": FOREST, "scaler": StandardScaler().fit(X)}, "model"),
        ((make_pipeline(StandardScaler()).fit(X), FOREST), "1"),
        ({"model": FOREST, "encoders": {"region": LabelEncoder().fit(X[:, 3])}}, "model"),
        (SimpleNamespace(model=FOREST, scaler=StandardScaler().fit(X)), "model"),
        ({"model": FOREST, "steps": [("scale", StandardScaler().fit(X))]}, "model"),
        ({"model": FOREST, "prepare": {"numbers": Holder({"first": StandardScaler().fit(X)})}}, "model"),
        ({"model": FOREST, "prepare": make_pipeline(StandardScaler().fit(X), "passthrough")}, "model"),
        ({"model": FOREST, "project": GaussianRandomProjection(4).fit(X)}, "model"),
    ],
    ids=["dict", "tuple", "encoders", "namespace", "named steps", "deep", "passthrough", "projection"],
)
def test_a_transformer_beside_the_model_stops_prediction_until_the_model_is_picked(held, pick):
    with pytest.raises(treedump.UnsupportedError, match=f"is saved beside the model.*--pick '{pick}'"):
        load(held).predict(X)
    picked = load(held, pick=pick)
    assert "is not applied" in " ".join(picked.provenance.notes)
    assert_allclose(picked.predict(X), FOREST.predict_proba(X))


def test_the_class_labels_and_a_pipelines_own_step_stop_nothing():
    pipeline = make_pipeline(StandardScaler(), forest()).fit(X, TWO)
    held = {"model": pipeline, "scaler": pipeline[0], "labels": LabelEncoder().fit(TWO)}
    assert_allclose(load(held).predict(X), pipeline.predict_proba(X))


@pytest.mark.parametrize("names", [NAMES, tuple(NAMES), np.array(NAMES), FRAME.columns, pd.Series(NAMES)])
def test_names_beside_the_model(names):
    assert load({"model": FOREST, "features": names}).feature_names == NAMES
    assert load({"model": FOREST, "features": names[:3]}).feature_names == ["f0", "f1", "f2", "f3"]


@pytest.mark.parametrize(
    "last",
    [
        forest(),
        xgboost.XGBClassifier(n_estimators=2),
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1),
    ],
    ids=lambda last: type(last).__name__,
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_search_over_a_pipeline(last):
    search = model_selection.GridSearchCV(make_pipeline(StandardScaler(), last), {}, cv=2).fit(
        FRAME, THREE // 10
    )
    for model in (load(search), treedump.load(search)):
        assert model.feature_names == NAMES
        assert_allclose(model.predict(FRAME), search.predict_proba(FRAME), atol=1e-6)


def test_recursive_elimination_keeps_the_callers_columns():
    selector = RFE(forest(), n_features_to_select=2).fit(FRAME, TWO)
    assert_allclose(load(selector).predict(FRAME), selector.predict_proba(FRAME))


def test_several_models_are_listed_and_picked():
    held = {"champion": FOREST, "challenger": TREE}
    with pytest.raises(treedump.UsageError, match=r"(?s)2 models.*--pick.*0  champion.*1  challenger"):
        load(held)
    for pick in ("challenger", 1, "1", "DecisionTreeClassifier"):
        assert_allclose(load(held, pick=pick).predict(X), TREE.predict_proba(X))
    with pytest.raises(treedump.UsageError, match="'other' does not name one"):
        load(held, pick="other")


def test_a_pipeline_is_not_mistaken_for_its_last_step():
    pipeline = make_pipeline(StandardScaler(), forest()).fit(X, TWO)
    held = {"bare": pipeline[-1], "whole": pipeline}
    with pytest.raises(treedump.UsageError, match="2 models"):
        load(held)
    assert_allclose(load(held, pick="whole").predict(X), pipeline.predict_proba(X))


def test_folds_are_taken_together_or_picked():
    boosted = ensemble.HistGradientBoostingClassifier(
        max_iter=2, categorical_features=[3], min_samples_leaf=5
    )
    calibrated = CalibratedClassifierCV(boosted, cv=2).fit(X, TWO)
    folds = [load(calibrated, pick=fold).predict(X, output="leaf") for fold in (0, 1)]
    assert (load(calibrated).predict(X, output="leaf") == np.hstack(folds)).all()


def test_a_custom_holder_predicts_only_when_its_model_is_picked():
    with pytest.raises(treedump.UnsupportedError, match=r"Holder.*--pick 'model'"):
        treedump.load(Holder(FOREST)).predict(X)
    assert_allclose(treedump.load(Holder(FOREST), pick="model").predict(X), library_scores(FOREST, X))


@pytest.mark.parametrize("estimator", [Cautious(3), Shifted(n_estimators=3)], ids=["sklearn", "xgboost"])
@pytest.mark.parametrize("write", [lambda live: live, cloudpickle.dumps], ids=["live", "cloudpickle"])
def test_a_derived_class_is_not_the_stock_estimator(estimator, write):
    model = treedump.load(write(estimator.fit(X, THREE)))
    assert len(model.trees) == 3
    with pytest.raises(treedump.UnsupportedError, match=type(estimator).__name__):
        model.predict(X)


def test_a_local_class_with_a_stock_name_is_not_trusted():
    class DecisionTreeRegressor(tree.DecisionTreeRegressor):
        pass

    with pytest.raises(treedump.UnsupportedError, match="custom class"):
        treedump.load(cloudpickle.dumps(DecisionTreeRegressor().fit(X, NUMBER))).predict(X)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (LogisticRegression().fit(X, TWO), "a LogisticRegression from sklearn, which has no trees"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "Pipeline that ends in a LogisticRegression"),
        ({"scaler": StandardScaler()}, "a dict with StandardScaler"),
        (forest(), "RandomForestClassifier that is not fitted"),
        (xgboost.XGBClassifier(), "XGBClassifier that is not fitted"),
    ],
    ids=["linear", "pipeline", "dict", "unfitted", "unfitted booster"],
)
def test_what_has_no_trees_is_named(value, words):
    with pytest.raises(treedump.ModelFileError, match=words):
        load(value)


def test_a_refusal_names_the_foreign_callables_whatever_its_kind():
    held = {"a": FOREST, "b": TREE, "hook": Holder(None)}
    with pytest.raises(treedump.UsageError, match=r"(?s)2 models.*would import or call .*Holder"):
        load(held)
