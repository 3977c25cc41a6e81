"""A policy about the first class, as with "bad" and "good", held against scikit-learn's `pos_label`."""

import re
from functools import cache

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

import treedump
from tests.support.auditing import loans, of_check

ROWS, IS_BAD = loans(600, seed=1)
PEOPLE = ROWS.assign(sex=np.where(ROWS.noise > 0, "m", "f"), status=np.where(IS_BAD, "bad", "good"))
POLICY = {"positive": "bad", "threshold": 0.3, "favourable": "good", "protected": ["sex"]}


@cache
def trained(kind):
    rows, is_bad = loans()
    directions = [-1 if name == "debt" else 0 for name in rows]  # These are about "good".
    estimator = (
        LGBMClassifier(
            n_estimators=8, num_leaves=4, learning_rate=0.4, monotone_constraints=directions, verbose=-1
        )
        if kind == "booster"
        else RandomForestClassifier(4, max_depth=3, random_state=0)
    )
    estimator.fit(rows, np.where(is_bad, "bad", "good"))
    return treedump.load(estimator), estimator.predict_proba(ROWS)[:, 0]


def audited(kind="booster", **policy):
    return treedump.audit(trained(kind)[0], data=PEOPLE, target="status", baseline=PEOPLE, policy=policy)


@pytest.mark.parametrize("kind", ["booster", "forest"])
def test_the_audit_is_about_the_positive_class(kind):
    risk, report = trained(kind)[1], audited(kind, **POLICY)
    found, is_declined = report.performance, risk >= 0.3
    assert found["positive"] == "bad"
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(IS_BAD, risk))
    assert found["precision"] == pytest.approx(metrics.precision_score(IS_BAD, is_declined))
    assert found["recall"] == pytest.approx(metrics.recall_score(IS_BAD, is_declined))
    is_top = risk >= found["lift"][0]["lowest_score"] - 1e-12
    assert found["lift"][0]["rate"] == pytest.approx(IS_BAD[is_top].mean())
    assert found["calibration"][-1]["predicted"] == pytest.approx(risk[is_top].mean())
    women, is_woman = report.groups.iloc[0], PEOPLE.sex == "f"
    assert women["positive_rate"] == pytest.approx(is_declined[is_woman].mean())
    assert women["mean_score"] == pytest.approx(risk[is_woman].mean())
    approved = [1 - is_declined[side].mean() for side in (is_woman, ~is_woman)]
    assert of_check(report, "groups")[0].details["ratio"] == pytest.approx(min(approved) / max(approved))
    assert not [one.message for one in report.findings if "class good" in one.message]


def test_a_direction_is_about_the_positive_class():
    def outcomes(direction):
        found = of_check(audited(positive="bad", monotone={"debt": direction}), "monotone")
        return {one.details["direction"]: one.details["outcome"] for one in found}

    assert outcomes("increasing") == {"increasing": "holds"}
    assert outcomes("decreasing") == {"increasing": "holds", "decreasing": "reversed"}


def test_the_page_charts_the_positive_class(tmp_path):
    treedump.write_page(trained("booster")[0], audited(**POLICY), tmp_path / "page.html")
    assert set(re.findall(r"class (bad|good) ·", (tmp_path / "page.html").read_text("utf-8"))) == {"bad"}


def test_the_diff_is_about_the_positive_class():
    (a, risk_a), (b, risk_b) = trained("booster"), trained("forest")
    found = treedump.diff(a, b, data=PEOPLE, target="status", policy=POLICY)
    assert found.performance["recall"] == pytest.approx(
        [metrics.recall_score(IS_BAD, one >= 0.3) for one in (risk_a, risk_b)]
    )
    swapped_in, is_swapped_in = found.swaps[0], (risk_a >= 0.3) & (risk_b < 0.3)
    assert (swapped_in.direction, swapped_in.after, swapped_in.rows) == ("in", "good", is_swapped_in.sum())
    assert swapped_in.outcome_rate == pytest.approx(IS_BAD[is_swapped_in].mean())


def test_a_threshold_for_the_wrong_class_does_not_pass():
    low = (1 - trained("booster")[1]).min() / 2
    report = audited(threshold=low)
    assert report.verdict == "review"
    assert "name that class as 'positive'" in of_check(report, "threshold")[0].message
    assert not of_check(audited(**POLICY), "threshold")


def test_a_class_that_is_hardly_ever_decided_gets_a_note():
    is_rare = IS_BAD.astype(bool) & (np.arange(len(ROWS)) % 4 == 0)
    forest = RandomForestClassifier(4, max_depth=1, random_state=0).fit(ROWS, is_rare)
    (note,) = of_check(treedump.audit(forest, data=ROWS, target=is_rare), "threshold")
    assert (note.severity, note.details) == ("info", {"decision": True, "rows": 0})


def test_the_positive_class_must_be_one_of_two():
    with pytest.raises(treedump.UsageError, match="'positive' must be 'bad' or 'good', not 'poor'"):
        audited(positive="poor")
    forest = RandomForestClassifier(2, max_depth=1).fit(ROWS, np.arange(len(ROWS)) % 3)
    with pytest.raises(treedump.UsageError, match="two classes"):
        treedump.audit(forest, policy={"positive": 0})
