"""A whole audit, against the time that XGBoost takes to load the model and score 100,000 rows."""

import numpy as np
import xgboost

import treedump
from benchmarks.harness import Result, make_data, timed, trained

N_FEATURES = 50
POLICY = {"forbidden": ["f3"], "monotone": {"f0": "increasing", "f10": "decreasing"}}


def fit():
    rows, target = make_data(20_000, N_FEATURES, n_classes=2)
    return bytes(
        xgboost.XGBClassifier(n_estimators=500, max_depth=6).fit(rows, target).get_booster().save_raw("json")
    )


def run(threads):
    stored = trained("audit", fit)
    rows, target = make_data(100_000, N_FEATURES, n_classes=2, seed=1)

    def load():
        return xgboost.Booster({"nthread": threads}, model_file=bytearray(stored))

    def audit():
        return treedump.audit(stored, data=rows[:10_000], target=target[:10_000], policy=POLICY)

    audit()  # Loads the kernels.
    our_seconds, report = timed(audit)
    peer_seconds, _ = timed(lambda: load().inplace_predict(rows))
    booster = load()
    for finding in report.findings:
        if finding.check in ("sensitivity", "monotone", "forbidden-feature") and finding.rows:
            scores = booster.inplace_predict(np.array([list(row.values()) for row in finding.rows]))
            np.testing.assert_allclose(np.ptp(scores), finding.effect, atol=1e-4, err_msg=finding.message)
    case = "500 trees, 50 features, 10,000 rows"
    yield Result(
        "audit", case, "XGBoost, to load and score 100,000 rows", peer_seconds, our_seconds, goal=0.1
    )
