"""Small models of every kind, and every input that tells their leaves apart."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from tests.support.made import outputs_of
from tests.support.sketches import Split, sketch
from treedump.schema import Categories, Features, Outputs, rebuild_trees
from treedump.schema.output_steps import Link, Mix, PiecewiseLinear
from treedump.schema.wrapper_steps import Mean

LABELS = ("a", "b", "c", "d")
FEATURES = Features(
    count=4,
    names=("x", "y", "z", "kind"),
    categories={3: Categories(labels=LABELS)},
    missing_markers={2: (0.0, 0.0)},
)
NUMBERS = [0.0, 1.0, 2.0, 3.0, 4.0]
VALUES = {
    "x": [*NUMBERS, np.nan],
    "y": [*NUMBERS, np.nan],
    "z": [-1.0, *NUMBERS, np.nan],
    "kind": [*LABELS, "new", None],
}
EVERY_INPUT = pd.DataFrame(product(*VALUES.values()), columns=list(VALUES))
SHAPE = tuple(map(len, VALUES.values()))

_TWO, _THREE = (("no", "yes"),), (("p", "q", "r"),)
_CURVE = PiecewiseLinear(np.array([-2.0, -0.5, 0.5, 2]), np.array([0.0, 0.3, 0.3, 1]))
KINDS = {
    "sum": outputs_of([0.3]),
    "sigmoid": outputs_of([-0.4], "sigmoid", classes=_TWO),
    "turned sigmoid": outputs_of([2.0], "sigmoid", link_scale=-1.5, classes=_TWO),
    "exp": outputs_of([0.1], "exp", link_scale=0.4),
    "softmax of two": outputs_of([0.1, 0], "softmax", classes=_TWO),
    "softmax": outputs_of([0.1, 0, -0.2], "softmax", classes=_THREE),
    "mean": outputs_of([0, 0, 0], aggregation="mean", classes=_THREE),
    "median": outputs_of([0.2], aggregation="median"),
    "max": outputs_of([0.2], aggregation="max"),
    "isotonic": Outputs(base=np.zeros(1), steps=(_CURVE,), classes=_TWO),
    "soft vote": Outputs(base=np.zeros(2), steps=(Link("sigmoid"), Mean((1.0, 2.0))), classes=_TWO),
    "stack": Outputs(
        base=np.zeros(2),
        steps=(Link("sigmoid"), Mix(np.array([[3.0], [-2.0]]), np.array([-0.5])), Link("sigmoid")),
        classes=_TWO,
    ),
}


def random_tree(random, depth):
    if not depth or random.random() < 0.1:
        return float(random.normal())
    feature = int(random.integers(4))
    members = frozenset(random.choice(4, random.integers(1, 3), replace=False).tolist())
    test = members if feature == 3 else float(random.integers(4)) + 0.5
    below = (random_tree(random, depth - 1) for _ in range(2))
    return Split(feature, test, *below, bool(random.integers(2)))


def small_model(kind, seed, n_trees=6):
    random, outputs = np.random.default_rng(seed), KINDS[kind]
    model = sketch([random_tree(random, 3) for _ in range(n_trees)], FEATURES)
    trees = rebuild_trees(
        model.trees, output=np.arange(n_trees) % outputs.count, weight=random.random(n_trees) + 0.5
    )
    return replace(model, trees=trees, outputs=outputs)


def scores_of(model, rows, output="score"):
    return model.predict(pd.DataFrame(list(rows)) if isinstance(rows, list | tuple) else rows, output)
