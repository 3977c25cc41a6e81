"""HistGradientBoostingClassifier and HistGradientBoostingRegressor, which have trees of their own kind."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.errors import ModelFileError
from treedump.model import Model
from treedump.parsers.record import Record
from treedump.parsers.sklearn.inputs import (
    classes_of,
    encoded_categories,
    feature_count,
    features_of,
    monotone_of,
)
from treedump.parsers.sklearn.losses import link_of
from treedump.parsers.sklearn.release import Version, provenance_of, version_of
from treedump.parsers.sklearn.tables import SetCollector, bits_of, by_feature, check_reuse, join_nodes
from treedump.schema import (
    Categories,
    Drift,
    Features,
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
    version = version_of(booster)
    features, column_order = _features(booster, version)
    base = np.array(booster["_baseline_prediction"], dtype=np.float64).ravel()
    link, link_scale = link_of(booster, len(base))
    loss = booster.get("loss")
    return Model(
        trees=_trees(booster, len(base), column_order),
        features=features,
        outputs=Outputs(base=base, steps=link_steps(link, link_scale), classes=classes_of(booster)),
        provenance=provenance_of(booster, objective=loss, drift=(_DRIFT,) if version < (1, 9) else ()),
        training=Training(
            cover_unit="rows",
            gain_unit=f"scikit-learn's gain in {loss if isinstance(loss, str) else 'a custom loss'}",
            monotone=monotone_of(booster, features),
        ),
    )


def _features(booster: Record, version: Version) -> tuple[Features, Ints | None]:
    """Also gives the caller's feature for each column that the trees count, if the two differ."""
    count, is_strict = feature_count(booster), version < (0, 22)
    features = features_of(booster, count, {}, rejects_missing=is_strict, rejects_infinity=is_strict)
    if booster.get("is_categorical_") is None:
        return features, None
    is_categorical = np.asarray(booster["is_categorical_"], dtype=bool)
    if (preprocessor := booster.get("_preprocessor")) is not None:
        # From 1.4 the estimator encodes labels itself, and moves their columns to the front.
        encoder = {name: step for name, step, _ in preprocessor["transformers_"]}["encoder"]
        categories = encoded_categories(booster, encoder)
        return replace(features, categories=categories), np.argsort(~is_categorical, kind="stable")
    coded = np.flatnonzero(is_categorical).tolist()
    return replace(
        features,
        categories=dict.fromkeys(coded, Categories(rounding="byte")),
        missing_markers=dict.fromkeys(coded, _NEGATIVE) if version >= (1, 2) else {},
        rejects_infinity=is_categorical,  # Which byte that becomes depends on the processor.
    ), None


def _trees(booster: Record, n_outputs: int, column_order: Ints | None) -> Trees:
    if any(len(one_round) != n_outputs for one_round in booster["_predictors"]):
        raise ModelFileError(f"a round does not have {n_outputs} trees, one per output. The file is damaged.")
    predictors = [predictor for one_round in booster["_predictors"] for predictor in one_round]
    nodes, sizes = join_nodes([predictor["nodes"] for predictor in predictors], _FIELDS)
    fields = nodes.dtype.names or ()
    is_leaf = nodes["is_leaf"] != 0
    column = np.where(is_leaf, 0, nodes["feature_idx"])
    if (last := column.max(initial=0)) >= feature_count(booster):
        raise ModelFileError(f"a split reads feature {last}, which does not exist. The file is damaged.")
    splits = {
        "left": np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        "right": nodes["right"].astype(np.int64),
        "missing_left": nodes["missing_go_to_left"] != 0 if "missing_go_to_left" in fields else is_leaf,
    }
    if "is_categorical" in fields and (is_set := ~is_leaf & (nodes["is_categorical"] != 0)).any():
        words = _left_words(predictors, nodes, sizes, np.flatnonzero(is_set))
        splits = _with_sets(splits, booster, column, np.flatnonzero(is_set), words)
    count = nodes["count"] if nodes["count"].any() else None
    rounds, output = np.divmod(np.arange(len(predictors)), n_outputs)
    return build_trees(
        precision="float64",
        sizes=sizes,
        feature=column if column_order is None else column_order[column],
        threshold=nodes["num_threshold" if "num_threshold" in fields else "threshold"],
        value=nodes["value"],
        cover=count,
        count=count,
        gain=nodes["gain"] if is_leaf.all() or nodes["gain"][~is_leaf].any() else None,
        output=output,
        round=rounds,
        **splits,
    )


def _left_words(predictors: list[Record], nodes: NDArray[np.void], sizes: Ints, splits: Ints) -> Ints:
    """The bit set of each category split. Every tree has its own table of them."""
    tables = [predictor["raw_left_cat_bitsets"] for predictor in predictors]
    check_reuse(tables)
    lengths = np.array([len(table) for table in tables])
    tree, row = owners_of(offsets_of(sizes))[splits], nodes["bitset_idx"][splits].astype(np.int64)
    if (is_outside := (row < 0) | (row >= lengths[tree])).any():
        raise ModelFileError(f"tree {tree[is_outside.argmax()]} lacks a category set. The file is damaged.")
    return np.asarray(np.concatenate(tables)[offsets_of(lengths)[tree] + row])


def _with_sets(
    arrays: dict[str, Any], booster: Record, column: Ints, splits: Ints, words: Ints
) -> dict[str, Any]:
    """A code that training never saw goes the way of missing values, while the schema sends it right."""
    sets, goes_left = SetCollector(len(column)), bits_of(words)
    has_raw_codes = booster.get("_preprocessor") is None  # An encoder lets no unseen code through.
    for feature, group in by_feature(np.arange(len(splits)), column[splits]):
        nodes, members = splits[group], goes_left[group]
        if has_raw_codes:
            # So where they go left, the children change places.
            is_known = np.isin(np.arange(256), booster["_bin_mapper"]["bin_thresholds_"][feature])
            is_turned = arrays["missing_left"][nodes]
            members[is_turned] = is_known & ~members[is_turned]
            turned = nodes[is_turned]
            arrays["left"][turned], arrays["right"][turned] = arrays["right"][turned], arrays["left"][turned]
            arrays["missing_left"][turned] = False
        sets.add(nodes, members)
    return arrays | sets.arguments()
