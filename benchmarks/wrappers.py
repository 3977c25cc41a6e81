"""Scoring calibrated pipelines from a DataFrame with text columns, against scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import treedump
from benchmarks.harness import make_data, race, trained

N_ROWS = 50_000
NUMBERS = [f"number_{at}" for at in range(14)]
LABEL_COUNTS = {"region": 12, "product": 5, "channel": 3, "employer": 40, "housing": 4, "purpose": 10}


def applicants(n_rows, seed):
    rows, target = make_data(n_rows, len(NUMBERS) + len(LABEL_COUNTS), 2, seed, np.float64)
    frame = pd.DataFrame(rows, columns=[*NUMBERS, *LABEL_COUNTS])
    for name, count in LABEL_COUNTS.items():
        frame[name] = pd.qcut(frame[name], count, labels=[f"{name} {at}" for at in range(count)]).astype(str)
    frame.loc[::17, NUMBERS[4]] = np.nan
    return frame, target


def prepared(last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (text, list(LABEL_COUNTS))), last)


CASES = {
    "5 calibrated pipelines of XGBoost": lambda: CalibratedClassifierCV(
        prepared(XGBClassifier(n_estimators=100, max_depth=5))
    ),
    "a pipeline, 5 calibrated forests": lambda: prepared(
        CalibratedClassifierCV(
            RandomForestClassifier(50, min_samples_leaf=10, random_state=0), method="isotonic"
        )
    ),
    "a pipeline, 1 calibrated histogram boosting": lambda: prepared(
        CalibratedClassifierCV(
            HistGradientBoostingClassifier(random_state=0), method="isotonic", ensemble=False
        )
    ),
}


def measure(case, make):
    estimator = trained(case, lambda: make().fit(*applicants(10_000, seed=0)))
    model, (rows, _) = treedump.load(estimator), applicants(N_ROWS, seed=1)
    peers = {"scikit-learn": partial(estimator.predict_proba, rows)}
    return race(f"predict, {N_ROWS:,} rows with text", case, 4, partial(model.predict, rows), peers)


def run(threads):
    return (measure(case, make) for case, make in CASES.items())
