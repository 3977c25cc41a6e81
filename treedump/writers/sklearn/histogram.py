"""Histogram gradient boosting, which compares in float64 and knows missing values and categories."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from sklearn._loss.loss import HalfMultinomialLoss
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

from treedump.model import Model
from treedump.rewrite import leaves, sets
from treedump.schema import Features, Ints, Label, Trees
from treedump.schema.arrays import offsets_of
from treedump.writers.sklearn import columns

_MAX_CATEGORIES = 255
_BITSET_WORDS = 8


def estimator_of(model: Model) -> BaseEstimator:
    """The fitted booster, or pipeline, that holds the trees of a prepared float64 model.

    The booster reads categories itself if they fit its bins and unseen labels go with missing values.
    Otherwise encoders stand before it.
    """
    trees, features = model.trees, model.features
    labels = _codes_in_sets(model) | sets.labelled(model)
    fits = all(0 < len(known) <= _MAX_CATEGORIES for known in labels.values())
    on_labels, is_set = sets.reads_any(trees, labels), trees.has_set
    has_only_such_sets = (on_labels == is_set).all() and not trees.missing_left[is_set].any()
    if fits and has_only_such_sets and not features.ignored:
        return _booster(model, labels)
    return columns.behind_encoders(model, lambda encoded: _booster(encoded, {}))


def _codes_in_sets(model: Model) -> dict[int, tuple[Label, ...]]:
    """Every code up to the largest in a set, for each feature that has sets and no labels."""
    trees = model.trees
    nodes, codes = sets.members_of(trees)
    largest = np.zeros(model.features.count)
    np.maximum.at(largest, trees.feature[nodes], np.minimum(codes, _MAX_CATEGORIES))
    return {one: tuple(range(int(largest[one]) + 1)) for one in trees.set_features}


def _booster(model: Model, labels: columns.Labels) -> BaseEstimator:
    outputs, categorical = model.outputs, sorted(labels)
    if columns.classes_of(model):
        booster = HistGradientBoostingClassifier()
    else:
        booster = HistGradientBoostingRegressor("poisson" if outputs.has_link("exp") else "squared_error")
    booster.set_params(
        max_iter=1, early_stopping=False, categorical_features=categorical or None, random_state=0
    )
    rows = columns.made_up_rows(model, labels)
    if categorical:
        columns.fitted(booster, model, rows)
    else:
        _widen(columns.fitted(booster, model, np.zeros((len(rows), 1))), model.features)
    if outputs.has_link("softmax") and outputs.count == 2:
        booster._loss, booster.n_trees_per_iteration_ = HalfMultinomialLoss(n_classes=2), 2
    trees = model.trees
    if categorical:
        # Its own encoder sorts the labels, and puts the columns that have them first.
        known = booster._preprocessor.named_transformers_["encoder"].categories_
        pairs = zip(categorical, known, strict=True)
        trees = sets.recoded(trees, {one: columns.positions(labels[one], own.tolist()) for one, own in pairs})
        column = np.argsort(np.argsort(~booster.is_categorical_, kind="stable"))
        trees = replace(trees, feature=column[trees.feature])
    predictors = _predictors(trees, leaves.row_counts(model))
    booster._predictors = [
        predictors[start : start + outputs.count] for start in range(0, len(trees), outputs.count)
    ]
    booster._baseline_prediction = np.array([outputs.base], dtype=np.float64)
    return booster.set_params(max_iter=len(booster._predictors))


def _widen(booster: BaseEstimator, features: Features) -> None:
    """Give a booster that was fitted on one column of zeros the state of one that saw all the features.

    A real fit bins each column in a Python loop, which for thousands takes longer than all else in `save`.
    """
    bins = booster._bin_mapper
    booster.n_features_in_ = booster._n_features = features.count
    if features.has_real_names:
        booster.feature_names_in_ = np.array(features.all_names(), dtype=object)
    bins.bin_thresholds_ *= features.count
    bins.is_categorical_ = bins.is_categorical_.repeat(features.count)
    bins.n_bins_non_missing_ = bins.n_bins_non_missing_.repeat(features.count)


def _predictors(trees: Trees, counts: Ints | None) -> list[TreePredictor]:
    is_split, is_set, first = trees.left >= 0, trees.has_set, trees.roots[trees.tree]
    sets_before = offsets_of(is_set.astype(np.intp))
    nodes = np.zeros(trees.n_nodes, dtype=PREDICTOR_RECORD_DTYPE)
    fields = {
        "value": leaves.node_values(trees)[:, 0],
        "count": 0 if counts is None else counts,
        "feature_idx": np.where(is_split, trees.feature, 0),
        "num_threshold": np.where(is_split & ~is_set, trees.threshold, 0),
        "missing_go_to_left": trees.missing_left,
        "left": trees.from_root(trees.left, 0),
        "right": trees.from_root(trees.right, 0),
        "gain": 0 if trees.gain is None else trees.gain,
        "depth": trees.depth,
        "is_leaf": ~is_split,
        "is_categorical": is_set,
        "bitset_idx": np.where(is_set, sets_before[:-1] - sets_before[first], 0),
    }
    for name, values in fields.items():
        nodes[name] = values
    owners, codes = sets.members_of(trees)
    word, bit = np.divmod(codes.astype(np.uint32), 32)
    bitsets = np.zeros((sets_before[-1], _BITSET_WORDS), dtype=np.uint32)
    np.bitwise_or.at(bitsets, (sets_before[owners], word), np.uint32(1) << bit)
    predictors = []
    for start, stop in pairwise(trees.offsets.tolist()):
        own = bitsets[sets_before[start] : sets_before[stop]]
        predictors.append(TreePredictor(nodes[start:stop], own, own))
    return predictors
