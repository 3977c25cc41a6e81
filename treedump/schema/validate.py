"""Check that a model's parts fit each other. `build_trees` has checked the trees among themselves."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from treedump.errors import ModelFileError, damaged_file
from treedump.schema.arrays import Flags, Floats, Ints
from treedump.schema.decisions import ClassThresholds, Threshold
from treedump.schema.features import Features
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit
from treedump.schema.node_values import tree_scales
from treedump.schema.output_steps import width_after
from treedump.schema.outputs import Outputs
from treedump.schema.provenance import Training
from treedump.schema.thresholds import cast
from treedump.schema.trees import Trees
from treedump.text import counted


def validate(trees: Trees, features: Features, outputs: Outputs, training: Training) -> None:
    """Raise ModelFileError unless the trees, features, outputs and training facts fit each other."""
    _check_features(features, training)
    _check_outputs(outputs, trees)
    _refuse_nodes(
        trees,
        trees.feature >= features.total,
        f"its feature is beyond the model's {counted(features.total, 'feature')}",
    )
    if trees.linear is not None:
        _require((trees.linear.feature < features.total).all(), "a linear leaf reads a feature past the last")
    encoding = features.encoding
    _require(
        (trees.encoded_column is None) == (encoding is None), "the encoded columns are only half recorded"
    )
    if trees.encoded_column is not None and encoding is not None:
        is_outside = (trees.left >= 0) & (
            (trees.encoded_column < 0) | (trees.encoded_column >= len(encoding.names))
        )
        _refuse_nodes(trees, is_outside, "its encoded column does not exist")
    if trees.class_shares is not None:
        n_classes = sum(map(len, outputs.classes))
        _require(trees.class_shares.shape[1] == n_classes, "the class shares do not match the classes")


def validate_members(members: Sequence[tuple[Trees, Outputs]], trees: Trees, outputs: Outputs) -> None:
    """Raise ModelFileError unless the joined `trees`, which analysis reads, agree with the members."""
    if not members:
        _require(outputs.aggregation != "mixed", "it has no members to say how its trees combine")
        return
    aggregation = "sum" if all(own.is_additive for _, own in members) else "mixed"
    base = np.concatenate([own.base for _, own in members])
    fits = outputs.aggregation == aggregation and np.array_equal(outputs.base, base)
    _require(fits, "its raw outputs are not those of its members")
    for part, whole in zip(
        zip(*(_outline(*member) for member in members), strict=True), _outline(trees, outputs), strict=True
    ):
        joined = np.concatenate(part)
        is_same = joined.shape == whole.shape and np.allclose(joined, whole, 1e-9, 0, equal_nan=True)
        _require(is_same, "its trees are not those of its members")


def _outline(trees: Trees, outputs: Outputs) -> tuple[Floats | Ints | Flags, ...]:
    """What joining must not change: the trees' sizes, the splits, and how much each leaf adds."""
    scales = tree_scales(trees, outputs) if outputs.is_additive else trees.weight[:, None]
    added = np.abs(trees.value[trees.leaves] * scales[trees.tree[trees.leaves]]).sum(axis=1)
    return np.diff(trees.offsets), trees.feature, trees.missing_left, cast(trees.threshold, "float32"), added


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise damaged_file(fault)


def _refuse_nodes(trees: Trees, faulty: Flags, fault: str) -> None:
    if faulty.any():
        node = faulty.argmax()
        raise damaged_file(f"tree {trees.tree[node]}, node {trees.file_id[node]}: {fault}")


def _check_features(features: Features, training: Training) -> None:
    count = features.count
    check_limit("features", count, MAX_FEATURES)
    if (names := features.names) is not None:
        _require(len(names) == count, f"there are {count} features but {len(names)} names")
        _require(set(map(type, names)) <= {str}, "a feature's name is not text")
        if len(set(names)) < count:
            raise ModelFileError(
                f"two features are named {Counter(names).most_common(1)[0][0]!r}; "
                "give distinct names with --feature-names (feature_names= in Python)."
            )
    if fault := features.derivation_fault():
        raise damaged_file(fault)
    for flags in (features.rejects_missing, features.rejects_infinity):
        _require(flags is None or flags.shape == (count,), "the input rules do not match the features")
    by_feature = (
        features.categories,
        features.missing_markers,
        features.missing_codes,
        features.fills,
        features.ignored,
        features.scalings,
        features.rejects_none,
        features.none_is_unseen,
        features.needs_none,
        features.defaults,
    )
    for indices in (*by_feature, training.monotone, training.ranges, training.saw_missing):
        _require(all(0 <= index < count for index in indices), "a setting names a feature past the last")
    for index, categories in features.categories.items():
        labels = categories.labels or ()
        _require(len(set(labels)) == len(labels), f"feature {features.name(index)!r} repeats a category")
    if (encoding := features.encoding) is not None:
        is_inside = (encoding.feature >= 0) & (encoding.feature < features.total)
        _require(
            is_inside.shape == (len(encoding.names),) and is_inside.all(), "an encoded column has no source"
        )


def _check_outputs(outputs: Outputs, trees: Trees) -> None:
    _require(outputs.base.ndim == 1 and outputs.count > 0, "the model has no outputs")
    check_limit("outputs", outputs.count, MAX_OUTPUTS)
    _require(np.isfinite(outputs.base).all(), "the base score is not finite")
    try:
        width, n_calibrated = outputs.width, width_after(outputs.calibration, 1)
    except ValueError as error:
        raise damaged_file(f"{error}") from None
    _require(len(outputs.names) in (0, outputs.count), "the names of the raw outputs do not match them")
    sizes = [len(labels) for labels in outputs.classes]
    _require(
        not outputs.calibration or (sizes == [2] and n_calibrated == 1),
        "its calibration is not of two classes",
    )
    if isinstance(decision := outputs.decision, ClassThresholds):
        fits = sizes == [len(decision.values)] and all(value >= 0 for value in decision.values)
        _require(fits, "it does not have a threshold of 0 or more for each class")
    if isinstance(decision, Threshold):
        is_between_two = set(sizes) == {2} and decision.positive in (0, 1)
        _require(is_between_two and not np.isnan(decision.value), "its threshold does not part two classes")
    is_outside = (trees.output < 0) | (trees.output > outputs.count - trees.width)
    _require(
        not is_outside.any(),
        f"tree {is_outside.argmax()} feeds an output beyond the model's {counted(outputs.count, 'output')}",
    )
    _require(trees.round.min() >= 0, "a tree's round is negative")
    _require(all(outputs.classes), "it has a target without classes")
    n_classes = sum(map(len, outputs.classes))
    _require(
        n_classes in (0, width) or outputs.implies_first_class or outputs.is_multilabel,
        f"there are {n_classes} class labels for {width} outputs",
    )
    if outputs.aggregation in ("mean", "median"):
        _require(trees.weight.min() >= 0 < trees.weight.sum(), "the weights of the trees cannot be averaged")
