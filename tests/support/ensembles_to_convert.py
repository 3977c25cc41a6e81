"""Random ensembles with every kind of split that a writer must translate, and rows that probe them."""

import numpy as np
import pandas as pd

from tests.support.made import outputs_of
from treedump.model import Model
from treedump.schema import Categories, CategorySets, Features, Provenance, Training, build_trees
from treedump.schema.thresholds import widen

THRESHOLDS = [-999.0, -1.5, 0.0, 0.1, 0.555, 2.0, 1e6 + 0.3, np.inf]
TEXT, NUMBERS = ("pear", "Apple", "fig", "date", "kiwi"), (30, 10, 20, 7)
# Each feature's kind is its name.
NAMES = ("number", "marked", "text", "ordered", "numbered", "coded", "equal")
MEMBERS = {"text": range(5), "numbered": range(4), "coded": [0, 1, 2, 3, 33, 70], "equal": [-2, 0.5, 1, 3]}
OUTPUTS = {
    "regression": {"base": [100.0]},
    "forest": {"base": [0.0], "aggregation": "mean"},
    "targets": {"base": [1.0, -2.0, 0.5]},
    "binary": {"base": [0.3], "link": "sigmoid", "link_scale": 0.7, "classes": (("no", "yes"),)},
    "fraction": {"base": [0.5], "aggregation": "mean", "classes": ((0, 1),)},
    "multiclass": {"base": [0.1, 0.2, -0.3], "link": "softmax", "classes": ((5, 3, 9),)},
    "counts": {"base": [0.2], "link": "exp", "score_scale": 3.0},
}


def ensemble(seed, *, task="regression", precision="float32", unseen="missing", kinds=NAMES, marker=-999.0):
    random, outputs = np.random.default_rng(seed), OUTPUTS[task]
    n_outputs, n_trees, depth = len(outputs["base"]), 4, 3
    width = random.choice([1, n_outputs])
    size = 2 ** (depth + 1) - 1
    position = np.tile(np.arange(size), n_trees)
    kind = random.choice(kinds, len(position))
    is_set = np.isin(kind, list(MEMBERS))
    members = [[one for one in MEMBERS[name] if random.random() < 0.4] for name in kind[is_set]]
    threshold = np.where(
        kind == "ordered", random.integers(-1, 5, len(kind)) + 0.5, random.choice(THRESHOLDS, len(kind))
    )
    left = np.where((position < size // 2) & (random.random(len(kind)) < 0.9), 2 * position + 1, -1)
    trees = build_trees(
        precision=precision,
        sizes=[size] * n_trees,
        left=left,
        right=left + 1,
        feature=[NAMES.index(name) for name in kind],
        threshold=threshold,
        missing_left=random.random(len(kind)) < 0.5,
        category_set=np.where(is_set, np.cumsum(is_set) - 1, -1),
        sets=CategorySets.of(members),
        value=random.normal(size=(len(kind), width)),
        output=np.arange(n_trees) % (n_outputs - width + 1),
        weight=random.uniform(0.2, 1, n_trees),
        cover=64.0 / 2 ** np.floor(np.log2(position + 1)),
        gain=random.uniform(1, 2, len(kind)),
    )
    categories = {
        2: Categories(labels=TEXT, unseen=unseen),
        3: Categories(labels=TEXT, unseen=unseen),
        4: Categories(labels=NUMBERS, unseen=unseen),
        5: Categories(rounding="truncate"),
    }
    return Model(
        trees=trees,
        features=Features(
            count=len(NAMES),
            names=NAMES,
            categories=categories,
            missing_markers={1: _range(marker, precision)},
        ),
        outputs=outputs_of(**outputs),
        provenance=Provenance(library="generated", format="generated"),
        training=Training(cover_unit="rows"),
    )


def _range(marker, precision):
    """The float64 values that a library which compares in `precision` takes for the marker."""
    if precision == "float64":
        return marker, marker
    below, high = widen([np.nextafter(np.float32(marker), np.float32(-np.inf)), marker]).tolist()
    return float(np.nextafter(below, np.inf)), high


def rows_for(model, seed, *, inputs=None, n_rows=400):
    """Values on and beside every threshold, missing ones, and labels that the model has not seen."""
    random = np.random.default_rng(seed)
    numbers = np.array([one for one in [*THRESHOLDS, *MEMBERS["equal"]] if 0 < abs(one) < np.inf])
    narrow = numbers.astype(np.float32)
    near = [narrow, np.nextafter(narrow, np.float32(np.inf)), np.nextafter(narrow, np.float32(-np.inf))]
    if inputs == "decimal":
        near = [[float(f"{one * factor:.5e}") for one in numbers] for factor in (1 - 1e-5, 1, 1 + 1e-5)]
    elif inputs is None:
        near += [numbers, np.nextafter(numbers, np.inf), np.nextafter(numbers, -np.inf)]
    has_unseen = model.features.categories[2].unseen != "error"
    text = np.array([*TEXT, np.nan, *["plum"] * has_unseen], dtype=object)
    pools = dict.fromkeys(NAMES, np.concatenate([*near, [0, 0, np.nan, np.nan]])) | {
        "text": text,
        "ordered": text,
        "numbered": [*NUMBERS, np.nan, *[11] * has_unseen],
        "coded": [*MEMBERS["coded"], 4, 99, 300, -1, np.nan],
    }
    return pd.DataFrame({name: random.choice(pool, n_rows) for name, pool in pools.items()})
