"""From what a CatBoost file holds to a `Model`."""

import re
from collections.abc import Iterable
from functools import partial
from typing import TypeAlias

import msgspec
import numpy as np

from treedump.data.cityhash import category_hash
from treedump.errors import UnsupportedError, UsageError, damaged_file
from treedump.model import Model
from treedump.parsers.boosting import monotone_directions, unused_hints
from treedump.parsers.catboost.losses import RANKING, ClassParameters, outputs_of
from treedump.parsers.catboost.saved import THRESHOLD_KEY, SavedCatBoost, SavedFeature, SplitTest
from treedump.parsers.json_text import embedded
from treedump.parsers.options import Options
from treedump.parsers.ragged import refuse_trees
from treedump.parsers.record import damaged
from treedump.schema import (
    Blocker,
    Categories,
    CategorySets,
    Features,
    Outputs,
    Provenance,
    Training,
    Trees,
    build_trees,
)
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_expansion, check_limit
from treedump.text import quoted

_IMPORTANCE_NOTE = "CatBoost's default, PredictionValuesChange, is prediction_change."
_RANKING_NOTE = "For ranking, CatBoost's default needs data; its PredictionValuesChange is prediction_change."
# CatBoost spells False and True as "0" and "1". As numbers, these labels match either spelling.
_FLAGS = {category_hash(str(flag)): flag for flag in (0, 1)}


_Inputs: TypeAlias = dict[int, SavedFeature]  # By position.
_Codes: TypeAlias = dict[int, dict[int, int]]  # For each feature with one-hot tests, a code for each hash.


class _LossFunction(msgspec.Struct):
    type: str | None = None


class _TreeOptions(msgspec.Struct):
    monotone_constraints: dict[str, int] | list[int] | None = None


class _TrainingParameters(msgspec.Struct):
    loss_function: _LossFunction | None = None
    tree_learner_options: _TreeOptions | None = None


def assemble(saved: SavedCatBoost, options: Options) -> Model:
    inputs = _inputs_by_position(saved)
    tests = _used_tests(saved, inputs)
    _check_leaves(saved)
    codes = _codes(saved.tests)
    trees = _build(saved, tests, inputs, codes)
    parameters = embedded(saved.info.get("params") or {}, _TrainingParameters, "params")
    stored_loss = (parameters.loss_function or _LossFunction()).type
    loss = stored_loss or options.objective
    outputs, blockers = _outputs(saved, loss, is_hint=stored_loss is None)
    features = _features(saved, inputs, codes)
    version = re.search(r"tags/v(\d[\d.]*)", str(saved.info.get("catboost_version_info")))
    constraints = (parameters.tree_learner_options or _TreeOptions()).monotone_constraints or {}
    if isinstance(constraints, dict):
        constraints = [constraints.get(str(at), 0) for at in range(features.count if constraints else 0)]
    return Model(
        trees=trees,
        features=features,
        outputs=outputs,
        blockers=blockers,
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
            cover_unit=None if trees.cover is None else "weighted rows",
            oblivious=saved.is_oblivious,
            rounds_in_file=len(trees),
            monotone=monotone_directions(constraints, features.count, outputs.count),
            saw_missing={at: one.has_nans for at, one in inputs.items() if one.kind == "float"},
        ),
    )


def _inputs_by_position(saved: SavedCatBoost) -> _Inputs:
    inputs = {one.position: one for one in saved.inputs}
    if len(inputs) < len(saved.inputs) or min(inputs, default=0) < 0:
        raise damaged_file("its features do not each have a column of their own")
    # Unused features may have been dropped, which leaves gaps.
    count = max(inputs, default=0) + 1
    check_limit("features", count, MAX_FEATURES)
    check_expansion(f"its {count:,} features", 256 * count)
    return inputs


def _used_tests(saved: SavedCatBoost, inputs: _Inputs) -> dict[int, SplitTest]:
    """The tests that splits use, by number, provided that each reads an input feature as it is."""
    nodes = saved.nodes
    if (is_outside := (nodes.left != -1) & ((nodes.test < 0) | (nodes.test >= len(saved.tests)))).any():
        fault = f"a split is not one of the model's {len(saved.tests):,}"
        refuse_trees(is_outside, lambda _: fault, owners_of(offsets_of(nodes.sizes)))
    used = {at: saved.tests[at] for at in np.flatnonzero(np.bincount(nodes.test[nodes.left != -1])).tolist()}
    kinds = {test.kind for test in used.values()}
    if "counter" in kinds:
        raise UnsupportedError(
            f"it has counter (CTR) splits on {_names(inputs[at] for at in saved.counted)}. They compare "
            "statistics of categories and of their combinations, not a row's own values, and are not "
            "supported. A model trained with a one_hot_max_size that covers every category has none."
        )
    if "estimated" in kinds:
        sources = [one for one in saved.inputs if one.kind in ("text", "embedding")]
        raise UnsupportedError(
            f"it splits on estimates made from the text or embedding features {_names(sources)}, "
            "which are not supported."
        )
    for test in used.values():
        wanted = "float" if test.kind == "border" else "categorical"
        if test.position not in inputs or inputs[test.position].kind != wanted:
            raise damaged(f"feature {test.position}, which a split reads,", wanted)
    return used


def _names(inputs: Iterable[SavedFeature]) -> str:
    return quoted((one.name[:60] or f"f{one.position}" for one in inputs), most=10)


def _codes(tests: list[SplitTest]) -> _Codes:
    codes: _Codes = {}
    for test in tests:
        if test.kind == "one-hot":
            of_feature = codes.setdefault(test.position, {})
            of_feature.setdefault(int(test.number), len(of_feature))
    return codes


def _build(
    saved: SavedCatBoost,
    tests: dict[int, SplitTest],
    inputs: _Inputs,
    codes: _Codes,
) -> Trees:
    size = len(saved.tests) + 1
    feature, category_set = np.zeros(size, np.int32), np.full(size, -1, np.int32)
    border, missing_left = np.zeros(size, np.float32), np.zeros(size, bool)
    members: list[int] = []
    for number, test in tests.items():
        feature[number], one = test.position, inputs[test.position]
        if test.kind == "border":
            border[number], missing_left[number] = test.number, not (one.has_nans and one.nan_is_true)
        else:
            category_set[number] = len(members)
            members.append(codes[test.position][int(test.number)])

    # Both indices have been checked where they mean something, and are clipped elsewhere.
    nodes = saved.nodes
    by_test = partial(np.take, indices=nodes.test, mode="clip")
    by_leaf = partial(np.take, indices=nodes.leaf, axis=0, mode="clip")
    left, right = nodes.left, nodes.right
    if members:  # An equal category goes right in CatBoost and left in the schema.
        is_swapped = (left != -1) & by_test(category_set >= 0)
        left, right = np.where(is_swapped, right, left), np.where(is_swapped, left, right)
    trees = build_trees(
        precision="float32",
        sizes=nodes.sizes,
        left=left,
        right=right,
        feature=by_test(feature),
        threshold=by_test(border),
        missing_left=by_test(missing_left),
        value=by_leaf(saved.leaf_values),
        file_id=nodes.file_id,
        cover=by_leaf(saved.leaf_weights) if saved.leaf_weights.any() else None,
        sets=CategorySets(np.arange(len(members) + 1), np.array(members, np.float64)),
        category_set=by_test(category_set) if members else None,
        weight=np.full(len(nodes.sizes), saved.scale),
    )
    if trees.cover is not None:
        trees.sum_up(trees.cover)  # Only the leaves' weights are stored.
    return trees


def _check_leaves(saved: SavedCatBoost) -> None:
    n_leaves, width = saved.leaf_values.shape
    check_limit("outputs", width, MAX_OUTPUTS)
    if len(saved.leaf_weights) not in (0, n_leaves):
        raise damaged_file(f"it has {len(saved.leaf_weights):,} weights for {n_leaves:,} leaves")
    leaf = saved.nodes.leaf
    if (is_outside := (saved.nodes.left == -1) & ((leaf < 0) | (leaf >= n_leaves))).any():
        trees = owners_of(offsets_of(saved.nodes.sizes))
        refuse_trees(is_outside, lambda _: "a leaf's values are not in the file", trees)


def _outputs(saved: SavedCatBoost, loss: str | None, *, is_hint: bool) -> tuple[Outputs, tuple[Blocker, ...]]:
    width = saved.leaf_values.shape[1]
    if len(saved.bias) not in (0, 1, width):
        raise damaged_file(f"it has {len(saved.bias):,} biases for {width:,} outputs")
    bias = np.zeros(width) + (saved.bias or 0)
    key = "class_params" if saved.info.get("class_params") else "multiclass_params"
    classes = embedded(saved.info.get(key) or {}, ClassParameters, key)
    if (outputs := outputs_of(loss, bias, classes)) is not None:
        return outputs, _threshold_blockers(saved)
    if loss is None:
        reason = (
            'it does not name its loss, so only raw outputs are known; give it, as in objective="Logloss".'
        )
    elif is_hint:
        raise UsageError(f"{loss!r} is not a loss function of CatBoost.")
    else:
        reason = f"its loss {loss[:60]!r} is unknown, and so are its scores."
    return Outputs(base=bias), (Blocker("score", reason),)


def _features(saved: SavedCatBoost, inputs: _Inputs, codes: _Codes) -> Features:
    count = max(inputs, default=-1) + 1
    given = {at: one.name for at, one in inputs.items() if one.name and one.name != str(at)}
    names = None
    if given:
        names = tuple((inputs[at].name if at in inputs else "") or f"f{at}" for at in range(count))
    categorical = [at for at, one in inputs.items() if one.kind == "categorical"]
    categories = {at: _categories(list(codes.get(at, ())), saved.texts) for at in categorical}
    return Features(
        count=count,
        names=names,
        complete=len(inputs) == count,
        ignored=frozenset(at for at, one in inputs.items() if one.kind in ("text", "embedding")),
        categories=categories,
        rejects_missing=np.isin(np.arange(count), list(categories)) if categories else None,
    )


def _categories(hashes: list[int], texts: dict[int, str]) -> Categories:
    for known in (_FLAGS, texts):
        if hashes and all(one in known for one in hashes):
            return Categories(labels=tuple(known[one] for one in hashes))
    return Categories(labels=tuple(hashes), hashed=True)


def _threshold_blockers(saved: SavedCatBoost) -> tuple[Blocker, ...]:
    if (threshold := saved.info.get(THRESHOLD_KEY)) is None:
        return ()
    return (
        Blocker(
            "label", f"it labels rows at a probability of {threshold!s:.30}; compare its scores with that."
        ),
    )
