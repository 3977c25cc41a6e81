"""Foreign callables are recorded and never called; ordinary pickles have none."""

import datetime
import functools
import os
import pickle
from pathlib import Path

import catboost
import cloudpickle
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import xgboost
from sklearn import compose, ensemble, feature_selection, impute, metrics, model_selection, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.support.training import FRAME, THREE, TWO, X
from treedump.parsers.pickles.unpickle import unpickle

TREE = DecisionTreeClassifier(max_depth=2).fit(X, TWO)


class Call:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced

    def __call__(self):
        """Pickle wants whatever it is told to call to be callable."""


@pytest.mark.parametrize("protocol", range(6))
def test_a_call_is_recorded_and_not_made(protocol, tmp_path):
    target = tmp_path / "made"
    model = treedump.load(pickle.dumps({"model": TREE, "extra": Call(os.mkdir, str(target))}, protocol))
    assert model.provenance.foreign_callables == (f"{os.mkdir.__module__}.mkdir",)
    assert not target.exists()


@pytest.mark.parametrize(
    ("payload", "name"),
    [
        (Call(np.load, "x.npy"), "numpy.load"),
        (Call(pd.read_pickle, "x.pkl"), "read_pickle"),
        (Call(pd.ExcelWriter, "x.xlsx"), "ExcelWriter"),
        (Call(xgboost.DMatrix, "x.txt"), "DMatrix"),
        (Call(getattr, np.ndarray, "tofile"), "builtins.getattr"),
        (Call(getattr, TREE, "__class__"), "builtins.getattr"),
        (Call(Call(functools.partial, xgboost.DMatrix), "x.txt"), "the result of functools.partial"),
        (functools.partial(eval, "1"), "builtins.eval"),
        (preprocessing.FunctionTransformer(np.loadtxt), "numpy.loadtxt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_known_package_is_no_excuse(payload, name):
    assert name in " ".join(unpickle(pickle.dumps(payload)).foreign_callables)


def test_a_dotted_name_cannot_hide_in_a_known_module():
    data = b"\x80\x04\x8c\x0csklearn.base\x8c\x10subprocess.Popen\x93."
    assert unpickle(data).foreign_callables == ("sklearn.base.subprocess.Popen",)


def test_code_by_value_is_foreign():
    model = treedump.load(cloudpickle.dumps([TREE, lambda rows: rows]))
    assert any("cloudpickle" in name for name in model.provenance.foreign_callables)


@pytest.fixture(scope="module")
def ordinary():
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), FRAME.columns[3:]),
        (impute.SimpleImputer(), compose.make_column_selector(pattern="age", dtype_include=np.number)),
        (preprocessing.FunctionTransformer(np.exp), ["debt"]),
        remainder="passthrough",
    )
    forest = ensemble.RandomForestClassifier(2, random_state=np.random.RandomState(0))
    search = model_selection.RandomizedSearchCV(
        forest,
        {"max_depth": scipy.stats.randint(2, 4), "max_features": scipy.stats.uniform(0.1, 0.5)},
        n_iter=1,
        scoring=metrics.make_scorer(metrics.f1_score, average="macro"),
        cv=model_selection.KFold(2),
    )
    estimators = [
        make_pipeline(columns, feature_selection.SelectKBest(k=3), search),
        ensemble.HistGradientBoostingClassifier(max_iter=1, categorical_features=["region"]),
        CalibratedClassifierCV(TREE, cv=2, method="isotonic"),
        ensemble.VotingClassifier([("near", KNeighborsClassifier()), ("line", SGDClassifier())]),
        xgboost.XGBClassifier(n_estimators=1, callbacks=[xgboost.callback.EvaluationMonitor()]),
        lightgbm.LGBMClassifier(n_estimators=1, verbose=-1),
        catboost.CatBoostClassifier(1, verbose=False, allow_writing_files=False, thread_count=1),
    ]
    table = FRAME.assign(text="a", kind=pd.Categorical(TWO), day=pd.Timestamp("2020-01-01"))
    data = [table, table["kind"], table["day"][0], pd.NA, datetime.datetime.now(datetime.UTC), Path("x")]
    others = [scipy.sparse.csr_array(X), np.random.default_rng(0), TREE.predict]
    return [*(estimator.fit(FRAME, THREE // 10) for estimator in estimators), *data, *others]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_ordinary_pickles_record_nothing(ordinary, protocol):
    assert unpickle(pickle.dumps(ordinary, protocol)).foreign_callables == ()
