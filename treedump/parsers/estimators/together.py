"""Fold a pipeline into all the members of a wrapper at once.

Folding takes time for each encoded column, however few of them the trees read. A one-vs-rest model of 100
classes would pay that 100 times. So members that read their columns alike are joined into one ensemble,
which is folded once and then cut apart again.
"""

import pickle
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import pairwise

import numpy as np

from treedump.model import Model
from treedump.parsers.estimators.estimator import Rewrite
from treedump.schema import CategorySets, Ints, Trees, build_trees
from treedump.schema.arrays import offsets_of, spans
from treedump.schema.build import taken, tree_arguments


def rewritten_together(models: Sequence[Model], rewrite: Rewrite) -> list[Model]:
    """Return `rewrite` of each model. It may change the features and splits, but must keep the trees."""
    if len(models) < 2 or not all(map(_can_join, models)) or len(set(map(_layout, models))) > 1:
        return list(map(rewrite, models))
    first = models[0]
    saw_missing = {at: saw for model in models for at, saw in model.training.saw_missing.items()}
    # Members that were fitted on different rows may differ on whether a column had blanks.
    if not all(model.training.saw_missing.items() <= saw_missing.items() for model in models):
        return list(map(rewrite, models))
    joined = replace(
        first.with_provenance(notes=()),
        trees=_joined([model.trees for model in models]),
        training=replace(first.training, saw_missing=saw_missing),
    )
    if (whole := rewrite(joined)).blockers:  # Two members' splits may clash only when they are folded as one.
        return list(map(rewrite, models))
    by_feature = {name: getattr(whole.training, name) for name in ("monotone", "ranges", "saw_missing")}
    parts = _cut_apart(whole.trees, offsets_of([len(model.trees) for model in models]))
    return [
        replace(
            model.noting(*whole.provenance.notes),
            trees=trees,
            features=whole.features,
            training=replace(model.training, **by_feature),
        )
        for model, trees in zip(models, parts, strict=True)
    ]


def _can_join(model: Model) -> bool:
    """Category sets and linear leaves would need renumbering, and are rare behind a pipeline."""
    return not (model.blockers or model.members or model.trees.sets or model.trees.linear)


def _layout(model: Model) -> bytes:
    """All that must be equal in models that are joined."""
    trees, training = model.trees, model.training
    absent = [name for name, value in tree_arguments(trees).items() if value is None]
    features = [getattr(model.features, one.name) for one in fields(model.features)]
    shape = trees.precision, trees.width, model.outputs.count, model.outputs.aggregation
    return pickle.dumps([features, absent, shape, training.monotone, training.ranges, training.oblivious])


def _joined(parts: Sequence[Trees]) -> Trees:
    every = [tree_arguments(part) for part in parts]
    arrays = [name for name, value in every[0].items() if isinstance(value, np.ndarray)]
    arguments = every[0].copy()
    arguments.update((name, np.concatenate([one[name] for one in every])) for name in arrays)
    return build_trees(**arguments)


def _cut_apart(trees: Trees, first_trees: Ints) -> list[Trees]:
    """The trees from each entry of `first_trees` up to the next, with only their own category sets."""
    whole, parts = tree_arguments(trees), []
    for start, stop in pairwise(first_trees.tolist()):
        own = taken(whole, np.arange(trees.offsets[start], trees.offsets[stop]), np.arange(start, stop))
        if trees.sets is not None:
            has_set = own["category_set"] >= 0
            used, own["category_set"][has_set] = np.unique(own["category_set"][has_set], return_inverse=True)
            sizes = trees.sets.offsets[used + 1] - trees.sets.offsets[used]
            own["sets"] = CategorySets(
                offsets_of(sizes), trees.sets.values[spans(trees.sets.offsets[used], sizes)]
            )
        parts.append(build_trees(**own))
    return parts
