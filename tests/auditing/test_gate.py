"""A claim about a part is never a claim about the model, and the gate passes only what it checked."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import treedump
from tests.support.auditing import alarms, chances, classifier, loans, of_check
from tests.support.cli import run
from tests.support.corpus import cases
from treedump.writers import native

pytestmark = pytest.mark.usefixtures("without_search")
ROWS, TARGET = loans(1000)


def without_age(last):
    return make_pipeline(make_column_transformer(("drop", ["age"]), remainder="passthrough"), last)


def vote(*members):
    return VotingClassifier([(f"m{at}", one) for at, one in enumerate(members)], voting="soft")


def required(report):
    return {entry.check for entry in report.unchecked if entry.is_required}


@pytest.mark.parametrize(
    "estimator",
    [
        vote(without_age(classifier("forest")), make_pipeline(StandardScaler(), LogisticRegression())),
        make_pipeline(StandardScaler(), PCA(2), classifier("forest")),
        StackingClassifier(
            [("m", without_age(classifier("forest")))], classifier("forest"), cv=2, passthrough=True
        ),
    ],
    ids=["linear member", "derived feature", "passed through"],
)
def test_a_forbidden_feature_fails_however_it_is_read(estimator):
    report = treedump.audit(estimator.fit(ROWS, TARGET), policy={"forbidden": ["age"]})
    assert (report.verdict, alarms(report)[0]) == ("fail", ("forbidden-feature", "age"))


def test_a_member_that_is_not_read_keeps_the_gate_shut(tmp_path):
    stack = StackingClassifier([("trees", without_age(classifier("forest"))), ("other", SVC())], cv=2)
    (path := tmp_path / "stack.pkl").write_bytes(pickle.dumps(stack.fit(ROWS, TARGET)))
    for policy in (None, {"forbidden": ["age"]}):
        assert treedump.audit(path, policy=policy).verdict == "incomplete"
    result = run("audit", path)
    assert (result.code, result.out.split(":")[0]) == (1, "INCOMPLETE")
    picked = treedump.load(path, pick="trees")
    assert required(treedump.audit(treedump.load(native.encode(picked)))) == {"whole-model"}


@pytest.mark.parametrize("is_in_a_vote", [False, True])
def test_a_stacks_final_trees_are_checked(is_in_a_vote):
    stack = StackingClassifier([("m", classifier("lightgbm"))], classifier("forest"), cv=2)
    fitted = (vote(stack, classifier("forest")) if is_in_a_vote else stack).fit(ROWS, TARGET)
    report = treedump.audit(fitted)
    assert report.verdict == "pass"
    assert "whole-model" not in {entry.check for entry in report.unchecked}

    trees = (fitted.estimators_[0] if is_in_a_vote else fitted).final_estimator_.estimators_
    trees[-1] = trees[0]
    report = treedump.audit(fitted)
    assert (report.verdict, alarms(report)) == ("review", [("duplicate-trees",)])
    assert report.reasons[0].startswith("In the stack's final trees: ")


def test_columns_that_only_a_stacks_final_trees_read_are_checked_on_rows_or_keep_the_gate_shut():
    members = [("m", without_age(classifier("lightgbm")))]
    stack = StackingClassifier(members, classifier("forest"), cv=2, passthrough=True)
    model = treedump.load(stack.fit(ROWS, TARGET))
    assert required(treedump.audit(model)) == required(treedump.audit(model, data=ROWS)) == {"whole-model"}
    assert treedump.audit(model, data=ROWS, target=TARGET).verdict == "pass"
    blanks = ROWS.assign(age=ROWS.age.mask(ROWS.noise > 1))
    stored = treedump.load(native.encode(model))
    assert required(treedump.audit(stored, data=blanks, target=TARGET)) == {"missing-values"}
    faults = {
        "leakage": TARGET + ROWS.debt / 2,
        "identifier": np.arange(len(ROWS)),
        "sentinel": ROWS.age.mask(ROWS.noise > 1, -999),
    }
    for check, values in faults.items():
        rows = ROWS.assign(age=values)
        assert alarms(treedump.audit(stack.fit(rows, TARGET), data=rows, target=TARGET)) == [(check, "age")]


def test_every_input_of_a_derived_feature_is_tested_for_a_leak():
    rows = np.column_stack([np.random.default_rng(0).normal(size=(len(TARGET), 250)), TARGET])
    fitted = make_pipeline(PCA(2, random_state=0), classifier("forest")).fit(rows, TARGET)
    assert ("leakage", "f250") in alarms(treedump.audit(fitted, data=rows, target=TARGET))


def test_a_baseline_too_small_to_show_a_large_shift_keeps_the_gate_shut():
    model = classifier("lightgbm").fit(ROWS, TARGET)
    assert required(treedump.audit(model, data=ROWS, baseline=ROWS[:40])) == {"stability"}


def test_shifts_in_unused_features_do_not_crowd_out_one_in_a_used_feature():
    rows = ROWS.assign(**{f"spare{at}": 0.0 for at in range(25)})
    model = classifier("lightgbm").fit(rows, TARGET)
    recent = rows.assign(noise=ROWS.noise + 0.7, **{f"spare{at}": 1.0 for at in range(25)})
    assert ("stability", "noise") in alarms(treedump.audit(model, data=recent, baseline=rows))


def test_a_direction_is_not_proved_behind_a_function_that_is_not_read():
    stumps = GradientBoostingRegressor(n_estimators=5, max_depth=1)
    turned = TransformedTargetRegressor(stumps, func=np.negative, inverse_func=lambda x: -x).fit(
        ROWS, -ROWS.age
    )
    assert treedump.audit(turned, policy={"monotone": {"age": "increasing"}}).verdict == "incomplete"


def test_a_dump_is_incomplete_only_for_what_needs_its_scores():
    dump = cases("xgboost-*-dump*")[0]
    assert treedump.audit(dump.path).is_complete
    assert "performance" in required(
        treedump.audit(dump.path, data=dump.rows, target=np.arange(len(dump.rows)))
    )


def test_a_target_that_does_not_vary_checks_nothing():
    model = classifier("lightgbm").fit(ROWS, TARGET)
    assert required(treedump.audit(model, data=ROWS, target=0 * TARGET)) == {"performance"}


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(classifier("xgboost"), cv=2),
        vote(
            classifier("catboost"),
            classifier("lightgbm"),
            make_pipeline(StandardScaler(), LogisticRegression()),
        ),
    ],
    ids=["calibrated", "vote"],
)
def test_members_are_checked_one_by_one_with_effects_on_the_whole(estimator):
    fresh, fresh_target = loans(1000, seed=1)
    model = treedump.load(estimator.fit(*loans()))
    assert alarms(treedump.audit(model, data=fresh, target=fresh_target)) == []
    assert alarms(treedump.audit(model, data=fresh.assign(debt=fresh.debt / 2))) == [("drift", "debt")]

    report = treedump.audit(estimator.fit(ROWS.assign(collections=TARGET), TARGET))
    (leak,) = of_check(report, "leakage")
    assert (leak.severity, len(leak.details["members"])) == ("warning", 2)
    assert leak.message.startswith("In the member")
    assert np.ptp(chances(estimator, leak)) == pytest.approx(leak.effect, abs=1e-6)


def test_new_blanks_are_found_in_members():
    model = vote(classifier("forest"), classifier("xgboost")).fit(*loans())
    assert alarms(treedump.audit(model, data=ROWS.assign(debt=ROWS.debt.mask(ROWS.noise > 1.5)))) == [
        ("missing-values", "debt")
    ]


def test_a_code_that_the_model_reads_as_missing_is_no_sentinel():
    is_unknown = ROWS.noise + TARGET > 1.3
    coded, blank = (
        ROWS.assign(age=ROWS.age.mask(is_unknown, -999)),
        ROWS.assign(age=ROWS.age.mask(is_unknown)),
    )
    imputing = make_pipeline(SimpleImputer(strategy="constant", fill_value=-999), classifier("forest"))
    assert alarms(treedump.audit(classifier("xgboost", missing=-999).fit(coded, TARGET), data=coded)) == []
    assert alarms(treedump.audit(imputing.fit(blank, TARGET), data=blank)) == []


@pytest.mark.parametrize("reader", ["counters", "linear member"])
def test_a_leak_that_no_split_reads_is_found_on_rows_and_is_unchecked_without(reader):
    rows = ROWS.assign(status=TARGET * 2 + (ROWS.noise > 0))
    if reader == "counters":
        estimator = classifier("catboost", cat_features=["status"])
    else:
        trees = make_pipeline(
            make_column_transformer(("drop", ["status"]), remainder="passthrough"), classifier("forest")
        )
        estimator = vote(trees, make_pipeline(StandardScaler(), LogisticRegression()))
    model = treedump.load(estimator.fit(rows, TARGET))
    assert alarms(treedump.audit(model, data=rows, target=TARGET)) == [("leakage", "status")]
    assert any("'status'" in one.reason for one in treedump.audit(model).unchecked if one.check == "leakage")
    assert treedump.audit(model, policy={"forbidden": ["status"]}).verdict == "fail"
