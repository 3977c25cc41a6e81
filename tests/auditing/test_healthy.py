"""False alarms are failures: sound models, with fresh rows from the same source, get nothing but notes."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import datasets, ensemble, tree
from sklearn.model_selection import train_test_split
from xgboost import XGBRegressor

import treedump
from tests.support.auditing import LIBRARIES, alarms, classifier, loans

pytestmark = pytest.mark.usefixtures("without_search")

CLASSIFIERS = {
    "tree": lambda: tree.DecisionTreeClassifier(random_state=0),
    "balanced forest": lambda: classifier("forest", class_weight="balanced"),
    "stumps": lambda: ensemble.AdaBoostClassifier(n_estimators=20, random_state=0),
    "goss": lambda: classifier("lightgbm", data_sample_strategy="goss", learning_rate=0.3),
    "dart": lambda: classifier("lightgbm", boosting_type="dart", drop_rate=0.3),
    "subsampled xgboost": lambda: classifier("xgboost", subsample=0.6, n_estimators=10),
}
CASES = [
    *((data, name, make) for data in ("iris", "wine", "breast_cancer") for name, make in CLASSIFIERS.items()),
    *(("loans", library, lambda library=library: classifier(library)) for library in LIBRARIES),
    ("loans", "weighted xgboost", lambda: classifier("xgboost", scale_pos_weight=8)),
    ("loans", "weighted catboost", lambda: classifier("catboost", class_weights=[1, 8])),
    ("loans", "undersampled", lambda: classifier("lightgbm", neg_bagging_fraction=0.2, subsample_freq=1)),
    ("iris", "boosting", lambda: classifier("boosting", n_estimators=5)),
    ("digits", "forest", lambda: classifier("forest")),
    ("diabetes", "huber", lambda: LGBMRegressor(objective="huber", n_estimators=30, verbose=-1, n_jobs=1)),
    ("diabetes", "clipped", lambda: LGBMRegressor(objective="huber", max_depth=2, verbose=-1, n_jobs=1)),
    ("diabetes", "linear", lambda: LGBMRegressor(linear_tree=True, n_estimators=10, verbose=-1, n_jobs=1)),
    ("diabetes", "xgboost", lambda: XGBRegressor(n_estimators=15, n_jobs=1)),
    ("diabetes", "median", lambda: ensemble.AdaBoostRegressor(n_estimators=15, random_state=0)),
]


@pytest.mark.parametrize(
    ("data", "make"), [pytest.param(data, make, id=f"{data}-{name}") for data, name, make in CASES]
)
def test_a_healthy_model_raises_no_alarm(data, make):
    rows, target = loans(3000) if data == "loans" else getattr(datasets, f"load_{data}")(return_X_y=True)
    train, fresh, train_target, fresh_target = train_test_split(rows, target, test_size=0.4, random_state=0)
    model = treedump.load(make().fit(train, train_target))
    assert alarms(treedump.audit(model, data=fresh)) == []
    assert alarms(treedump.audit(model, data=fresh, target=fresh_target, baseline=train)) == []
    # Twenty rows may not show that a model beats chance, but they must not show anything else.
    few = treedump.audit(model, data=fresh[:20], target=fresh_target[:20], baseline=train)
    assert set(alarms(few)) <= {("performance",)}


@pytest.mark.parametrize("library", ["forest", "histogram", "xgboost", "lightgbm", "catboost"])
def test_blanks_that_training_had_too_raise_no_alarm(library):
    rows, target = loans(3000)
    rows.loc[(rows.noise > 1) | ((rows.noise > 0) & (target == 1)), "income"] = None
    model = classifier(library).fit(rows[:2000], target[:2000])
    assert alarms(treedump.audit(model, data=rows[2000:])) == []


def test_blanks_that_training_had_raise_no_alarm_after_conversion(tmp_path):
    rows, target = loans(3000)
    rows.loc[rows.noise > 1, "age"] = None
    model = classifier("catboost", grow_policy="Depthwise", iterations=8).fit(rows[:2000], target[:2000])
    treedump.save(treedump.load(model), tmp_path / "model.onnx")
    assert alarms(treedump.audit(tmp_path / "model.onnx", data=rows[2000:])) == []


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
@pytest.mark.parametrize("kind", ["number", "two classes", "three classes", "flag"])
def test_the_only_real_feature_takes_all_the_gain_and_is_no_leak(library, kind):
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 3))
    if kind == "flag":
        rows[:, 0] = rows[:, 0] > 0
    measure = 3 * (rows[:, 0] - rows[:, 0].mean()) + random.logistic(size=len(rows))
    if kind == "number":
        estimator = {
            "xgboost": XGBRegressor(n_estimators=30, max_depth=3, learning_rate=0.1, n_jobs=1),
            "lightgbm": LGBMRegressor(n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1),
            "catboost": CatBoostRegressor(30, depth=4, verbose=0, allow_writing_files=False, thread_count=1),
        }[library].fit(rows, measure)
    else:
        estimator = classifier(library).fit(
            rows, np.digitize(measure, [-1.5, 1.5] if kind == "three classes" else [0])
        )
    assert alarms(treedump.audit(estimator)) == []


def test_a_feature_that_finishes_off_one_branch_is_no_leak():
    rows, _, target, _ = train_test_split(*datasets.load_wine(return_X_y=True), test_size=0.5, random_state=4)
    assert alarms(treedump.audit(tree.DecisionTreeClassifier(random_state=4).fit(rows, target))) == []


@pytest.mark.parametrize("library", ["forest", "histogram", "xgboost"])
def test_a_column_that_was_mostly_blank_in_training_too_raises_no_alarm(library):
    rows, target = loans(3000)
    rows.loc[rows.noise > -0.8, "debt"] = None
    model = classifier(library, max_depth=3).fit(rows[:2000], target[:2000])
    assert alarms(treedump.audit(model, data=rows[2000:])) == []
