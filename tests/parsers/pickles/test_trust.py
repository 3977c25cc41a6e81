"""Foreign callables are recorded and never called; ordinary pickles have none."""

import datetime
import functools
import io
import json
import os
import pickle
import zipfile
import zoneinfo
from pathlib import Path

import catboost
import cloudpickle
import dill
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import skops.io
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
        (Call(getattr, FRAME, "to_csv"), "builtins.getattr"),
        (Call(np.random._pickle.__dict__["__generator_ctor"], "x.txt", xgboost.DMatrix), "DMatrix"),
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


def opcodes(value):
    return pickle.dumps(value, 2)[2:-1]


@pytest.mark.parametrize("hook", ["__setstate__", "extend"])
def test_a_class_planted_as_a_method_is_foreign(hook):
    planted = b"\x80\x02ccollections\nOrderedDict\n)R" + opcodes({hook: xgboost.DMatrix}) + b"b."
    assert unpickle(planted).foreign_callables == (f"a replaced {hook} of dict",)


def joblib_bytes(value):
    stream = io.BytesIO()
    joblib.dump(value, stream)
    return stream.getvalue()


def with_one_array_of(content):
    """An old joblib file, whose arrays have no padding. `pickle.load` reads their bytes as opcodes."""
    state = {"shape": (len(content),), "order": "C", "dtype": np.dtype("u1")}
    return b"\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81" + opcodes(state) + b"b" + content + b"."


def skops_list_of_class(module, name):
    with zipfile.ZipFile(io.BytesIO(skops.io.dumps([TREE]))) as source:
        members = {member: source.read(member) for member in source.namelist()}
    schema = json.loads(members["schema.json"]) | {"__module__": module, "__class__": name}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for member, content in (members | {"schema.json": json.dumps(schema)}).items():
            archive.writestr(member, content)
    return stream.getvalue()


HIDING_PLACES = {
    "after": lambda call: pickle.dumps(TREE) + pickle.dumps(call),
    "popped": lambda call: b"\x80\x02" + opcodes(call) + b"0" + pickle.dumps(TREE, 2)[2:],
    "object array": lambda call: joblib_bytes([TREE, np.array([call, None])]),
    "array bytes": lambda call: with_one_array_of(opcodes(call)) + pickle.dumps(TREE),
    "skops": lambda call: skops_list_of_class(os.mkdir.__module__, "mkdir"),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_call_is_found_wherever_it_is(place, tmp_path):
    model = treedump.load(HIDING_PLACES[place](Call(os.mkdir, str(tmp_path / "made"))))
    assert model.provenance.foreign_callables == (f"{os.mkdir.__module__}.mkdir",)
    assert "unsafe-pickle" in [finding.check for finding in treedump.audit(model).findings]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("end", [None, -20], ids=["no model", "cut short"])
def test_a_refusal_names_the_calls_too(end, tmp_path):
    data = pickle.dumps([Call(os.mkdir, str(tmp_path / "made")), "x" * 50])[:end]
    with pytest.raises(treedump.ModelFileError, match=r"would import or call '\w+\.mkdir'"):
        treedump.load(data)


def test_dill_files_are_read_and_judged_like_pickles():
    assert unpickle(dill.dumps([TREE, FRAME, slice(2), functools.partial(np.clip)])).foreign_callables == ()
    assert (treedump.load(dill.dumps(TREE)).predict(X) == TREE.predict_proba(X)).all()
    detours = [
        (Call(dill._dill._create_array, np.load, ("x.npy",), None), "numpy.load"),
        (Call(dill._dill._import_module, "os"), "_import_module"),
        (Call(Call(dill._dill._load_type, "FunctionType")), "types.FunctionType"),
        (
            Call(dill._dill._get_attr, Call(dill._dill._import_module, "numpy.core.multiarray"), "fromfile"),
            "fromfile",
        ),
    ]
    for payload, name in detours:
        assert name in " ".join(unpickle(pickle.dumps(payload)).foreign_callables)


@pytest.mark.parametrize(("name", "foreign"), [(b"log1p", ()), (b"load", ("numpy.load",))])
def test_a_function_that_an_old_numpy_pickled_is_judged_by_its_name(name, foreign):
    data = b"\x80\x02cnumpy.core\n_ufunc_reconstruct\n(Vnumpy\nV" + name + b"\ntR."
    assert unpickle(data).foreign_callables == foreign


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
        lightgbm.LGBMClassifier(n_estimators=1, verbose=-1, n_jobs=1),
        catboost.CatBoostClassifier(1, verbose=False, allow_writing_files=False, thread_count=1),
    ]
    table = FRAME.assign(text="a", kind=pd.Categorical(TWO), day=pd.Timestamp("2020-01-01"))
    data = [table, table["kind"], table["day"][0], pd.NA, datetime.datetime.now(datetime.UTC), Path("x")]
    others = [scipy.sparse.csr_array(X), np.random.default_rng(0), TREE.predict, zoneinfo.ZoneInfo("UTC")]
    return [*(estimator.fit(FRAME, THREE // 10) for estimator in estimators), *data, *others]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_ordinary_pickles_record_nothing(ordinary, protocol):
    assert unpickle(pickle.dumps(ordinary, protocol)).foreign_callables == ()
