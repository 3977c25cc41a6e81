"""Write LightGBM's text model.

LightGBM adds up scalar or linear leaves, a tree for each output in each round. It tests sets of category
codes, and sends missing values and unseen labels right of them. Names lose spaces, quotes and backslashes.
Row counts are written as counts and hessians as weights, and never one as the other.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite import expand, leaves, sets
from treedump.rewrite.precision import in_float64
from treedump.schema import Floats, Ints, Outputs, Trees
from treedump.schema.arrays import index_within, offsets_of, spans
from treedump.schema.thresholds import Inputs
from treedump.schema.trees import as_pairs
from treedump.text import counted
from treedump.writers import caveats
from treedump.writers.bare import bare_ensemble
from treedump.writers.protocol import Request, Writer
from treedump.writers.text import joined, respelled

# LightGBM reads any smaller number as zero.
_ZERO_BAND = float(np.float32(1e-35))
# The bits of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ONE_OUTPUT_OBJECTIVES = {
    "identity": "regression",
    "sigmoid": "cross_entropy",
    "exp": "poisson",
    "softplus": "cross_entropy_lambda",
    "signed_square": "regression sqrt",
}


def _prepare(model: Model, inputs: Inputs | None) -> Model:
    """The model with only the splits and the layout that LightGBM has, and the same scores."""
    model = _laid_out(bare_ensemble(model, [*_ONE_OUTPUT_OBJECTIVES, "softmax"]))
    _objective(model.outputs)
    model = sets.with_unseen_right(model, unseen_is_missing=True)
    model = sets.for_booster(model, can_store=lambda labels: True)
    _require_unseen_with_missing(model)
    markers = model.features.missing_markers
    zeros = {
        feature for feature, (low, high) in markers.items() if -_ZERO_BAND <= low <= 0 <= high <= _ZERO_BAND
    }
    zeros -= {*model.trees.set_features, *model.features.fills}
    if markers.keys() - zeros:
        leaves.require_plain_leaves(model)
    model = expand.without_markers(model, keep=zeros)
    model = expand.sets_as_thresholds(model, sets.uncoded_features(model))
    return in_float64(expand.with_missing_right_of_sets(model))


def _laid_out(model: Model) -> Model:
    """The model in rounds, with its base score in the first. A sigmoid's scale stays in the objective."""
    outputs, link = model.outputs, leaves.link_of(model.outputs)
    keeps_scale = link.name == "sigmoid" and (outputs.is_binary or outputs.count > 1) and link.scale > 0
    model = leaves.summed(replace(model, outputs=replace(outputs, steps=())) if keeps_scale else model)
    if keeps_scale:
        model = replace(model, outputs=replace(model.outputs, steps=outputs.steps))
    return leaves.base_in_first_round(leaves.in_rounds(leaves.with_both_classes(model)))


def _require_unseen_with_missing(model: Model) -> None:
    trees = model.trees
    if (parted := sets.reads_any(trees, sets.labelled(model)) & trees.missing_left).any():
        name = model.features.name(trees.feature[parted.argmax()])
        raise UnsupportedError(
            f"it scores an unseen label of {name!r} differently from a missing value, "
            "and LightGBM reads both as missing"
        )


def _objective(outputs: Outputs) -> str | None:
    """The objective line that gives these outputs their link. None if they need no link."""
    (link, scale, score_scale), count = leaves.link_of(outputs), outputs.count
    if score_scale != 1:
        raise UnsupportedError(f"it multiplies its scores after the {link} link, which LightGBM cannot do")
    if link == "sigmoid" and outputs.is_binary:
        return f"binary sigmoid:{scale!r}"
    if count == 1 and link in _ONE_OUTPUT_OBJECTIVES and not outputs.is_binary:
        return _ONE_OUTPUT_OBJECTIVES[link]
    if count > 1 and link == "sigmoid":
        return f"multiclassova num_class:{count} sigmoid:{scale!r}"
    if count > 1 and link == "softmax":
        return f"multiclass num_class:{count}"
    if link == "identity":
        return None
    raise UnsupportedError(f"LightGBM has no objective with the {link} link on {counted(count, 'output')}")


def _encode(model: Model, request: Request) -> bytes:
    fields = _tree_fields(model)
    blocks = [
        f"Tree={index}\n" + "".join(f"{key}={texts[index]}\n" for key, texts in fields.items()) + "\n\n"
        for index in range(len(model.trees))
    ]
    label_lists = list(sets.labelled(model).values()) or model.features.unplaced_labels
    footer = f"end of trees\n\npandas_categorical:{json.dumps(label_lists or None)}\n"
    return "".join([_header(model), *blocks, footer]).encode()


def _header(model: Model) -> str:
    features, outputs, monotone = model.features, model.outputs, model.training.monotone
    indices = range(features.count)
    names = features.all_names() if features.has_real_names else [f"Column_{index}" for index in indices]
    # LightGBM cuts the line at each "=", and so loses one at either end of the list.
    forbidden = r'\x00-\x20"\\' + ("=" if names[0].startswith("=") or names[-1].endswith("=") else "")
    lines = {
        "version": "v3",
        "num_class": outputs.count,
        "num_tree_per_iteration": outputs.count,
        "label_index": 0,
        "max_feature_idx": features.count - 1,
        "objective": _objective(outputs),
        "feature_names": " ".join(respelled(names, forbidden)),
        "monotone_constraints": " ".join(str(monotone.get(one, 0)) for one in indices) if monotone else None,
        "feature_infos": " ".join(_feature_infos(model)),
    }
    return "tree\n" + "".join(f"{key}={value}\n" for key, value in lines.items() if value is not None) + "\n"


def _feature_infos(model: Model) -> list[str]:
    """The range of each number and the codes of each category, where they are known."""
    infos = ["none"] * model.features.count
    for feature, (low, high) in model.training.ranges.items():
        infos[feature] = f"[{float(low)!r}:{float(high)!r}]"
    nodes, values = sets.members_of(model.trees)
    codes = {feature: ["-1"] for feature in model.trees.set_features}
    for pair in np.unique(as_pairs(model.trees.feature[nodes], values)).tolist():
        feature, code = int(pair.real), int(pair.imag)
        codes[feature].append(str(code))
    for feature, labels in sets.labelled(model).items():
        codes[feature] = [str(code) for code in range(-1, len(labels))]
    return [":".join(codes[feature]) if feature in codes else info for feature, info in enumerate(infos)]


def _tree_fields(model: Model) -> dict[str, list[str]]:
    """The text of each line of a tree, for all trees. Statistics that the model lacks get no line."""
    trees = model.trees
    n_splits = np.diff(trees.offsets) // 2
    split_offsets, leaf_offsets = offsets_of(n_splits), offsets_of(n_splits + 1)
    # Splits and leaves are numbered apart, and leaf k is written as ~k.
    number = np.empty(trees.n_nodes, dtype=np.int64)
    number[trees.splits] = index_within(n_splits)
    number[trees.leaves] = ~index_within(n_splits + 1)
    threshold, set_fields = _set_fields(trees)
    value, count = leaves.node_values(trees)[:, 0], leaves.row_counts(model)
    weight = trees.cover if model.training.cover_unit == "hessian" else trees.hessian
    at_splits = {
        "split_feature": trees.feature,
        "split_gain": trees.gain,
        "threshold": threshold,
        "decision_type": _decision_types(model),
        "left_child": number[trees.left],
        "right_child": number[trees.right],
        "internal_value": value.astype(np.float32),
        "internal_weight": weight,
        "internal_count": count,
    }
    at_leaves = {"leaf_value": value, "leaf_weight": weight, "leaf_count": count}
    fields = {"num_leaves": [str(size) for size in (n_splits + 1).tolist()], **set_fields}
    for arrays, nodes, offsets in (
        (at_splits, trees.splits, split_offsets),
        (at_leaves, trees.leaves, leaf_offsets),
    ):
        fields |= {key: joined(array[nodes], offsets) for key, array in arrays.items() if array is not None}
    return fields | _linear_fields(trees, leaf_offsets) | {"shrinkage": ["1"] * len(trees)}


def _decision_types(model: Model) -> Ints:
    """Each node's `decision_type`: its kind of split, its missing side, and what counts as missing."""
    trees = model.trees
    # A feature that never missed a value in training has no missing type: NaN is then compared as zero.
    unlike_zero = sets.features_of(trees, trees.missing_left != (trees.threshold >= 0))
    never_missing = {feature for feature, saw in model.training.saw_missing.items() if not saw} - unlike_zero
    missing_type = np.select(
        [sets.reads_any(trees, model.features.missing_markers), sets.reads_any(trees, never_missing)],
        [_ZERO_IS_MISSING, 0],
        default=_NAN_IS_MISSING,
    )
    default_left = np.where(trees.missing_left, _DEFAULT_LEFT, 0)
    return np.asarray(missing_type | default_left | np.where(trees.has_set, _CATEGORICAL, 0))


def _set_fields(trees: Trees) -> tuple[Floats, dict[str, list[str]]]:
    """Each node's threshold, and the lines of each tree that hold its category sets as bits.

    At a category split, LightGBM's threshold is the number of the split's set within its tree.
    """
    set_nodes = np.flatnonzero(trees.has_set)
    n_sets = np.bincount(trees.tree[set_nodes], minlength=len(trees))
    threshold = trees.threshold.copy()
    threshold[set_nodes] = index_within(n_sets)
    fields = {"num_cat": [str(count) for count in n_sets.tolist()]}
    if not len(set_nodes):
        return threshold, fields
    nodes, codes = sets.members_of(trees)
    owner, (word, bit) = np.searchsorted(set_nodes, nodes), np.divmod(codes.astype(np.int64), 32)
    n_words = np.ones(len(set_nodes), dtype=np.int64)
    np.maximum.at(n_words, owner, word + 1)
    starts, first_set = offsets_of(n_words), offsets_of(n_sets)
    words = np.zeros(starts[-1], dtype=np.int64)
    np.bitwise_or.at(words, starts[owner] + word, 1 << bit)
    boundaries = starts[spans(first_set[:-1], n_sets + 1)] - np.repeat(starts[first_set[:-1]], n_sets + 1)
    return threshold, fields | {
        "cat_boundaries": joined(boundaries, offsets_of(n_sets + 1)),
        "cat_threshold": joined(words, starts[first_set]),
    }


def _linear_fields(trees: Trees, leaf_offsets: Ints) -> dict[str, list[str]]:
    if trees.linear is None or trees.linear_model is None:
        return {}
    linear, index = trees.linear, trees.linear_model[trees.leaves]
    n_terms = np.where(index >= 0, np.diff(linear.offsets)[index], 0)
    terms, term_offsets = spans(linear.offsets[index], n_terms), offsets_of(n_terms)[leaf_offsets]
    constant = np.where(index >= 0, linear.constant[index], trees.value[trees.leaves, 0])
    return {
        "is_linear": ["1"] * len(trees),
        "leaf_const": joined(constant, leaf_offsets),
        "num_features": joined(n_terms, leaf_offsets),
        "leaf_features": joined(linear.feature[terms], term_offsets),
        "leaf_coeff": joined(linear.coefficient[terms], term_offsets),
    }


def _caveats(source: Model, copy: Model, request: Request) -> Iterator[str]:
    yield from caveats.differences(source, copy)
    if copy.trees.count is None or not copy.trees.count.all():
        yield "LightGBM's own SHAP values will not work: they need a count of rows in every node."
    if copy.trees.gain is None:
        yield "LightGBM's own importances will be 0, as it counts only splits that have a gain."


WRITER = Writer(
    prepare=_prepare, encode=_encode, caveats=_caveats, dropped=caveats.dropped, keeps_label_lists=True
)
