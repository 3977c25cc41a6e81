"""Check that a model's parts fit each other. `build_trees` has checked the trees among themselves."""

import math
from collections import Counter

import numpy as np

from treedump.errors import ModelFileError
from treedump.schema.arrays import Flags
from treedump.schema.features import Features
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit
from treedump.schema.outputs import Outputs
from treedump.schema.provenance import Training
from treedump.schema.trees import Trees


def validate(trees: Trees, features: Features, outputs: Outputs, training: Training) -> None:
    _check_features(features, training)
    _check_outputs(outputs, trees)
    _refuse_nodes(trees, trees.feature >= features.total, f"its feature is not one of the {features.total}")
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


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise ModelFileError(f"{fault}. The file is damaged.")


def _refuse_nodes(trees: Trees, faulty: Flags, fault: str) -> None:
    if faulty.any():
        node = faulty.argmax()
        _require(False, f"tree {trees.tree[node]}, node {trees.file_id[node]}: {fault}")


def _check_features(features: Features, training: Training) -> None:
    count = features.count
    check_limit("features", count, MAX_FEATURES)
    if (names := features.names) is not None:
        _require(len(names) == count, f"there are {count} features but {len(names)} names")
        _require(set(map(type, names)) <= {str}, "a feature's name is not text")
        if len(set(names)) < count:
            raise ModelFileError(
                f"two features are named {Counter(names).most_common(1)[0][0]!r}; "
                "give distinct names with feature_names."
            )
    for flags in (features.rejects_missing, features.rejects_infinity):
        _require(flags is None or flags.shape == (count,), "the input rules do not match the features")
    by_feature = (
        features.categories,
        features.missing_markers,
        features.fills,
        features.ignored,
        features.scalings,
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
        width = outputs.width
    except ValueError as error:
        raise ModelFileError(f"{error}. The file is damaged.") from None
    link = outputs.plain_link
    _require(
        not link or math.isfinite(link.scale * link.score_scale), "the scale of the scores is not finite"
    )
    is_outside = (trees.output < 0) | (trees.output > outputs.count - trees.width)
    _require(
        not is_outside.any(),
        f"tree {is_outside.argmax()} feeds an output that is not one of the {outputs.count}",
    )
    _require(trees.round.min() >= 0, "a tree's round is negative")
    n_classes = sum(map(len, outputs.classes))
    _require(
        n_classes in (0, width) or outputs.implies_first_class or outputs.is_multilabel,
        f"there are {n_classes} class labels for {width} outputs",
    )
    if outputs.aggregation in ("mean", "median"):
        _require(trees.weight.min() >= 0 < trees.weight.sum(), "the weights of the trees cannot be averaged")
