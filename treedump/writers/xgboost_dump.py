"""XGBoost's JSON dump, as ranking plugins read it. The leaves of each output add up to its margin."""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treedump.model import Model
from treedump.schema import Ints, Trees
from treedump.writers import caveats, xgboost
from treedump.writers.protocol import Request, Writer
from treedump.writers.text import short_floats


def _load_options(model: Model) -> dict[str, object]:
    """What a dump cannot hold, as the keywords with which `load` can predict from it."""
    objective, base_score = xgboost.objective(model.outputs)
    classes = {"num_class": model.outputs.count} if model.outputs.count > 1 else {}
    return {"objective": objective, "base_score": base_score, **classes}


def _feature_names(model: Model) -> list[str]:
    features = model.features
    return features.all_names() if features.has_real_names else [f"f{one}" for one in range(features.count)]


def _encode(model: Model, request: Request) -> bytes:
    trees = model.trees
    texts = np.empty(trees.n_nodes, dtype=object)
    texts[trees.splits], texts[trees.leaves] = _split_texts(model), _leaf_texts(trees)
    order = _depth_first(trees)
    depth = trees.depth[order]
    # After a leaf, as many lists of children end as the next node is higher up.
    n_ends = depth - np.append(depth[1:], 0)
    ends = np.array(["]}" * count + ",\n" for count in range(n_ends.max() + 1)] + ["\n"], dtype=object)
    lines = np.column_stack([texts[order], ends[n_ends]])
    return ("[\n" + "".join(lines.ravel().tolist()).removesuffix(",\n") + "\n]\n").encode()


def _depth_first(trees: Trees) -> Ints:
    """All nodes in depth-first order, which is how a dump nests them."""
    size = 2 * trees.sum_up(np.ones(trees.n_nodes, dtype=np.int64)) - 1  # From each subtree's leaves.
    position = np.arange(trees.n_nodes)
    for splits in trees.levels:
        left = trees.left[splits]
        position[left], position[left + 1] = position[splits] + 1, position[splits] + 1 + size[left]
    return np.argsort(position)


def _split_texts(model: Model) -> list[str]:
    trees, splits = model.trees, model.trees.splits
    first, all_names = trees.roots[trees.tree[splits]], _feature_names(model)
    names = {one: json.dumps(all_names[one], ensure_ascii=False) for one in trees.used_features.tolist()}
    is_set, left = trees.has_set[splits], trees.left[splits] - first
    conditions = short_floats(xgboost.conditions(trees)[splits]).tolist()
    for position in np.flatnonzero(is_set).tolist():
        conditions[position] = np.asarray(trees.set_of(splits[position]), dtype=np.int64).tolist()
    columns = {
        "nodeid": (splits - first).tolist(),
        "depth": trees.depth[splits].tolist(),
        "split": [names[feature] for feature in trees.feature[splits].tolist()],
        "split_condition": conditions,
        "yes": (left + is_set).tolist(),
        "no": (left + ~is_set).tolist(),
        "missing": (left + ~trees.missing_left[splits]).tolist(),
    }
    return _objects(columns | _statistics(trees, splits, ("gain", "cover")), ', "children": [')


def _leaf_texts(trees: Trees) -> list[str]:
    leaves = trees.leaves
    columns = {
        "nodeid": (leaves - trees.roots[trees.tree[leaves]]).tolist(),
        "leaf": short_floats(trees.value[leaves, 0]).tolist(),
    }
    return _objects(columns | _statistics(trees, leaves, ("cover",)), "}")


def _statistics(trees: Trees, nodes: Ints, names: tuple[str, ...]) -> dict[str, Sequence[object]]:
    """These statistics of these nodes. A dump has both gain and cover or neither, so zeros fill a gap."""
    if trees.gain is None and trees.cover is None:
        return {}
    arrays = {name: getattr(trees, name) for name in names}
    return {
        name: [0] * len(nodes) if array is None else short_floats(array[nodes]).tolist()
        for name, array in arrays.items()
    }


def _objects(columns: Mapping[str, Sequence[object]], ending: str) -> list[str]:
    template = "{" + ", ".join(f'"{key}": %s' for key in columns) + ending
    return [template % row for row in zip(*columns.values(), strict=True)]


def _caveats(source: Model, copy: Model, request: Request) -> Iterator[str]:
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in _load_options(copy).items())
    yield (
        "A dump holds no objective, base score, number of classes, labels or list of features. "
        f"Its leaves add up to the raw output, base score included. To predict with treedump, give {options}."
    )
    yield from caveats.differences(source, copy)


WRITER = Writer(
    prepare=xgboost.prepare,
    encode=_encode,
    read_back=lambda prepared: _load_options(prepared) | {"feature_names": _feature_names(prepared)},
    caveats=_caveats,
    dropped=caveats.dropped,
)
