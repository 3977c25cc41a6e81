"""Read HistGradientBoostingClassifier and Regressor, which have trees of their own kind."""

from dataclasses import replace
from typing import Any

import numpy as np

from treedump.errors import damaged_file
from treedump.model import Model
from treedump.parsers.boosting import recorded
from treedump.parsers.ragged import by_feature
from treedump.parsers.record import Record, checked_array, damaged
from treedump.parsers.sklearn.inputs import (
    classes_of,
    encoded_categories,
    feature_count,
    features_of,
    monotone_of,
    word_of,
)
from treedump.parsers.sklearn.losses import link_of
from treedump.parsers.sklearn.node_tables import (
    bits_of,
    check_reuse,
    join_nodes,
    set_arguments,
    trees_by_round,
)
from treedump.parsers.sklearn.release import SklearnVersion, provenance_of, version_of
from treedump.schema import (
    Categories,
    Drift,
    Features,
    Floats,
    Ints,
    Outputs,
    Training,
    Trees,
    build_trees,
    link_steps,
)
from treedump.schema.arrays import offsets_of, owners_of

_FIELDS = frozenset(
    {"value", "count", "feature_idx", "threshold", "num_threshold", "missing_go_to_left", "left", "right"}
    | {"gain", "depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"}
)
_NEGATIVE = (-np.inf, -float(np.finfo(np.float64).smallest_subnormal))
_DRIFT = Drift(
    "scikit-learn 1.10 cannot predict with this file: the estimator's private parts have changed.",
    changes_scores=False,
)


def parse_histogram_boosting(booster: Record) -> Model:
    """Read the booster, with the categories that it encodes itself."""
    version = version_of(booster)
    features, column_order = _features(booster, version)
    base = booster.array("_baseline_prediction", shape=None).astype(np.float64).ravel()
    link, link_scale = link_of(booster, len(base))
    loss = word_of(booster, "loss")
    return Model(
        trees=_trees(booster, len(base), column_order),
        features=features,
        outputs=Outputs(base=base, steps=link_steps(link, link_scale), classes=classes_of(booster)),
        provenance=provenance_of(booster, objective=loss, drift=(_DRIFT,) if version < (1, 9) else ()),
        training=Training(
            cover_unit="rows",
            gain_unit=f"scikit-learn's gain in {loss or 'a custom loss'}",
            monotone=monotone_of(booster, features),
        ),
    )


def _features(booster: Record, version: SklearnVersion) -> tuple[Features, Ints | None]:
    """The features and, if the booster reorders its columns, the caller's feature for each of them."""
    count, is_strict = feature_count(booster), version < (0, 22)
    features = features_of(booster, count, {}, rejects_missing=is_strict, rejects_infinity=is_strict)
    if booster.get("is_categorical_") is None:
        return features, None
    is_categorical = booster.array("is_categorical_", "flags", (count,))
    if (preprocessor := booster.record("_preprocessor", None)) is not None:
        # From 1.4 the estimator encodes labels itself, and moves their columns to the front.
        categories = encoded_categories(booster, _encoder_of(preprocessor))
        return replace(features, categories=categories), np.argsort(~is_categorical, kind="stable")
    coded = np.flatnonzero(is_categorical).tolist()
    return replace(
        features,
        categories=dict.fromkeys(coded, Categories(rounding="byte")),
        missing_markers=dict.fromkeys(coded, _NEGATIVE) if version >= (1, 2) else {},
        rejects_infinity=is_categorical,  # Which byte that becomes depends on the processor.
    ), None


def _encoder_of(preprocessor: Record) -> Record:
    for transformer in preprocessor.sequence("transformers_", object):
        match transformer:
            case (str("encoder"), Record() as encoder, _):
                return encoder
    raise damaged(preprocessor.naming("transformers_"), "a list with an encoder")


def _trees(booster: Record, n_outputs: int, column_order: Ints | None) -> Trees:
    predictors, per_round = trees_by_round(booster, "_predictors")
    if per_round != n_outputs:
        raise damaged_file(f"a round does not have {n_outputs} trees, one per output")
    nodes, sizes = join_nodes([predictor["nodes"] for predictor in predictors], _FIELDS)
    is_leaf = nodes.array("is_leaf") != 0
    column = np.where(is_leaf, 0, nodes.array("feature_idx", "integers"))
    if len(unknown := column[(column < 0) | (column >= feature_count(booster))]):
        raise damaged_file(f"a split reads feature {unknown[0]}, which does not exist")
    splits: dict[str, Any] = {
        "left": np.where(is_leaf, -1, nodes.array("left", "integers").astype(np.int64)),
        "right": nodes.array("right", "integers").astype(np.int64),
        "missing_left": nodes.array("missing_go_to_left", default=is_leaf) != 0,
    }
    if len(by_set := np.flatnonzero(~is_leaf & (nodes.array("is_categorical", default=0) != 0))):
        splits = _with_sets(splits, booster, column, by_set, _left_words(predictors, nodes, sizes, by_set))
    count, gain = recorded(nodes.array("count")), nodes.array("gain")
    rounds, output = np.divmod(np.arange(len(predictors)), n_outputs)
    return build_trees(
        precision="float64",
        sizes=sizes,
        feature=column if column_order is None else column_order[column],
        threshold=nodes["num_threshold" if "num_threshold" in nodes.state else "threshold"],
        value=nodes["value"],
        cover=count,
        count=count,
        gain=gain if is_leaf.all() or gain[~is_leaf].any() else None,
        output=output,
        round=rounds,
        **splits,
    )


def _left_words(predictors: list[Record], nodes: Record, sizes: Ints, splits: Ints) -> Ints:
    """The bit set of each category split. Every tree has its own table of them."""
    tables = [predictor.array("raw_left_cat_bitsets", "integers", (None, 8)) for predictor in predictors]
    check_reuse(tables)
    lengths = np.array([len(table) for table in tables])
    tree, row = (
        owners_of(offsets_of(sizes))[splits],
        nodes.array("bitset_idx", "integers")[splits].astype(np.int64),
    )
    if (is_outside := (row < 0) | (row >= lengths[tree])).any():
        raise damaged_file(f"tree {tree[is_outside.argmax()]} lacks a category set")
    return np.asarray(np.concatenate(tables)[offsets_of(lengths)[tree] + row])


def _with_sets(
    arrays: dict[str, Any], booster: Record, column: Ints, splits: Ints, words: Ints
) -> dict[str, Any]:
    """Add the category sets to the arguments of `build_trees`.

    scikit-learn sends a code that training never saw the way of missing values, while the schema sends it
    right. So where missing values go left, the children change places and the set is complemented.
    """
    blocks, goes_left, swapped = [], bits_of(words), np.zeros(len(column), dtype=bool)
    has_raw_codes = booster.get("_preprocessor") is None  # An encoder lets no unseen code through.
    for feature, group in by_feature(np.arange(len(splits)), column[splits]):
        nodes, members = splits[group], goes_left[group]
        if has_raw_codes:
            is_known = np.isin(np.arange(256), _seen_codes(booster.record("_bin_mapper"), feature))
            # Where missing values go left, the children change places.
            is_turned = arrays["missing_left"][nodes]
            members[is_turned] = is_known & ~members[is_turned]
            swapped[nodes] = is_turned
        blocks.append((nodes, members))
    return arrays | set_arguments(len(column), blocks) | {"swapped": swapped}


def _seen_codes(mapper: Record, feature: int) -> Floats:
    thresholds = mapper.typed("bin_thresholds_", list)
    codes = thresholds[feature] if feature < len(thresholds) else None
    return checked_array(codes, "numbers", (None,), f"an item in {mapper.naming('bin_thresholds_')}")
