"""A model that reads its inputs plainly gives the answers that it gave with its own way of reading them."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import treedump
from treedump.rewrite.fold.plain import read_plainly
from treedump.schema import Categories
from treedump.schema.projection import Projection

READINGS = {
    "precision": {},
    "marker": {"missing_markers": {0: (0.1, 0.1)}},
    "fill": {"missing_markers": {0: (0.1, 0.1)}, "fills": {0: 2.0}, "rejects_missing": np.arange(3) == 0},
    "rounding": {"categories": {0: Categories(rounding="truncate")}},
    "unseen": {"categories": {0: Categories(labels=(2.0, 0.1, 1.0), unseen="missing")}},
    "derived": {
        "count": 2,
        "rejects_infinity": None,
        "missing_markers": {0: (0.1, 0.1)},
        "derived": (Projection(sources=(0, 1), names=("sum",), weights=np.ones((1, 2)), shift=np.zeros(1)),),
    },
}


@pytest.mark.parametrize("name", READINGS)
def test_rows_reach_the_same_leaves(name):
    random = np.random.default_rng(0)
    train = random.choice([np.nan, 0.1, 1, 2, 3.7], (200, 3))
    model = treedump.load(RandomForestRegressor(5, random_state=0).fit(train, random.normal(size=200)))
    model = replace(model, features=replace(model.features, **READINGS[name]))
    edges = model.trees.threshold[model.trees.threshold < 10]
    values = np.concatenate([[np.nan, 0.1, 1, 2, 2 - 1e-9] * 20, edges, edges + 1e-9, edges + 2e-7])
    rows = random.choice(values, (2000, model.features.count))

    plain = read_plainly(model, {0: ()})

    domain = plain.features.domain(0)
    assert (plain.trees.precision, domain.marker, domain.fill) == ("float64", None, None)
    assert plain.features.derivation_fault() is None
    assert bool(plain.features.derived) == (name != "precision")
    np.testing.assert_array_equal(plain.predict(rows, "leaf"), model.predict(rows, "leaf"))
