"""Loans to plant defects in, small models of each library, and ways to read a report."""

import numpy as np
import pandas as pd

LIBRARIES = ("forest", "boosting", "histogram", "xgboost", "lightgbm", "catboost")


def loans(n_rows=2000, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": random.lognormal(10.5, 0.5, n_rows).round(),
            "age": random.integers(18, 80, n_rows).astype(float),
            "debt": random.beta(2, 4, n_rows),
            "late": random.poisson(0.8, n_rows).astype(float),
            "noise": random.normal(size=n_rows),
        }
    )
    risk = -1.5 * (np.log(rows.income) - 10.5) + 4 * rows.debt + 0.5 * rows.late - 0.02 * rows.age - 2
    return rows, (risk + random.logistic(size=n_rows) > 0).astype(int)


def classifier(library, **options):
    from sklearn import ensemble

    if library == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(**{"n_estimators": 25, "max_depth": 4, "n_jobs": 1} | options)
    if library == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**{"n_estimators": 25, "num_leaves": 15, "verbose": -1, "n_jobs": 1} | options)
    if library == "catboost":
        from catboost import CatBoostClassifier

        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        return CatBoostClassifier(**{"iterations": 40, "depth": 5} | quiet | options)
    kind, size = {
        "forest": (ensemble.RandomForestClassifier, {"n_estimators": 12, "min_samples_leaf": 3}),
        "boosting": (ensemble.GradientBoostingClassifier, {"n_estimators": 20, "max_depth": 4}),
        "histogram": (ensemble.HistGradientBoostingClassifier, {"max_iter": 15}),
    }[library]
    return kind(**size | {"random_state": 0} | options)


def of_check(report, check):
    return [finding for finding in report.findings if finding.check == check]


def alarms(report):
    """The warnings and errors, as (check, first feature)."""
    return [(one.check, *one.features[:1]) for one in report.findings if one.severity != "info"]


def chances(estimator, finding):
    """The original library's probabilities of the last class, for a finding's rows."""
    return estimator.predict_proba(pd.DataFrame(list(finding.rows)))[:, -1]
