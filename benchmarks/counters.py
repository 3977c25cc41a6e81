"""Scoring CatBoost models with counter (CTR) splits from a DataFrame with text columns, against CatBoost."""

from functools import partial

from catboost import CatBoostClassifier

import treedump
from benchmarks.harness import race, trained
from benchmarks.wrappers import LABEL_COUNTS, N_ROWS, applicants

CASES = {"CatBoost, default settings": {}, "CatBoost, 200 trees": {"iterations": 200}}


def measure(case, settings, threads):
    fresh = CatBoostClassifier(cat_features=list(LABEL_COUNTS), verbose=False, allow_writing_files=False)
    estimator = trained(case, lambda: fresh.set_params(**settings).fit(*applicants(10_000, seed=0)))
    model, (rows, _) = treedump.load(estimator), applicants(N_ROWS, seed=1)
    peers = {"CatBoost": partial(estimator.predict_proba, rows, thread_count=threads)}
    case = f"{case}, {model.features.total - model.features.count} counters"
    return race(f"predict, {N_ROWS:,} rows with text", case, 2, partial(model.predict, rows), peers)


def run(threads):
    return (measure(case, settings, threads) for case, settings in CASES.items())
