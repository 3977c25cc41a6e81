"""A proof must be true, and a counter-example must reverse in the original library."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treedump
from tests.support.auditing import LIBRARIES, chances, classifier, loans, of_check
from tests.support.sketches import Split, sketch
from treedump.auditing.checks.monotone import monotone
from treedump.auditing.policy import read_policy
from treedump.auditing.subject import Subject
from treedump.schema import Categories, Features

pytestmark = pytest.mark.usefixtures("without_search")

POLICY = {"monotone": {"income": "decreasing", "debt": "increasing"}}
SIGNS = [-1, 0, 1, 0, 0]


def decide(model, direction="increasing"):
    return next(monotone(Subject(model, read_policy({"monotone": {"x": direction}})), None))


@pytest.mark.parametrize(
    ("library", "options"),
    [
        ("forest", {"monotonic_cst": SIGNS}),
        ("histogram", {"monotonic_cst": SIGNS}),
        ("xgboost", {"monotone_constraints": tuple(SIGNS)}),
        ("catboost", {"monotone_constraints": SIGNS}),
        *(
            ("lightgbm", {"monotone_constraints": SIGNS, "monotone_constraints_method": method})
            for method in ("basic", "intermediate", "advanced")
        ),
    ],
)
def test_what_a_library_constrains_is_proved_also_without_statistics(library, options):
    model = treedump.load(classifier(library, **options).fit(*loans()))
    bare = replace(model.trees, cover=None, count=None, hessian=None, gain=None, impurity=None)
    for one in (model, replace(model, trees=bare, training=type(model.training)())):
        findings = of_check(treedump.audit(one, policy=POLICY), "monotone")
        assert [(finding.severity, finding.certainty) for finding in findings] == [("info", "proved")] * 2


def test_directions_that_the_file_declares_need_no_policy():
    findings = of_check(
        treedump.audit(classifier("lightgbm", monotone_constraints=SIGNS).fit(*loans())), "monotone"
    )
    assert {one.features[0]: one.details["direction"] for one in findings} == POLICY["monotone"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_reversal_shows_in_the_library(library):
    estimator = classifier(library).fit(*loans())
    findings = of_check(treedump.audit(estimator, policy=POLICY), "monotone")
    assert [finding.severity for finding in findings] == ["error"] * 2
    for finding in findings:
        (name,), (low, high), (before, after) = finding.features, finding.rows, chances(estimator, finding)
        assert [key for key in low if repr(low[key]) != repr(high[key])] == [name]
        assert low[name] < high[name]
        assert (after - before) * (1 if name == "income" else -1) == pytest.approx(finding.effect, abs=1e-6)


def narrow(tree, feature, low):
    return Split(feature, low, 0.0, Split(feature, low + 1e-6, tree, 0.0))


RISING = [Split(0, float(at), 0.0, Split(1, at / 7, 1.0, 2.0)) for at in range(50)]


def test_a_reversal_in_a_narrow_region_of_one_tree_is_found():
    finding = decide(sketch([*RISING, narrow(narrow(Split(0, 20.5, 1e-3, 0.0), 1, 3.3), 2, -8.0)]))
    assert (finding.severity, finding.effect) == ("error", pytest.approx(1e-3))
    assert 3.3 < finding.rows[0]["y"] <= 3.3 + 1e-6


def test_a_fall_that_other_trees_make_up_for_is_no_reversal():
    falls = Split(1, 0.0, Split(0, 1.0, 1.0, 0.0), 0.0)
    cover = [Split(2, 0.0, Split(0, 1.0, 0.0, 1.0), 0.0), Split(2, 0.0, 0.0, Split(0, 1.0, 0.0, 1.0))]
    assert decide(sketch([falls, *cover])).details["outcome"] == "holds"
    assert decide(sketch([falls, cover[0]])).details["outcome"] == "reversed"


def test_a_proof_that_runs_out_of_time_is_undecided(monkeypatch):
    monkeypatch.setattr("treedump.auditing.reversal._WORK", 0)
    rises = [Split(2, 0.0, Split(0, 1.0, 0.0, 2.0), 0.0), Split(2, 0.0, 0.0, Split(0, 1.0, 0.0, 2.0))]
    finding = decide(sketch([Split(0, 1.0, 1.0, 0.0), *rises]))
    assert (finding.severity, finding.certainty, finding.details["outcome"]) == (
        "warning",
        "hint",
        "undecided",
    )


def test_numeric_labels_are_taken_by_value_and_text_has_no_order():
    def labelled(*labels):
        features = Features(count=1, names=("x",), categories={0: Categories(labels=labels)})
        return sketch([Split(0, frozenset([0]), 1.0, 0.0)], features)

    assert decide(labelled(30, 10, 20)).details["outcome"] == "holds"
    assert [row["x"] for row in decide(labelled(20, 10, 30)).rows] == [20, 30]
    with pytest.raises(treedump.UsageError, match="no order"):
        decide(labelled("a", "b"))


_TESTS = st.sampled_from([0.0, 1.0, 2.0, frozenset([1.0]), frozenset([0.0, 2.0])])
_TREES = st.recursive(
    st.sampled_from([0.0, 1.0, 2.0]),
    lambda below: st.builds(Split, st.integers(0, 2), _TESTS, below, below, st.booleans()),
    max_leaves=8,
)


@given(st.lists(_TREES, min_size=1, max_size=4), st.sampled_from([0.0, 1.0, 2.0, 3.0]))
def test_the_verdict_is_that_of_trying_every_input(trees, slope):
    model = sketch([*trees, *(Split(0, at, 0.0, slope) for at in (0.0, 1.0, 2.0))])
    values = np.arange(-0.5, 3, 0.5)
    grid = np.array(list(itertools.product(values, *[[*values, np.nan]] * 2)))
    holds = (np.diff(model.predict(grid).reshape(len(values), -1), axis=0) >= 0).all()
    assert decide(model).details["outcome"] == ("holds" if holds else "reversed")


@pytest.mark.parametrize(("marker", "outcome"), [(0.0, "reversed"), (-999.0, "holds")])
def test_zero_is_a_number_even_where_the_trees_take_it_for_missing(marker, outcome):
    features = Features(count=1, names=("x",), missing_markers={0: (marker, marker)})
    finding = decide(sketch([Split(0, 2.5, 0.0, 1.0, missing_left=False)], features))
    assert finding.details["outcome"] == outcome
    assert finding.rows[0]["x"] == 0 if finding.rows else "-999 means missing" in finding.message


def test_given_rows_a_reversal_is_shown_in_one_of_them_with_the_share_that_it_touches():
    model = sketch([Split(1, 0.5, Split(0, 1.5, 1.0, 0.0), Split(0, 1.5, 0.0, 1.0))])
    rows = pd.DataFrame({"x": [1, 2, 1, 2] * 5, "y": [0] * 5 + [1] * 15, "z": 7})
    (finding,) = of_check(
        treedump.audit(model, data=rows, policy={"monotone": {"x": "increasing"}}), "monotone"
    )
    assert [(row["x"], row["y"]) for row in finding.rows] == [(1, 0), (2, 0)]
    assert finding.details["share_of_rows"] == 0.25


def test_a_reversal_that_no_row_has_is_shown_with_values_that_rows_have():
    model = sketch([Split(1, 0.5, 0.0, Split(2, 0.5, 0.0, Split(0, 1.5, 1.0, 0.0)))])
    rows = pd.DataFrame({"x": [-4, 9] * 5, "y": [0, 3] * 5, "z": [8, 0] * 5})
    (finding,) = of_check(
        treedump.audit(model, data=rows, policy={"monotone": {"x": "increasing"}}), "monotone"
    )
    assert finding.rows == ({"x": -4, "y": 3, "z": 8}, {"x": 9, "y": 3, "z": 8})
    assert finding.details["share_of_rows"] == 0
