"""Put the trees of a wrapper's copies of one estimator together, so that they are analysed as a whole."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from treedump.model import Model
from treedump.schema import Blocker, CategorySets, Trees, build_trees
from treedump.schema.arrays import offsets_of
from treedump.schema.build import tree_arguments
from treedump.schema.limits import check_expansion

# A pickle can make many models of the same trees, so what they take is counted as they are read.
_BYTES_PER_MODEL = 2**16
_BYTES_PER_NODE = 64


def pooled(copies: Iterable[Model], wrapper: str) -> Model | None:
    """None if the copies do not see the same columns, as when each has fitted its own encoder."""
    models: list[Model] = []
    n_bytes = 0
    for model in copies:
        if model.trees.linear or _columns(model) != _columns(models[0] if models else model):
            return None
        models.append(model)
        n_bytes += _BYTES_PER_MODEL + _BYTES_PER_NODE * model.trees.n_nodes + model.trees.value.nbytes
        check_expansion(f"the models of its {wrapper}", n_bytes)
    first = models[0]
    note = (
        f"The trees of the {len(models)} models in its {wrapper} are taken together; --pick reads one alone."
    )
    return replace(
        first,
        trees=_joined([model.trees for model in models]),
        provenance=replace(first.provenance, notes=(note,)),
        training=replace(first.training, bootstrap=None, best_round=None, rounds_in_file=None, ranges={}),
        blockers=(
            *(blocker for model in models for blocker in model.blockers if blocker.stage == "leaf"),
            Blocker(
                "raw", f"its {wrapper} combines {len(models)} models in a way that treedump does not replay."
            ),
        ),
    )


def _columns(model: Model) -> tuple[Any, ...]:
    features, trees = model.features, model.trees
    encoded = features.encoding and features.encoding.names
    meaning = (features.names, features.categories, features.missing_markers, encoded)
    return features.count, meaning, trees.precision, trees.width, model.outputs.count


def _joined(parts: list[Trees]) -> Trees:
    arguments = [tree_arguments(part) for part in parts]
    sets = [part.sets or CategorySets.of([]) for part in parts]
    for one, part, start in zip(arguments, parts, offsets_of([len(each) for each in sets]), strict=False):
        own = np.full(part.n_nodes, -1) if part.category_set is None else part.category_set
        one["category_set"] = np.where(own < 0, -1, own + start)
    names = [name for name in arguments[0] if all(isinstance(one[name], np.ndarray) for one in arguments)]
    joined: dict[str, Any] = {name: np.concatenate([one[name] for one in arguments]) for name in names}
    sizes = np.concatenate([np.diff(each.offsets) for each in sets])
    return build_trees(
        precision=parts[0].precision,
        sets=CategorySets(offsets_of(sizes), np.concatenate([each.values for each in sets])),
        **joined,
    )
