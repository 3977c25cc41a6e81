"""On small models of every kind, each answer is that of trying every input."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treedump
from tests.support.grids import EVERY_INPUT, KINDS, LABELS, SHAPE, VALUES, scores_of, small_model
from treedump.auditing.checks.monotone import monotone
from treedump.auditing.policy import read_policy
from treedump.auditing.subject import Subject

pytestmark = pytest.mark.parametrize("kind", KINDS)
seeds, few = st.integers(0, 10_000), settings(max_examples=3)
WITHIN = {"y": (1, 3), "kind": ["a", "c"]}


@pytest.fixture(autouse=True, scope="module")
def _search_even_small_boxes():
    """Otherwise these grids would just be scored in full."""
    with mock.patch("treedump.solver.goals._MOST_TRIED", 24):
        yield


def assert_exact(answer, truth, sign=1):
    assert answer.proved
    assert answer.found == pytest.approx(truth, abs=1e-4)
    assert sign * (answer.bound - truth) >= -1e-9


def every_score(model, is_limited=False, output="score"):
    scores = scores_of(model, EVERY_INPUT, output)[:, -1]
    is_within = EVERY_INPUT["y"].between(1, 3) & EVERY_INPUT["kind"].isin(["a", "c"])
    return np.where(is_within | (not is_limited), scores, np.nan).reshape(SHAPE)


@few
@given(seeds, st.booleans(), st.sampled_from(["score", "raw"]))
def test_the_range(kind, seed, is_limited, output):
    model = small_model(kind, seed)
    scores = every_score(model, is_limited, output)
    found = treedump.score_range(model, within=WITHIN if is_limited else None, output=output)
    for end, truth, sign in ((found.low, np.nanmin(scores), -1), (found.high, np.nanmax(scores), 1)):
        assert_exact(end, truth, sign)
        assert scores_of(model, end.rows, output)[0, -1] == pytest.approx(end.found)
        assert not is_limited or (1 <= end.rows[0]["y"] <= 3 and end.rows[0]["kind"] in "ac")


@few
@given(seeds, st.booleans(), st.integers(0, 3))
def test_the_largest_move(kind, seed, is_limited, feature):
    model, name = small_model(kind, seed), list(VALUES)[feature]
    scores = every_score(model, is_limited)
    move = treedump.largest_move(model, name, within=WITHIN if is_limited else None)
    assert_exact(move, np.nanmax(np.fmax.reduce(scores, feature) - np.fmin.reduce(scores, feature)))
    assert np.diff(scores_of(model, move.rows)[:, -1])[0] == pytest.approx(move.found)
    assert {key for key in VALUES if repr(move.rows[0][key]) != repr(move.rows[1][key])} <= {name}


@few
@given(seeds)
def test_a_search_without_time_is_still_sound(kind, seed):
    model = small_model(kind, seed)
    scores = every_score(model)
    span, move = treedump.score_range(model, seconds=0), treedump.largest_move(model, "x", seconds=0)
    assert span.low.bound - 1e-9 <= scores.min() <= span.low.found
    assert span.high.found <= scores.max() <= span.high.bound + 1e-9
    assert move.found - 1e-9 <= np.ptp(scores, axis=0).max() <= move.bound + 1e-9


@few
@given(seeds, st.booleans())
def test_the_gap(kind, seed, shares_trees):
    a, b = small_model(kind, seed), small_model(kind, seed + (not shares_trees), n_trees=3)
    gap = treedump.diff(a, b).gap
    assert_exact(gap, abs(scores_of(a, EVERY_INPUT) - scores_of(b, EVERY_INPUT)).max())
    assert abs(scores_of(a, gap.rows) - scores_of(b, gap.rows)).max() == pytest.approx(gap.found)


@few
@given(seeds, st.sampled_from(["distance", "count"]), st.booleans())
def test_the_nearest_counterfactual(kind, seed, cost, has_threshold):
    model, scales = small_model(kind, seed), {"x": 1.0, "y": 0.7, "z": 2.3, "kind": 0.8}
    scores = scores_of(model, EVERY_INPUT)[:, -1]
    threshold = float(np.quantile(scores, 0.7)) + 1e-3 if has_threshold or not model.classes else None
    sides = scores_of(model, EVERY_INPUT, "label")[:, 0] if threshold is None else scores >= threshold
    rows = EVERY_INPUT.sample(4, random_state=seed)
    found = treedump.counterfactual(
        model,
        rows,
        threshold=threshold,
        cost=cost,
        data=EVERY_INPUT,
        scales=scales,
        directions={"y": "increasing"},
    )
    assert found.proved.all()
    assert found.rows.index.equals(rows.index)
    for at, (index, row) in enumerate(rows.iterrows()):
        sizes = {name: abs(EVERY_INPUT[name] - row[name]).fillna(np.inf) for name in "xyz"}
        sizes["y"] = sizes["y"].where(EVERY_INPUT["y"] >= row["y"], np.inf)
        sizes["kind"] = np.where(EVERY_INPUT["kind"].isin(LABELS) & row.notna()["kind"], 1, np.inf)
        total = 0
        for name, size in sizes.items():
            is_kept = EVERY_INPUT[name].isna() if row.isna()[name] else EVERY_INPUT[name] == row[name]
            total += np.where(
                is_kept, 0, size / scales[name] if cost == "distance" else np.where(np.isinf(size), np.inf, 1)
            )
        assert found.cost[at] == pytest.approx(total[sides != sides[index]].min(initial=np.inf), abs=1e-4)
        if np.isfinite(found.cost[at]):
            (answer,) = EVERY_INPUT.reset_index().merge(found.rows.iloc[[at]])["index"]
            assert sides[answer] != sides[index]
            assert total[answer] == pytest.approx(found.cost[at])


@few
@given(seeds)
def test_monotonicity(kind, seed):
    model = small_model(kind, seed, n_trees=3)
    scores = scores_of(model, EVERY_INPUT, "raw") if len(model.classes or ()) > 2 else every_score(model)
    steps = np.diff(scores.reshape(*SHAPE, -1)[:-1], axis=0)
    for direction, sign in (("increasing", 1), ("decreasing", -1)):
        finding = next(monotone(Subject(model, read_policy({"monotone": {"x": direction}})), None))
        assert finding.details["outcome"] == ("holds" if (sign * steps).min() > -1e-12 else "reversed")


def test_uncompiled_kernels_give_the_same_answers(kind, monkeypatch):
    model, other, rows = small_model(kind, 1), small_model(kind, 2, n_trees=2), EVERY_INPUT[::400]
    threshold = float(np.quantile(scores_of(model, EVERY_INPUT)[:, -1], 0.7))

    def answers(setting):
        monkeypatch.setenv("TREEDUMP_COMPILE", setting)
        advice = treedump.counterfactual(model, rows[:3], threshold=threshold, data=EVERY_INPUT)
        change = treedump.diff(model, other, seconds=60)
        span, move = treedump.score_range(model), treedump.largest_move(model, "x")
        return repr(
            [span, move, advice.changes, advice.cost, change.gap, treedump.diff(model, model).verdict]
        )

    assert answers("never") == answers("always")
