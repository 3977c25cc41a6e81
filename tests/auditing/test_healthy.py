"""False alarms are failures: sound models, with fresh rows from the same source, get nothing but notes."""

import pytest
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
    assert alarms(treedump.audit(model, data=fresh, target=fresh_target)) == []
    assert alarms(treedump.audit(model, data=fresh[:20], target=fresh_target[:20])) == []


@pytest.mark.parametrize("library", ["forest", "histogram", "xgboost", "lightgbm", "catboost"])
def test_blanks_that_training_had_too_raise_no_alarm(library):
    rows, target = loans(3000)
    rows.loc[(rows.noise > 1) | ((rows.noise > 0) & (target == 1)), "income"] = None
    model = classifier(library).fit(rows[:2000], target[:2000])
    assert alarms(treedump.audit(model, data=rows[2000:])) == []
