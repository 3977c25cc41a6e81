"""Defects that show only against rows."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treedump
from tests.support.auditing import LIBRARIES, alarms, chances, classifier, loans, of_check
from tests.support.sketches import Split, sketch
from treedump.auditing.subject import Subject
from treedump.schema import Features

pytestmark = pytest.mark.usefixtures("without_search")
each_library = pytest.mark.parametrize("library", LIBRARIES)


@cache
def trained(library):
    estimator = classifier(library).fit(*loans())
    return estimator, treedump.load(estimator)


@pytest.mark.parametrize("library", [one for one in LIBRARIES if one != "boosting"])
def test_new_blanks_are_found_with_their_effect(library):
    (estimator, model), (rows, _) = trained(library), loans(1000, seed=1)
    rows.loc[:299, "income"] = np.nan
    (finding,) = of_check(treedump.audit(model, data=rows), "missing-values")
    assert (finding.severity, finding.features) == ("warning", ("income",))
    assert finding.details["mean_score"] == pytest.approx(estimator.predict_proba(rows[:300])[:, 1].mean())
    assert np.isnan(finding.rows[0]["income"])
    assert np.ptp(chances(estimator, finding)) > finding.effect > 0


def test_blanks_that_the_library_refuses_are_an_error():
    rows, target = loans(1000, seed=1)
    rows.loc[7, "age"] = np.nan
    report = treedump.audit(trained("boosting")[1], data=rows, target=target)
    assert (report.verdict, alarms(report)) == ("fail", [("missing-values", "age")])
    assert of_check(report, "performance")[0].details["rows"] == 999


@each_library
@pytest.mark.parametrize(("feature", "factor"), [("income", 1.6), ("debt", 0.6), ("age", 1.4)])
def test_drift_names_the_shifted_feature_alone(library, feature, factor):
    rows, _ = loans(seed=1)
    rows[feature] *= factor
    assert alarms(treedump.audit(trained(library)[1], data=rows)) == [("drift", feature)]


def test_drift_is_not_read_from_hessians_that_depend_on_the_target():
    from xgboost import XGBRegressor

    rows, _ = loans()
    model = XGBRegressor(objective="reg:gamma", n_estimators=5, n_jobs=1).fit(rows, rows.income * rows.debt)
    report = treedump.audit(model, data=loans(seed=1)[0])
    assert not of_check(report, "drift")
    assert "how many training rows" in next(
        entry.reason for entry in report.unchecked if entry.check == "drift"
    )


def test_a_folder_read_in_batches_gives_the_same_counts(tmp_path):
    rows, target = loans(900, seed=1)
    rows = rows.assign(debt=rows.debt * 0.5, age=rows.age.mask(rows.noise > 1), default=target)
    for part in range(3):
        rows[300 * part : 300 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    model = trained("lightgbm")[1]
    whole = treedump.audit(model, data=rows, target="default")
    for given in ("default", target):
        parts = treedump.audit(model, data=tmp_path, target=given)
        for check, figure in (("drift", "share_now"), ("missing-values", "rows"), ("performance", "auc")):
            expected = of_check(whole, check)[0].details[figure]
            assert of_check(parts, check)[0].details[figure] == pytest.approx(expected)


def with_homes(seed, homes):
    rows, target = loans(1000, seed)
    home = np.array(homes)[np.arange(len(rows)) % len(homes)]
    return rows.assign(home=pd.Categorical(home)), target | (home == "rent") & (rows.noise > 0)


@pytest.mark.parametrize(
    ("kind", "severity"), [("lightgbm", "warning"), ("ignore", "warning"), ("error", "error")]
)
def test_unseen_labels_are_named(kind, severity):
    estimator = classifier("lightgbm")
    if kind != "lightgbm":
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown=kind), ["home"]), remainder="passthrough"
        )
        estimator = make_pipeline(encoder, classifier("forest"))
    estimator.fit(*with_homes(0, ["own", "rent", "free"]))
    assert not alarms(treedump.audit(estimator, data=with_homes(1, ["own", "rent", "free"])[0]))
    report = treedump.audit(estimator, data=with_homes(1, ["own", "rent", "free", "boat"])[0])
    (finding,) = of_check(report, "unseen-category")
    assert (finding.severity, finding.features, finding.rows[0]["home"]) == (severity, ("home",), "boat")
    assert (finding.details["rows"], finding.details["labels"]) == (250, ["boat"])


@each_library
def test_values_in_another_unit_are_out_of_range(library):
    rows, _ = loans(1000, seed=1)
    rows.loc[:19, "debt"] *= 1000
    assert alarms(treedump.audit(trained(library)[1], data=rows)) == [("out-of-range", "debt")]


def test_scores_that_run_against_the_target_are_a_warning():
    rows, target = loans(seed=1)
    assert alarms(treedump.audit(trained("lightgbm")[1], data=rows, target=1 - target)) == [("performance",)]


@pytest.mark.parametrize("library", ["forest", "xgboost"])
@pytest.mark.parametrize(("step", "is_found"), [(StandardScaler, True), (SimpleImputer, False)])
def test_new_blanks_are_found_behind_a_scaler_but_an_imputer_expects_them(library, step, is_found):
    model = make_pipeline(step(), classifier(library)).fit(*loans())
    rows, _ = loans(seed=1)
    rows.loc[:100, "debt"] = None
    assert alarms(treedump.audit(model, data=rows)) == [("missing-values", "debt")] * is_found


def test_wild_values_are_found_in_a_feature_with_few_thresholds():
    rows, _ = loans(seed=1)
    rows.loc[:20, "late"] = 1e6
    model = classifier("xgboost").fit(*loans())
    assert ("out-of-range", "late") in alarms(treedump.audit(model, data=rows))


def test_only_the_commonest_faults_of_a_wide_model_carry_rows(monkeypatch):
    monkeypatch.setattr(Subject, "most_shown", 1)
    rows, _ = loans(seed=1)
    rows.loc[:50, "income"] = rows.loc[:100, "debt"] = None
    report = treedump.audit(classifier("lightgbm").fit(*loans()), data=rows)
    shown = {one.features[0]: len(one.rows) for one in of_check(report, "missing-values")}
    assert shown == {"debt": 2, "income": 0}


def test_a_marker_for_missing_is_not_counted_as_a_blank():
    features = Features(count=1, names=("late",), missing_markers={0: (0.0, 0.0)})
    model = sketch([Split(0, 1.5, 0.0, 1.0)], features)
    model = replace(model, training=replace(model.training, saw_missing={0: False}))
    report = treedump.audit(model, data=np.array([[0.0], [0.0], [1.0], [2.0], [np.nan]]))
    (finding,) = [one for one in report.findings if one.check == "missing-values"]
    assert finding.details["rows"] == 1
