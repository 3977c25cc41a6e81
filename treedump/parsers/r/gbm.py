"""The package gbm, whose splits have a third child for missing values."""

from dataclasses import replace

import numpy as np

from treedump.errors import damaged_file
from treedump.model import Model
from treedump.parsers.boosting import monotone_directions, numbered_classes, up_to_best_round
from treedump.parsers.options import Options
from treedump.parsers.r.objects import RObject, whole
from treedump.parsers.r.splits import (
    checked_features,
    factor_sets,
    factors,
    with_third_branches,
)
from treedump.parsers.ragged import Ragged, counting
from treedump.rewrite.combine.trees import joined_sets
from treedump.schema import (
    Blocker,
    Categories,
    CategorySets,
    Features,
    Floats,
    Ints,
    Outputs,
    Provenance,
    Training,
    Trees,
    build_trees,
    link_steps,
)
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.limits import MAX_OUTPUTS, check_limit

_STEPS = {
    **dict.fromkeys(("gaussian", "laplace", "tdist", "quantile", "huberized", "coxph"), ()),
    **dict.fromkeys(("bernoulli", "pairwise"), link_steps("sigmoid")),
    "adaboost": link_steps("sigmoid", 2),
    "poisson": link_steps("exp"),
    "multinomial": link_steps("softmax"),
}
_N_VECTORS = 8
_LEFT, _RIGHT = -1, 1  # A level's side in `c.splits`.


def read_gbm(fit: RObject, options: Options, *, n_rounds: int | None = None) -> Model:
    """Return a `gbm` object's model.

    `n_rounds` is how many rounds a wrapper predicts with, if there is one.
    """
    names, loss = fit["var.names"].texts(), fit["distribution"]["name"].text()
    categories = factors(dict(enumerate(fit["var.levels"].elements()[: len(names)])), "missing")
    n_outputs = fit["num.classes"].integer() if loss == "multinomial" else 1
    check_limit("classes", n_outputs - 1, MAX_OUTPUTS)
    every = _trees(fit, len(names), categories, n_outputs)
    best_round = _best_round(fit) if n_rounds is None else max(n_rounds - 1, 0)
    trees, notes = up_to_best_round(every, best_round, options)
    outputs = Outputs(base=np.full(n_outputs, fit["initF"].number()), steps=_STEPS.get(loss, ()))
    if loss == "multinomial":
        outputs = replace(outputs, classes=(tuple(fit["classes"].texts()),))
    elif loss in ("bernoulli", "adaboost"):
        outputs = numbered_classes(outputs)
    if fit["Terms"].attribute("offset"):
        notes.append("As in gbm's predict, the offset is not added to the scores.")
    unknown = Blocker("score", f"treedump does not know the distribution {loss!r:.40}.")
    monotone = fit["var.monotone"].numbers().tolist() if fit["var.monotone"] else []
    return Model(
        trees=trees,
        features=Features(count=len(names), names=tuple(names), categories=categories),
        outputs=outputs,
        blockers=() if loss in _STEPS else (unknown,),
        training=Training(
            cover_unit="weighted rows",
            gain_unit=f"decrease in the squared error of the {loss[:40]} gradient",
            best_round=best_round,
            saw_missing=_saw_missing(every),
            rounds_in_file=int(every.round.max()) + 1,
            monotone=monotone_directions(monotone, len(names), n_outputs),
        ),
        provenance=Provenance(
            library="R",
            format="R",
            estimator="gbm",
            objective=loss[:40],
            notes=tuple(notes),
            strict_thresholds=True,
            default_importance="total_gain",
            default_importance_note="gbm's relative.influence is total_gain; its summary scales that to 100.",
        ),
    )


def _saw_missing(trees: Trees) -> dict[int, bool]:
    """The features that sent training rows down a branch for missing values. Of others it is not known."""
    if trees.is_added is None or trees.cover is None:
        return {}
    return dict.fromkeys(
        np.unique(trees.feature[trees.is_added & (trees.cover[trees.right] > 0)]).tolist(), True
    )


def _best_round(fit: RObject) -> int | None:
    """Return the round, from 0, at which gbm's `predict` stops by default, or None if it uses all."""
    errors = fit["valid.error"] if fit["train.fraction"].number() < 1 else fit["cv.error"]
    return None if not errors or np.isnan(errors.numbers()).all() else int(np.nanargmin(errors.numbers()))


def _node_table(stored: RObject) -> tuple[Floats, Ints]:
    """Return the trees' eight vectors joined, in shape (8, nodes), and each tree's size."""
    trees = [tree.vectors() for tree in stored.elements()]
    if not trees or any(len(one.sizes) != _N_VECTORS or np.ptp(one.sizes) for one in trees):
        raise stored.wrong(f"a list of trees, each of {_N_VECTORS} equally long vectors")
    table = np.hstack([tree.values.reshape(_N_VECTORS, -1) for tree in trees])
    return table, np.array([tree.sizes[0] for tree in trees])


def _trees(fit: RObject, n_features: int, categories: dict[int, Categories], n_outputs: int) -> Trees:
    table, sizes = _node_table(fit["trees"])
    read, split, *stored_children, gain, weight, _ = table
    feature, left, right, third = (whole(one, fit["trees"].path) for one in (read, *stored_children))
    is_split = feature != -1
    feature = checked_features(feature, is_split, n_features)
    children = np.stack([left, right, third])
    if (is_split & ((children < 0) | (children >= np.repeat(sizes, sizes)))).any():
        raise damaged_file("a split has a child that is not in its tree")
    # A child for missing values that got no rows repeats its parent's weight.
    parents = np.flatnonzero(is_split)
    thirds = (np.repeat(offsets_of(sizes)[:-1], sizes) + third)[parents]
    cover = weight.copy()
    cover[thirds[weight[thirds] >= weight[parents]]] = 0

    threshold = np.nextafter(split, -np.inf)
    is_listed = is_split & (fit["var.type"].numbers(n_features) != 0)[feature]
    # An ordered factor is compared by its code from 0.
    never = np.zeros(n_features, dtype=bool)
    category_set, ordered = factor_sets(feature, np.ceil(split), is_split & ~is_listed, never, categories)
    sides = fit["c.splits"].vectors() if is_listed.any() else Ragged.of([], float)
    row = whole(split[is_listed], "a split on a factor")
    if ((row < 0) | (row >= len(sides.sizes))).any():
        raise damaged_file("a split on a factor is not among its c.splits")
    decided = np.full(len(split), -1)
    category_set[is_listed], decided[is_listed] = len(ordered) + row, len(ordered) + len(sides.sizes) + row
    nodes = {
        "left": np.where(is_split, left, -1),
        "right": right,
        "feature": feature,
        "threshold": threshold,
        "missing_left": np.zeros(len(split), dtype=bool),
        "category_set": category_set,
        "value": split,
        "gain": gain,
        "cover": cover,
    }
    return build_trees(
        precision="float64",
        sets=joined_sets([ordered, _levels(sides, [_LEFT]), _levels(sides, [_LEFT, _RIGHT])]),
        linear=None,
        output=np.arange(len(sizes)) % n_outputs,
        round=np.arange(len(sizes)) // n_outputs,
        **with_third_branches(nodes, sizes, third, decided),
    )


def _levels(sides: Ragged, wanted: list[int]) -> CategorySets:
    """Return, for each split on a factor, the set of levels that go to the `wanted` sides."""
    is_wanted, owner = np.isin(sides.values, wanted), owners_of(offsets_of(sides.sizes))
    return CategorySets.gathered(owner[is_wanted], counting(sides.sizes)[is_wanted], len(sides.sizes))
