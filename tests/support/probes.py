"""Rows that sit on thresholds. Random rows cannot tell `<` from `<=`."""

import numpy as np

from treedump.engine.rows import Rows
from treedump.space.probes import probe_values


def probe_rows(trees, features, n_rows, seed=0):
    """Rows with every feature. Each follows the path to some split, on or just beside its thresholds."""
    random = np.random.default_rng(seed)
    probes = probe_values(trees, features)
    values = np.zeros((n_rows, features.count), dtype=trees.precision)
    for feature, choices in probes.items():
        values[:, feature] = random.choice(choices, n_rows)
    for row, node in enumerate(random.choice(np.flatnonzero(trees.depth > 0), n_rows) if probes else ()):
        allowed = {}
        while (split := int(trees.parent[node])) >= 0:
            feature = int(trees.feature[split])
            choices = allowed.get(feature, probes[feature])
            fitting = choices[trees.goes_left(split, choices) == (node == trees.left[split])]
            allowed[feature], node = fitting if len(fitting) else choices, split
        for feature, choices in allowed.items():
            numbers = choices[~np.isnan(choices)]
            ends = [numbers[0], numbers[-1]] * 2 if len(numbers) else []
            values[row, feature] = random.choice([*ends, random.choice(choices), choices[-1]])
    return Rows(values, np.arange(features.count))
