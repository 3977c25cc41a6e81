"""Data to train the boosting libraries on, and rows that tell a right reading from a near one."""

import numpy as np
import pandas as pd
import pytest

import treedump

_random = np.random.default_rng(0)
_N = 400
TOWNS = [f"town {letter}{number}" for letter in "AB" for number in range(20)]

X = np.column_stack(
    [
        _random.normal(size=_N),
        _random.normal(size=_N).round(),
        _random.exponential(size=_N) * 1e4,
        _random.integers(0, len(TOWNS), _N),
        _random.integers(0, 3, _N),
    ]
)
"""Three numbers, the second often 0 and sometimes missing, and then two columns of category codes."""
Y = X[:, 0] + (X[:, 1] == 0) + X[:, 2] / 2e4 + 2 * (X[:, 3] % 3 == 0) + 1.5 * (X[:, 4] == 1)
Y += _random.normal(size=_N) / 2
X[_random.random(_N) < 0.2, 1] = np.nan
TARGETS = {
    "real": Y,
    "positive": np.abs(Y) + 0.1,
    "binary": (np.median(Y) < Y).astype(int),
    "classes": np.digitize(Y, np.quantile(Y, [0.3, 0.6])),
    "several": np.column_stack([Y, X[:, 0], -Y]),
    "labels": np.column_stack([Y > 2, X[:, 0] > 0]).astype(int),
}


def frame():
    """`X` with names, and with labels for its codes: text, and numbers that are not their codes."""
    table = pd.DataFrame(X[:, :3], columns=["score", "größe", "Cabin_NaN"])
    table["town"] = pd.Categorical.from_codes(X[:, 3].astype(int), TOWNS)
    table["size"] = pd.Categorical.from_codes(X[:, 4].astype(int), [10, 200, 60000])
    return table


def edge_rows(model, n=600):
    """Rows like `X` whose cells lie on and beside thresholds, are missing or about 0, or are odd codes."""
    random, trees = np.random.default_rng(1), model.trees
    rows = X[random.integers(0, _N, n)]
    tiny = float(np.float32(1e-35))
    for feature in range(X.shape[1]):
        thresholds = trees.threshold[(trees.feature == feature) & np.isfinite(trees.threshold)]
        edges = [thresholds, [np.nan, 0.0, tiny, -tiny, 2 * tiny, -2 * tiny] * 3]
        for kind in (np.float32, np.float64):
            edges += [np.nextafter(thresholds.astype(kind), kind(way)) for way in (-np.inf, np.inf)]
        if feature in model.features.categories:
            edges.append([-1, -0.5, 2.5, 31, 32, 64, 1000])
        chosen = random.random(n) < 0.4
        rows[chosen, feature] = random.choice(np.concatenate(edges), chosen.sum())
    return rows


def assert_scores(got, expected, tolerance=1e-5):
    """A library may give one column for two classes, or a flat array."""
    expected = np.asarray(expected).reshape(len(got), -1)
    if got.shape[1] == 2 and expected.shape[1] == 1:
        got = got[:, 1:]
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def assert_refused(data, words, **options):
    with pytest.raises(treedump.TreedumpError, match=words) as caught:
        treedump.load(data.encode() if isinstance(data, str) else data, **options)
    assert "a field does not hold what it should" not in str(caught.value), "the parser gave no place"
