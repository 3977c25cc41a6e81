"""Write XGBoost's saved model, as JSON or UBJSON.

XGBoost adds up float32 leaves, a tree for each output in each round, and tests `x < t` in float32. Weights
and the base score go into the leaves. Names lose `[`, `]` and `<`. Text labels need XGBoost 3.1, and sorted
quantiles 3.4.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite import expand, leaves, sets
from treedump.rewrite.precision import in_float32
from treedump.schema import Floats, Ints, Label, Outputs, Trees
from treedump.schema.arrays import offsets_of
from treedump.schema.thresholds import Inputs, cast, step
from treedump.text import quoted
from treedump.writers import caveats
from treedump.writers.bare import bare_ensemble
from treedump.writers.protocol import Request, Writer
from treedump.writers.text import respelled, short_floats

# For each link, an objective and the base score that adds nothing to the margin.
_OBJECTIVES = {
    "identity": ("reg:squarederror", 0.0),
    "sigmoid": ("binary:logistic", 0.5),
    "softmax": ("multi:softprob", 0.0),
    "exp": ("count:poisson", 1.0),
    "step": ("binary:hinge", 0.0),
    "sorted": ("reg:quantileerror", 0.0),
}
_NO_PARENT = 2**31 - 1
_INT64_LABELS = 15  # XGBoost's code for the type of a table of labels.
_UBJSON_TYPES = {"int8": b"i", "uint8": b"U", "int32": b"l", "int64": b"L", "float32": b"d"}


def prepare(model: Model, inputs: Inputs | None) -> Model:
    """The model with only the splits and the layout that XGBoost has, and the same scores.

    In the result, as in XGBoost, the members of a category set go right, and any other code goes left.
    """
    model = bare_ensemble(model, _OBJECTIVES)
    leaves.require_plain_leaves(model)
    model = leaves.with_both_classes(leaves.summed(model))
    objective(model.outputs)
    model = sets.for_booster(sets.with_unseen_right(model), _is_storable)
    if mixed := [feature for feature, labels in sets.labelled(model).items() if not _is_storable(labels)]:
        raise UnsupportedError(f"the labels of {model.features.name(min(mixed))!r} mix text and numbers")
    model = expand.without_markers(model)
    model = in_float32(expand.sets_as_thresholds(model, sets.uncoded_features(model)), inputs)
    model = leaves.base_in_first_round(leaves.in_rounds(model))
    if np.isinf(cast(model.trees.value[model.trees.leaves], "float32")).any():
        raise UnsupportedError("its leaves are too large for float32")
    return model.with_trees(_with_sets_right(sets.without_empty_sets(model.trees)))


def _is_storable(labels: tuple[Label, ...]) -> bool:
    return set(map(type, labels)) in ({str}, {int})


def _with_sets_right(trees: Trees) -> Trees:
    """Swap the children of category splits, and of `x <= inf`, which becomes a `<` that nothing passes."""
    passes_all = trees.threshold == np.inf
    trees = replace(trees, threshold=np.where(passes_all, -np.inf, trees.threshold))
    return sets.swapped(trees, trees.has_set | passes_all)


def objective(outputs: Outputs) -> tuple[str, float]:
    """The objective's name, and the base score that goes with it."""
    link, _, score_scale = leaves.link_of(outputs)
    if score_scale != 1:
        raise UnsupportedError(f"it multiplies its scores after the {link} link, which XGBoost cannot do")
    if outputs.is_binary and link not in ("sigmoid", "step"):
        raise UnsupportedError(f"XGBoost has no objective with the {link} link for two classes")
    name, base_score = _OBJECTIVES[link]
    return "reg:logistic" if link == "sigmoid" and not outputs.classes else name, base_score


def conditions(trees: Trees) -> Floats:
    """Each node's `split_conditions` entry: a leaf's value, or the t of a split's `x < t`."""
    above = np.where(trees.threshold == -np.inf, -np.inf, step(trees.threshold, "float32", np.inf))
    return np.select([trees.left < 0, trees.has_set], [trees.value[:, 0], 0.0], default=above)


def _encode(model: Model, request: Request) -> bytes:
    """JSON for the extension .json and otherwise UBJSON, which is how XGBoost itself tells them apart."""
    if request.extension == ".json":
        return msgspec.json.encode(_document(model, short_floats), enc_hook=np.ndarray.tolist)
    return _ubjson(_document(model, lambda values: cast(values, "float32").astype(np.float32)))


def _ubjson(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        big_endian = value.astype(value.dtype.newbyteorder(">"))
        return b"[$" + _UBJSON_TYPES[value.dtype.name] + b"#" + _ubjson(len(value)) + big_endian.tobytes()
    if isinstance(value, dict):
        return b"".join([b"{", *(_ubjson(key)[1:] + _ubjson(item) for key, item in value.items()), b"}"])
    if isinstance(value, list):
        return b"".join([b"[#", _ubjson(len(value)), *map(_ubjson, value)])
    if isinstance(value, str):
        return b"S" + _ubjson(len(text := value.encode())) + text
    return b"L" + struct.pack(">q", value)


def _document(model: Model, floats: Callable[[Floats], Floats]) -> dict[str, Any]:
    features, outputs, n_trees = model.features, model.outputs, len(model.trees)
    name, base_score = objective(outputs)
    is_softmax = outputs.has_link("softmax")
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(n_trees)},
        "iteration_indptr": list(range(0, n_trees + 1, outputs.count)),
        "tree_info": model.trees.output.tolist(),
        "trees": _trees(model, floats),
        **_label_tables(model),
    }
    kinds = ("c" if feature in features.categories else "float" for feature in range(features.count))
    names = features.all_names() if features.has_real_names else []
    learner = {
        "attributes": {},
        "feature_names": respelled(names, r"\x00-\x1f\[\]<"),
        "feature_types": list(kinds) if features.categories else [],
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": {
            "base_score": str(base_score),
            "boost_from_average": "0",
            "num_class": str(outputs.count if is_softmax else 0),
            "num_feature": str(features.count),
            "num_target": str(1 if is_softmax else outputs.count),
        },
        "objective": {"name": name, **_objective_settings(outputs)},
    }
    # Sorted quantiles came with 3.4, and so did tables that can hold any label.
    version = [3, 4, 0] if outputs.has_link("sorted") or "cats" in booster else [2, 0, 0]
    return {"learner": learner, "version": version}


def _objective_settings(outputs: Outputs) -> dict[str, dict[str, str]]:
    """What XGBoost insists on reading beside the objective's name. Only further training uses it."""
    match leaves.link_of(outputs).name:
        case "softmax":
            return {"softmax_multiclass_param": {"num_class": str(outputs.count)}}
        case "exp":
            return {"poisson_regression_param": {"max_delta_step": "0.7"}}
        case "sorted":
            evenly = np.arange(1, outputs.count + 1) / (outputs.count + 1)
            return {"quantile_loss_param": {"quantile_alpha": str(evenly.tolist())}}
        case "step":
            return {}
    return {"reg_loss_param": {"scale_pos_weight": "1"}}


def _trees(model: Model, floats: Callable[[Floats], Floats]) -> list[dict[str, Any]]:
    trees = model.trees
    first, absent, is_set = trees.roots[trees.tree], np.zeros(trees.n_nodes), trees.has_set
    per_node = {
        "base_weights": floats(leaves.node_values(trees)[:, 0]),
        "default_left": trees.missing_left.astype(np.uint8),
        "left_children": trees.from_root(trees.left),
        "loss_changes": floats(absent if trees.gain is None else trees.gain),
        "parents": trees.from_root(trees.parent, _NO_PARENT),
        "right_children": trees.from_root(trees.right),
        "split_conditions": floats(conditions(trees)),
        "split_indices": np.maximum(trees.feature, 0),
        "split_type": is_set.astype(np.uint8),
        "sum_hessian": floats(absent if trees.cover is None else trees.cover),
    }
    owners, codes = sets.members_of(trees)
    set_nodes, starts, sizes = np.unique(owners, return_index=True, return_counts=True)
    code_offsets, set_offsets = owners.searchsorted(trees.offsets), set_nodes.searchsorted(trees.offsets)
    columns: dict[str, tuple[Floats | Ints, Ints]] = {
        **{key: (array, trees.offsets) for key, array in per_node.items()},
        "categories": (codes.astype(np.int32), code_offsets),
        "categories_nodes": ((set_nodes - first[set_nodes]).astype(np.int32), set_offsets),
        "categories_segments": ((starts - code_offsets[trees.tree[set_nodes]]).astype(np.int64), set_offsets),
        "categories_sizes": (sizes.astype(np.int64), set_offsets),
    }
    shared = {"num_deleted": "0", "num_feature": str(model.features.count), "size_leaf_vector": "1"}
    documents: list[dict[str, Any]] = [
        {"id": index, "tree_param": {**shared, "num_nodes": str(size)}}
        for index, size in enumerate(np.diff(trees.offsets).tolist())
    ]
    for key, (array, offsets) in columns.items():
        for document, (start, stop) in zip(documents, pairwise(offsets.tolist()), strict=True):
            document[key] = array[start:stop]
    return documents


def _label_tables(model: Model) -> dict[str, Any]:
    if not (labelled := sets.labelled(model)):
        return {}
    tables, orders = zip(
        *(_label_table(labelled.get(feature, ())) for feature in range(model.features.count)), strict=True
    )
    cats = {
        "enc": list(tables),
        "feature_segments": offsets_of([len(order) for order in orders]).astype(np.int32),
        "sorted_idx": np.concatenate(orders).astype(np.int32),
    }
    return {"cats": cats}


def _label_table(labels: tuple[Label, ...]) -> tuple[dict[str, Any], list[int]]:
    """One feature's labels, and the order in which XGBoost searches them: for text, by signed bytes."""
    if labels and not isinstance(labels[0], str):
        numbers = np.array(labels, dtype=np.int64)
        return {"type": _INT64_LABELS, "values": numbers}, np.argsort(numbers).tolist()
    texts = [np.frombuffer(str(label).encode(), dtype=np.int8).tolist() for label in labels]
    table = {
        "offsets": np.array(offsets_of([len(text) for text in texts]) if texts else [], dtype=np.int32),
        "values": np.array([byte for text in texts for byte in text], dtype=np.int8),
    }
    return table, sorted(range(len(texts)), key=texts.__getitem__)


def _caveats(source: Model, copy: Model, request: Request) -> Iterator[str]:
    yield from caveats.differences(source, copy)
    if numbered := [one for one, labels in sets.labelled(copy).items() if set(map(type, labels)) == {int}]:
        names = quoted(map(source.features.name, numbered), most=caveats.MOST_LISTED)
        yield f"In a category column, the labels of {names} must have the type int64."
    if copy.trees.cover is None:
        yield "XGBoost's own SHAP values will not work: they need covers, which the source lacks."


WRITER = Writer(prepare=prepare, encode=_encode, caveats=_caveats, dropped=caveats.dropped)
