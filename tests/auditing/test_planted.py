"""Defects that show in the file alone, planted in each library's models."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

import treedump
from tests.support.auditing import LIBRARIES, alarms, chances, classifier, loans, of_check
from tests.support.corpus import case
from tests.support.sketches import Split, sketch
from treedump.schema import Features, select_trees

pytestmark = pytest.mark.usefixtures("without_search")
each_library = pytest.mark.parametrize("library", LIBRARIES)


@each_library
def test_a_copy_of_the_target_is_a_leak(library):
    rows, target = loans()
    rows["collections"] = target ^ (np.arange(len(rows)) % 100 == 0)
    estimator = classifier(library).fit(rows, target)
    report = treedump.audit(estimator)
    assert alarms(report) == [("leakage", "collections")]
    (finding,) = of_check(report, "leakage")
    assert np.ptp(chances(estimator, finding)) == pytest.approx(finding.effect, abs=1e-6)


@each_library
def test_a_copy_with_some_wrong_labels_is_a_leak(library):
    rows, target = loans()
    rows["collections"] = target ^ (np.arange(len(rows)) % 33 == 0)
    assert alarms(treedump.audit(classifier(library).fit(rows, target))) == [("leakage", "collections")]


@pytest.mark.parametrize(("noise", "wrong"), [(0.05, 0), (0, 0.03)])
@pytest.mark.parametrize("library", ["forest", "xgboost"])
def test_a_leak_of_three_classes_is_found(library, noise, wrong):
    (rows, _), random = loans(), np.random.default_rng(1)
    target = np.digitize(rows.debt + random.normal(0, 0.2, len(rows)), [0.2, 0.45])
    rows["grade"] = (target + (random.random(len(rows)) < wrong)) % 3 + random.normal(0, noise, len(rows))
    assert alarms(treedump.audit(classifier(library).fit(rows, target))) == [("leakage", "grade")]


def test_rows_show_a_leak_that_a_forest_spreads_over_other_features():
    from sklearn.ensemble import RandomForestRegressor

    rows, _ = loans()
    target = rows.debt + rows.noise
    rows["paid"] = target + np.random.default_rng(1).normal(0, 0.05, len(rows))
    model = RandomForestRegressor(10, max_features=1, random_state=0).fit(rows[:1000], target[:1000])
    assert ("leakage", "paid") in alarms(treedump.audit(model, data=rows[1000:], target=target[1000:]))


@each_library
@pytest.mark.parametrize(("name", "start", "step"), [("n", 0, 1), ("t", 1.7e9, 600), ("loan_id", 5e6, 37)])
def test_splits_on_an_id_or_a_time_are_found(library, name, start, step):
    rows, target = loans()
    rows[name] = start + step * np.arange(len(rows))
    batches = np.random.default_rng(1).random(40).repeat(50) < 0.3
    model = classifier(library).fit(rows, target ^ batches)
    # The file alone cannot tell a plain row number from a count.
    assert alarms(treedump.audit(model)) == ([] if name == "n" else [("identifier", name)])
    assert alarms(treedump.audit(model, data=rows)) == [("identifier", name)]


def test_rows_that_share_values_clear_what_looks_like_a_row_number():
    rows, target = loans(3000)
    rows["n"] = np.random.default_rng(1).integers(2000, size=len(rows))
    model = treedump.load(classifier("forest").fit(rows[:2000], target[:2000]))
    assert [one.severity for one in of_check(treedump.audit(model), "identifier")] == ["info"]
    assert not of_check(treedump.audit(model, data=rows[2000:]), "identifier")


def test_a_sentinel_is_found_beside_values_in_the_thousands():
    rows, target = loans()
    rows["balance"] = np.random.default_rng(1).gamma(2, 1500, len(rows)).round()
    rows.loc[rows.noise + target > 1.3, "balance"] = -999
    model = classifier("forest").fit(rows, target)
    assert alarms(treedump.audit(model, data=rows)) == [("sentinel", "balance")]


@each_library
@pytest.mark.parametrize("value", [-999, 9999])
def test_a_sentinel_is_found(library, value):
    rows, target = loans()
    rows.loc[rows.noise + target > 1.3, "age"] = value
    model = treedump.load(classifier(library).fit(rows, target))
    # XGBoost's histogram puts its threshold on the lowest real value, so its file hides a low sentinel.
    hidden = library == "xgboost" and value < 0
    report = treedump.audit(model)
    assert alarms(report) == [("sentinel", "age")] * (not hidden)
    assert "sentinel" in [entry.check for entry in report.unchecked]
    (finding,) = of_check(treedump.audit(model, data=rows), "sentinel")
    assert (finding.certainty, finding.details["value"]) == ("observed", value)
    assert value in [row["age"] for row in finding.rows]


@each_library
@pytest.mark.parametrize("original", [2, -1])
def test_a_copied_tree_is_found(library, original):
    model = treedump.load(classifier(library).fit(*loans(500)))
    count = len(model.trees)
    original %= count
    trees = select_trees(model.trees, np.append(np.arange(count), original))
    trees.round[-1] = trees.round.max() + (library != "forest")
    report = treedump.audit(replace(model, trees=trees))
    assert alarms(report) == [("duplicate-trees",)]
    assert of_check(report, "duplicate-trees")[0].details["groups"] == [[original, count]]


def test_a_hinge_booster_may_repeat_a_tree():
    rows, target = load_diabetes(return_X_y=True)
    chosen = np.random.default_rng(0).permutation(len(rows))[:300]
    model = classifier("xgboost", objective="binary:hinge", n_estimators=60, max_depth=2, learning_rate=0.1)
    report = treedump.audit(model.fit(rows[chosen], target[chosen] > np.median(target[chosen])))
    assert [finding.severity for finding in of_check(report, "duplicate-trees")] == ["info"]


def test_a_forest_without_randomness_is_all_copies():
    model = classifier("xgboost", n_estimators=1, num_parallel_tree=4).fit(*loans(500))
    assert alarms(treedump.audit(model)) == [("duplicate-trees",)]


@pytest.mark.parametrize(
    ("tree", "rejects_missing", "is_dead"),
    [
        (Split(0, 1.0, Split(0, 2.0, 1, 2), 3), False, True),
        (Split(0, 1.0, Split(0, 2.0, 1, 2), 3, missing_left=True), False, False),
        (Split(0, 1.0, Split(0, 2.0, 1, 2), 3, missing_left=True), True, True),
        (Split(0, 1.0, 3, Split(0, np.nextafter(1, 2), 1, 2)), False, False),
        (Split(0, frozenset([1, 2]), Split(1, 0.0, Split(0, frozenset([3]), 1, 2), 3), 4), False, True),
    ],
)
def test_a_branch_is_unreachable_only_if_not_even_a_blank_gets_there(tree, rejects_missing, is_dead):
    model = sketch([tree], Features(count=2, rejects_missing=np.full(2, rejects_missing)))
    assert alarms(treedump.audit(model)) == [("unreachable", "f0")] * is_dead


def test_unused_features_and_tiny_leaves_are_one_note_each():
    rows, target = loans(500)
    report = treedump.audit(classifier("forest").fit(rows.assign(a=0, b=1), target))
    (unused,), (tiny,) = of_check(report, "unused-features"), of_check(report, "tiny-leaves")
    assert (unused.features, unused.severity, tiny.severity) == (("a", "b"), "info", "info")


def test_a_hessian_is_not_taken_for_a_leaf_size():
    report = treedump.audit(classifier("xgboost").fit(*loans(500)))
    assert not of_check(report, "tiny-leaves")
    assert "tiny-leaves" in [entry.check for entry in report.unchecked]


def test_rounds_after_the_best_are_found_with_their_effect():
    estimator = classifier("xgboost", early_stopping_rounds=5, learning_rate=0.8)
    estimator.fit(*loans(500), eval_set=[loans(seed=1)], verbose=False)
    (left_out,) = of_check(treedump.audit(estimator), "rounds-after-best")
    assert left_out.details["rounds_in_file"] == estimator.best_iteration + 6
    (used,) = of_check(treedump.audit(treedump.load(estimator, trees="all")), "rounds-after-best")
    with_all = estimator.get_booster().inplace_predict(pd.DataFrame(list(used.rows)))
    assert abs(with_all - chances(estimator, used)) == pytest.approx(used.effect, abs=1e-6)


class Greeter:
    def __reduce__(self):
        return print, ("hello",)


def test_a_foreign_callable_is_named_and_not_called(capsys):
    estimator = classifier("forest").fit(*loans(200))
    assert not of_check(treedump.audit(pickle.dumps(estimator)), "unsafe-pickle")
    estimator.extra_ = Greeter()
    (finding,) = of_check(treedump.audit(pickle.dumps(estimator)), "unsafe-pickle")
    assert finding.severity == "error"
    assert "builtins.print" in finding.message
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "severities"),
    [
        ("xgboost-0.90-binary-nan-bin", ["info"]),
        ("sklearn-0.22.2.post1-ada-samme-binary-pickle2", ["warning", "info"]),
        ("sklearn-1.10.0-ada-samme-multi-pickle5", []),
    ],
)
def test_a_refusal_by_the_newest_library_is_a_note_and_another_score_is_a_warning(name, severities):
    assert [
        one.severity for one in of_check(treedump.audit(case(name).load()), "version-drift")
    ] == severities


def test_rows_show_an_id_that_the_thresholds_do_not():
    rows, target = loans()
    rows["n"] = np.arange(len(rows)) + 5000.0 * (rows.index > 1000)
    model = classifier("lightgbm").fit(rows, target)
    assert (alarms(treedump.audit(model)), alarms(treedump.audit(model, data=rows))) == (
        [],
        [("identifier", "n")],
    )
