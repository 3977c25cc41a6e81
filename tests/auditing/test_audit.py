"""The audit as a whole, and the bounds and rows of its sensitivity check."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treedump
from tests.support.auditing import chances, classifier, loans, of_check
from tests.support.corpus import cases
from tests.support.made import model_of, random_trees
from tests.support.probes import probe_values
from tests.support.sketches import Split, sketch
from treedump.auditing.audit import DATA_CHECKS, SCORE_CHECKS
from treedump.engine.rows import Rows
from treedump.schema import Features, Outputs, link_steps
from treedump.space.boxes import NodeBoxes
from treedump.space.grid import grid_of
from treedump.text import bound_text


def test_moves_show_in_the_library_and_come_in_order():
    estimator = classifier("xgboost").fit(*loans())
    report = treedump.audit(estimator)
    for finding in of_check(report, "sensitivity"):
        assert np.ptp(chances(estimator, finding)) == pytest.approx(finding.effect, abs=1e-6)
    effects = [finding.effect or 0 for finding in report.findings]
    assert effects == sorted(effects, reverse=True)
    assert [entry.check for entry in report.unchecked][-7:] == [*DATA_CHECKS, *SCORE_CHECKS]
    assert json.loads(json.dumps(report.to_dict()))["verdict"] == "pass"


def every_input(trees, features):
    values = {key: np.append(one, [-np.inf, np.inf]) for key, one in probe_values(trees, features).items()}
    grid = np.array(list(itertools.product(*values.values())))
    return Rows(grid, trees.used_features), [len(one) for one in values.values()]


@settings(max_examples=15)
@given(
    st.integers(0, 1000),
    st.sampled_from(["identity", "sigmoid", "softmax", "exp"]),
    st.sampled_from(["sum", "mean", "median", "max"]),
)
def test_no_pair_of_inputs_beats_the_bound(seed, link, aggregation):
    trees = random_trees(seed, "float64", n_features=2, n_trees=6, most_splits=8, width=3, n_outputs=3)
    model = model_of(
        trees, Features(count=2), Outputs(base=np.ones(3), steps=link_steps(link), aggregation=aggregation)
    )
    report, (rows, shape) = treedump.audit(model), every_input(trees, model.features)
    scores = model.predict(rows).reshape(*shape, -1)
    for entry in report.sensitivity:
        largest = np.ptp(scores, axis=int(entry.feature[1:])).max()
        assert entry.found - 1e-9 <= largest <= entry.bound + 1e-9
    span = next(one.details for one in of_check(report, "sensitivity") if not one.features)
    assert (
        span["lower_bound"] - 1e-9
        <= scores[..., -1].min()
        <= scores[..., -1].max()
        <= span["upper_bound"] + 1e-9
    )


@given(st.integers(0, 1000), st.sampled_from(["float32", "float64"]))
def test_the_reachable_leaves_are_those_that_some_input_reaches(seed, precision):
    trees, features = random_trees(seed, precision, n_features=2, most_splits=20), Features(count=2)
    model = model_of(trees, features)
    boxes = NodeBoxes(grid_of(model))
    reached = np.unique(model.predictor.leaves(model.read_rows(every_input(trees, features)[0])))
    assert trees.leaves[boxes.is_reachable[trees.leaves]].tolist() == reached.tolist()


@pytest.mark.parametrize(
    "name",
    [
        "lightgbm-*-reg-linear*",
        "xgboost-*-vector*",
        "sklearn-*-ada-diabetes*",
        "sklearn-*-isolation*",
        "onnx-*-max-probit*",
        "catboost-*-onehot*",
    ],
)
def test_unusual_models_are_audited(name):
    found = cases(name)[0]
    model = found.load()
    report = treedump.audit(model, data=found.rows, policy={"forbidden": model.feature_names[:1]})
    assert report.n_rows == len(found.rows)
    for finding in of_check(report, "sensitivity"):
        assert [list(row) for row in finding.rows] == [model.feature_names] * 2
        assert np.ptp(model.predict(pd.DataFrame(list(finding.rows)), "raw"), axis=0).max() > 0


def test_a_dump_that_cannot_predict_says_what_it_needs():
    found = cases("xgboost-*-dump*")[0]
    report = treedump.audit(found.path)
    assert "objective" in next(entry.reason for entry in report.unchecked if entry.check == "sensitivity")


def test_features_beyond_the_search_still_get_a_bound():
    model = sketch([Split(feature, 0.0, 0.0, feature + 1.0) for feature in range(2000)], Features(count=2000))
    moves = treedump.audit(model).sensitivity
    assert [move.bound for move in moves] == pytest.approx(np.arange(2000, 0, -1))
    assert (moves[0].found, moves[-1].found) == (2000, None)


def test_a_target_needs_rows_and_rows_must_not_be_empty():
    model = sketch([Split(0, 0.0, 0.0, 1.0)])
    with pytest.raises(treedump.UsageError, match="needs data"):
        treedump.audit(model, target="y")
    with pytest.raises(treedump.DataError, match="no rows"):
        treedump.audit(model, data=np.zeros((0, 3)))


def test_a_large_model_is_audited_without_the_exact_search_or_an_empty_bound(monkeypatch):
    monkeypatch.delattr("treedump.solver.summing.leaf_table")
    trees = [Split(at % 10, 0.5, -6.0, 6.0) for at in range(110)]
    model = sketch(trees, Features(count=10), link="sigmoid")
    _, *moves = (one.message for one in of_check(treedump.audit(model), "sensitivity"))
    assert moves
    assert not any("by more than" in message for message in moves)


def test_an_audit_is_the_same_whether_or_not_its_kernels_are_compiled(monkeypatch):
    reports = []
    for setting in ("always", "never"):
        monkeypatch.setenv("TREEDUMP_COMPILE", setting)
        options = {"data": "examples/credit.csv", "target": "default", "policy": "examples/policy.toml"}
        reports.append(repr(treedump.audit("examples/credit-forest.pkl", **options).to_dict()))
    assert reports[0] == reports[1]


def test_given_time_the_exact_search_proves_every_move():
    quick, exact = (treedump.audit("examples/credit-lightgbm.txt", seconds=one) for one in (0, 1))
    assert {finding.certainty for finding in of_check(exact, "sensitivity")} == {"proved"}
    truth = {move.feature: move.found for move in exact.sensitivity}
    assert all(move.found - 1e-4 <= truth[move.feature] <= move.bound for move in quick.sensitivity)


@pytest.mark.parametrize(
    ("bound", "lower", "upper"),
    [(0.88412, "0.884", "0.885"), (0.3, "0.3", "0.3"), (-12345.6, "-12,400", "-12,300")],
)
def test_a_bound_is_rounded_outward(bound, lower, upper):
    assert (bound_text(bound, is_upper=False), bound_text(bound)) == (lower, upper)
