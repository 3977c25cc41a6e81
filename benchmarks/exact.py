"""The exact questions on real data, against HiGHS, Veritas and treecf. Every time includes the set-up.

The peers know nothing of blanks or links, so the questions are about raw outputs of rows without blanks.
A peer that has not proved its answer within `PATIENCE` seconds is stopped, and its ratio is then a floor.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import treecf
import veritas
import xgboost
from sklearn.datasets import load_breast_cancer

import treedump
from benchmarks.harness import Result, timed, trained
from tests.support.programs import highest_raw, largest_raw_move, nearest_cost

PATIENCE = 10
N_ROWS = 3
_FAR = 1e9
"""Every feature is kept within this range, which is the way to rule out blanks."""


def loans():
    """The example loans without blanks, with their labels as codes, and the target."""
    rows = pd.read_csv(Path(__file__).parents[1] / "examples/lending/training.csv").dropna()
    for name in rows.select_dtypes(exclude="number"):
        rows[name] = pd.factorize(rows[name], sort=True)[0]
    return rows.drop(columns="default").astype(float), rows["default"]


def tumours():
    """scikit-learn's breast cancer data, and the target."""
    return load_breast_cancer(return_X_y=True, as_frame=True)


def by_veritas(model, *copies):
    """Veritas's maximum of a sum of copies of the model, and whether it is proved.

    Each copy is a sign, and a feature that it reads from an extra column, or None.
    """
    trees, ensemble = model.trees, veritas.AddTree(1, veritas.AddTreeType.REGR)
    deadline = time.time() + PATIENCE
    for sign, moved in copies:
        for root, weight in zip(trees.roots, trees.weight, strict=True):
            tree = ensemble.add_tree()
            for node, own in (waiting := [(root, tree.root())]):
                if (left := trees.left[node]) < 0:
                    tree.set_leaf_value(own, 0, sign * weight * trees.value[node, 0])
                    continue
                feature = model.features.count if trees.feature[node] == moved else trees.feature[node]
                tree.split(
                    own,
                    int(feature),
                    float(np.nextafter(np.float32(trees.threshold[node]), np.float32(np.inf))),
                )
                waiting += [(left, tree.left(own)), (left + 1, tree.right(own))]
    search = veritas.Config(veritas.HeuristicType.MAX_OUTPUT).get_search(ensemble)
    while not search.is_optimal() and time.time() < deadline:
        if search.step_for(0.1, 100) in (veritas.StopReason.NO_MORE_OPEN, veritas.StopReason.OUT_OF_MEMORY):
            break
    found = search.get_solution(0).output if search.num_solutions() else -np.inf
    return found + sum(sign for sign, _ in copies) * model.outputs.base[0], search.is_optimal()


def by_treecf(booster, row, scales):
    """The cost of treecf's counterfactual for a row, and whether it is proved."""
    is_positive = booster.predict(row[None])[0]
    target = (
        treecf.Target.raw(op="<=", value=-1e-6) if is_positive else treecf.Target.raw(op=">=", value=1e-6)
    )
    found = treecf.Explainer(booster, normalizers=scales).explain(
        row, target, backend="exact", time_budget_s=PATIENCE, node_budget=10**12, seed=0
    )
    return getattr(found, "distance", np.inf), found.proof == "optimal"


def against(job, case, ours, peers):
    """Time treedump against the fastest peer. Each function gives a value and whether it is proved.

    Proved values must agree.
    """
    ours()  # Loads the kernels.
    our_seconds, (found, is_proved) = timed(ours)
    assert is_proved, case
    times = {}
    for name, peer in peers.items():
        seconds, (value, is_proved) = timed(peer, budget=0.3)
        if is_proved:
            np.testing.assert_allclose(value, found, atol=1e-3, err_msg=f"{case}: {name}")
        times[name if is_proved else f"{name}, stopped unproved"] = (not is_proved, seconds)
    fastest = min(times, key=times.get)
    return Result(job, case, fastest, times[fastest][1], our_seconds, goal=10)


def bounds(name, model, features):
    """Results for a model's range, and for the largest move by each of these features."""
    options = {
        "within": dict.fromkeys(model.feature_names, (-_FAR, _FAR)),
        "output": "raw",
        "seconds": 60,
    }

    def span():
        found = treedump.score_range(model, **options)
        return (found.high.found, -found.low.found), found.low.proved and found.high.proved

    def both(highest):
        values, proofs = zip(highest(1), highest(-1), strict=True)
        return values, all(proofs)

    peers = {
        "HiGHS": lambda: both(lambda sign: highest_raw(model, sign, PATIENCE)),
        "Veritas": lambda: both(lambda sign: by_veritas(model, (sign, None))),
    }
    yield against("score range", name, span, peers)
    for feature in features:
        at = model.feature_names.index(feature)

        def move(at=at):
            found = treedump.largest_move(model, at, **options)
            return found.found, found.proved

        peers = {
            "HiGHS": lambda at=at: largest_raw_move(model, at, PATIENCE),
            "Veritas": lambda at=at: by_veritas(model, (-1, None), (1, at)),
        }
        yield against("largest move", f"{name}, by {feature}", move, peers)


def counterfactuals(name, booster, model, rows):
    """The result for one of a few rows: the one that takes treedump the median time."""
    scales, results = rows.std(axis=0), []
    for row in rows[:N_ROWS]:

        def ours(row=row):
            found = treedump.counterfactual(model, row, scales=dict(enumerate(scales)))
            return found.cost[0], found.proved[0]

        peers = {
            "HiGHS": lambda row=row: nearest_cost(model, row, scales, PATIENCE),
            "treecf": lambda row=row: by_treecf(booster, row, scales),
        }
        results.append(against("counterfactual", name, ours, peers))
    return sorted(results, key=lambda result: result.our_seconds)[N_ROWS // 2]


def run(threads):
    """All the results. The search uses one thread, whatever `threads` is."""
    cases = (
        ("loans", loans, 100, ("Marital", "Income")),
        ("tumours", tumours, 100, ("worst area",)),
        ("loans", loans, 500, ()),
    )
    for data, load, n_trees, features in cases:
        rows, target = load()
        estimator = xgboost.XGBClassifier(n_estimators=n_trees, max_depth=4, learning_rate=10 / n_trees)
        booster = trained(f"exact-{data}-{n_trees}", partial(estimator.fit, rows, target))
        model, name = treedump.load(booster), f"{data}, {rows.shape[1]} features, {n_trees} trees"
        if features:
            yield from bounds(name, model, features)
        yield counterfactuals(name, booster, model, rows.to_numpy())
