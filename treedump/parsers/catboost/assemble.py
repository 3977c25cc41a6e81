"""From what a CatBoost file holds to a `Model`."""

import math
import re
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from treedump.errors import UsageError, damaged_file
from treedump.model import Model
from treedump.parsers.boosting import monotone_directions, unused_hints
from treedump.parsers.catboost.features import CatBoostFeatures, read_features
from treedump.parsers.catboost.losses import RANKING, ClassParameters, outputs_of
from treedump.parsers.catboost.oblivious import build_in_parts
from treedump.parsers.catboost.saved import (
    THRESHOLD_KEY,
    CatBoostNodes,
    ObliviousLevels,
    SavedCatBoost,
    SplitTest,
)
from treedump.parsers.json_text import embedded
from treedump.parsers.options import Options
from treedump.parsers.ragged import refuse_trees
from treedump.schema import Blocker, CategorySets, Outputs, Provenance, Training, Trees, build_trees
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.decisions import Threshold
from treedump.schema.limits import MAX_OUTPUTS, check_limit
from treedump.schema.thresholds import widen
from treedump.text import quoted

_IMPORTANCE_NOTE = "CatBoost's default, PredictionValuesChange, is prediction_change."
_RANKING_NOTE = "For ranking, CatBoost's default needs data; its PredictionValuesChange is prediction_change."


class _LossFunction(msgspec.Struct):
    type: str | None = None


class _TreeOptions(msgspec.Struct):
    monotone_constraints: dict[str, int] | list[int] | None = None


class _CounterSetting(msgspec.Struct):
    ctr_type: str = ""
    target_binarization: object = None


class _CounterOptions(msgspec.Struct):
    one_hot_max_size: int | None = None
    simple_ctrs: list[_CounterSetting] = []
    combinations_ctrs: list[_CounterSetting] = []
    per_feature_ctrs: dict[str, list[_CounterSetting]] = {}


class _TrainingParameters(msgspec.Struct):
    cat_feature_params: _CounterOptions | None = None
    loss_function: _LossFunction | None = None
    tree_learner_options: _TreeOptions | None = None


def assemble(saved: SavedCatBoost, options: Options) -> Model:
    """Return the model that a CatBoost file describes, with its features, trees and loss."""
    tests = _used_tests(saved)
    _check_leaves(saved)
    parameters = embedded(saved.info.get("params") or {}, _TrainingParameters, "params")
    most_one_hot = (parameters.cat_feature_params or _CounterOptions()).one_hot_max_size
    read = read_features(saved, tests.values(), options.feature_names or (), most_one_hot)
    features, trees = read.features, _build(saved, tests, read)
    # A sum of models has no parameters, but keeps the loss that its parts share.
    of_sum = embedded(saved.info.get("loss_function") or {}, _LossFunction, "loss_function")
    stored_loss = (parameters.loss_function or of_sum).type
    loss = stored_loss or options.objective
    outputs, blockers = _outputs(saved, loss, is_hint=stored_loss is None)
    version = re.search(r"tags/v(\d[\d.]*)", str(saved.info.get("catboost_version_info")))
    constraints = (parameters.tree_learner_options or _TreeOptions()).monotone_constraints or {}
    if isinstance(constraints, dict):
        constraints = [constraints.get(str(at), 0) for at in range(features.count if constraints else 0)]
    return Model(
        trees=trees,
        features=features,
        outputs=outputs,
        blockers=(*_estimate_blockers(saved, read), *_lost_table_blockers(saved, parameters), *blockers),
        provenance=Provenance(
            library="CatBoost",
            format=saved.format,
            version=version[1] if version else None,
            estimator="CatBoost",
            objective=loss,
            notes=tuple(unused_hints(options, needs_objective=not stored_loss)),
            default_importance="prediction_change",
            default_importance_note=_RANKING_NOTE if loss in RANKING else _IMPORTANCE_NOTE,
        ),
        training=Training(
            cover_unit="weighted rows" if saved.leaf_weights.any() else None,
            oblivious=isinstance(saved.nodes, ObliviousLevels),
            rounds_in_file=len(trees),
            monotone=monotone_directions(constraints, features.count, outputs.count),
            saw_missing={at: one.has_nans for at, one in read.inputs.items() if one.kind == "float"},
        ),
    )


def _used_tests(saved: SavedCatBoost) -> dict[int, SplitTest]:
    """The tests that splits make, by number."""
    nodes = saved.nodes
    if isinstance(nodes, ObliviousLevels):
        numbers, tree = nodes.tests, owners_of(offsets_of(nodes.depths))
    else:
        numbers, tree = nodes.test[nodes.left != -1], owners_of(offsets_of(nodes.sizes))[nodes.left != -1]
    is_outside = (numbers < 0) | (numbers >= len(saved.tests))
    refuse_trees(is_outside, lambda _: f"a split is not one of the model's {len(saved.tests):,}", tree)
    used = {at: saved.tests[at] for at in np.flatnonzero(np.bincount(numbers)).tolist()}
    if any(math.isnan(test.number) for test in used.values()):
        raise damaged_file("a split's border is not a number")
    return used


def _estimate_blockers(saved: SavedCatBoost, read: CatBoostFeatures) -> list[Blocker]:
    sources = sorted({saved.estimates[number] for kind, number in read.derived if kind == "estimated"})
    reason = (
        f"it splits on estimates made from the text or embedding features "
        f"{quoted(map(read.features.name, sources), most=10)}, which treedump does not compute. "
        "To score rows, use CatBoost."
    )
    return [Blocker("leaf", reason)] if sources else []


def _lost_table_blockers(saved: SavedCatBoost, parameters: _TrainingParameters) -> list[Blocker]:
    """JSON names a table by its type and combination alone, so it keeps one of those that share them."""
    options = parameters.cat_feature_params or _CounterOptions()
    kinds = {counter.table.kind for counter in saved.counters if saved.format == "JSON"}
    for settings in (options.simple_ctrs, options.combinations_ctrs, *options.per_feature_ctrs.values()):
        for kind in sorted(kinds):
            if len({repr(one.target_binarization) for one in settings if one.ctr_type == kind}) > 1:
                reason = f"its target statistics (CTRs) of the type {kind} bin the target in several ways, "
                reason += "but JSON keeps only one."
                return [Blocker("leaf", f"{reason} Use the .cbm file.")]
    return []


def _build(saved: SavedCatBoost, tests: dict[int, SplitTest], read: CatBoostFeatures) -> Trees:
    """Return the trees. Each of `tests` is translated once, into tables that its splits then index."""
    size = len(saved.tests) + 1
    feature, category_set = np.zeros(size, np.int32), np.full(size, -1, np.int32)
    border, missing_left = np.zeros(size, np.float32), np.zeros(size, bool)
    members: list[int] = []
    for number, test in tests.items():
        feature[number] = read.derived.get((test.kind, test.position), test.position)
        if test.kind == "one-hot":
            category_set[number] = len(members)
            members.append(read.codes[test.position][int(test.number)])
        else:
            border[number] = test.number
        missing_left[number] = test.kind != "border" or not read.inputs[test.position].nan_exceeds_borders
    # Counters need the rows' hashes, which float32 cannot hold. Their own values are float32 already.
    is_wide = any(categories.keeps_hash for categories in read.features.categories.values())
    threshold = np.where(feature < read.features.count, widen(border), border) if is_wide else border

    has_weights = saved.leaf_weights.any()

    def build(nodes: CatBoostNodes) -> Trees:
        # Both indices have been checked where they mean something, and are clipped elsewhere.
        by_test = partial(np.take, indices=nodes.test, mode="clip")
        by_leaf = partial(np.take, indices=nodes.leaf, axis=0, mode="clip")
        return build_trees(
            precision="float64" if is_wide else "float32",
            sizes=nodes.sizes,
            left=nodes.left,
            right=nodes.right,
            swapped=by_test(category_set >= 0) if members else None,  # An equal category goes right.
            feature=by_test(feature),
            threshold=by_test(threshold),
            missing_left=by_test(missing_left),
            value=by_leaf(saved.leaf_values),
            file_id=nodes.file_id,
            cover=by_leaf(saved.leaf_weights) if has_weights else None,
            sets=CategorySets(np.arange(len(members) + 1), np.array(members, np.float64)),
            category_set=by_test(category_set) if members else None,
            weight=np.full(len(nodes.sizes), saved.scale),
        )

    if isinstance(saved.nodes, ObliviousLevels):
        return build_in_parts(saved.nodes, saved.leaf_values.shape[1], build)
    trees = build(saved.nodes)
    if trees.cover is not None:
        trees.sum_up(trees.cover)  # Only the leaves' weights are stored.
    return trees


def _check_leaves(saved: SavedCatBoost) -> None:
    n_leaves, width = saved.leaf_values.shape
    check_limit("outputs", width, MAX_OUTPUTS)
    if len(saved.leaf_weights) not in (0, n_leaves):
        raise damaged_file(f"it has {len(saved.leaf_weights):,} weights for {n_leaves:,} leaves")
    if isinstance(saved.nodes, ObliviousLevels):  # A part that is built would not know a tree's number.
        if not np.isfinite(saved.leaf_values).all() or not np.isfinite(saved.leaf_weights).all():
            raise damaged_file("a leaf's value or weight is not finite")
        return
    leaf = saved.nodes.leaf
    if (is_outside := (saved.nodes.left == -1) & ((leaf < 0) | (leaf >= n_leaves))).any():
        trees = owners_of(offsets_of(saved.nodes.sizes))
        refuse_trees(is_outside, lambda _: "a leaf's values are not in the file", trees)


def _outputs(saved: SavedCatBoost, loss: str | None, *, is_hint: bool) -> tuple[Outputs, tuple[Blocker, ...]]:
    """Return the outputs for a loss, and a blocker if the loss is absent or unknown."""
    width = saved.leaf_values.shape[1]
    if len(saved.bias) not in (0, 1, width):
        raise damaged_file(f"it has {len(saved.bias):,} biases for {width:,} outputs")
    bias = np.zeros(width) + (saved.bias or 0)
    key = "class_params" if saved.info.get("class_params") else "multiclass_params"
    classes = embedded(saved.info.get(key) or {}, ClassParameters, key)
    if (outputs := outputs_of(loss, bias, classes)) is not None:
        return _with_threshold(outputs, saved), ()
    if loss is None:
        reason = (
            "it does not name its loss, so only raw outputs are known. Give the loss, as in "
            '--objective Logloss (objective="Logloss" in Python).'
        )
    elif is_hint:
        raise UsageError(f"{loss!r} is not a loss function of CatBoost.")
    else:
        reason = f"treedump does not know its loss {loss[:60]!r}, so only raw outputs are known."
    return Outputs(base=bias), (Blocker("score", reason),)


def _with_threshold(outputs: Outputs, saved: SavedCatBoost) -> Outputs:
    """`set_probability_threshold` moves the labels of two classes, and nothing else."""
    if (stored := saved.info.get(THRESHOLD_KEY)) is None or not outputs.is_binary:
        return outputs
    threshold = embedded(stored, float, THRESHOLD_KEY)
    if not 0 <= threshold <= 1:
        raise damaged_file(f"its {THRESHOLD_KEY} is {threshold}")
    return replace(outputs, decision=Threshold(threshold))
