"""The estimators that are made of decision trees, which compare in float32."""

import copy
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator
from sklearn.tree._tree import NODE_DTYPE, Tree

from treedump.model import Model
from treedump.rewrite import leaves
from treedump.schema import Outliers
from treedump.writers.sklearn.columns import behind_encoders, classes_of, fitted, made_up_rows

_NONE = -2  # A leaf's feature and threshold.


def estimator_of(model: Model) -> BaseEstimator:
    """The fitted estimator, or pipeline, that holds the trees of a prepared float32 model."""
    outputs = model.outputs
    if outputs.has_link("isolation"):
        return behind_encoders(model, _isolation_forest)
    if outputs.aggregation == "median":
        return behind_encoders(model, _median_vote)
    is_forest = outputs.aggregation == "mean" or (len(model.trees) == 1 and outputs.has_link("identity"))
    return behind_encoders(model, _forest if is_forest else _boosting)


def _forest(model: Model) -> BaseEstimator:
    """A forest or a single tree, of extra trees if the source was."""
    task, is_extra = _task(model), "ExtraTree" in (model.provenance.estimator or "")
    if len(model.trees) == 1:
        single = getattr(tree, ("ExtraTree" if is_extra else "DecisionTree") + task)(random_state=0)
        return _with_trees(fitted(single, model, made_up_rows(model, {})), model)[0]
    forest = getattr(ensemble, ("ExtraTrees" if is_extra else "RandomForest") + task)
    forest = fitted(forest(n_estimators=1, bootstrap=False, random_state=0), model, made_up_rows(model, {}))
    forest.estimators_ = _with_trees(forest.estimators_[0], model)
    return forest.set_params(n_estimators=len(model.trees))


def _boosting(model: Model) -> BaseEstimator:
    booster = getattr(ensemble, "GradientBoosting" + _task(model))
    booster = booster(n_estimators=1, learning_rate=1.0, random_state=0)
    fitted(booster, model, made_up_rows(model, {}))
    # The base is in the leaves, and the made-up classes are equally common. `init="zero"` would say that
    # more plainly, but the shap package refuses it.
    if not classes_of(model):
        booster.init_.constant_[:] = 0
    members = np.fromiter(_with_trees(booster.estimators_[0, 0], model), dtype=object)
    booster.estimators_ = members.reshape(-1, model.outputs.count)
    booster.n_estimators_ = len(booster.estimators_)
    booster.train_score_ = np.full(booster.n_estimators_, np.nan)
    return booster.set_params(n_estimators=booster.n_estimators_)


def _median_vote(model: Model) -> BaseEstimator:
    booster = fitted(
        ensemble.AdaBoostRegressor(n_estimators=1, random_state=0), model, made_up_rows(model, {})
    )
    booster.estimators_ = _with_trees(booster.estimators_[0], model)
    booster.estimator_weights_ = model.trees.weight.copy()
    booster.estimator_errors_ = np.full(len(model.trees), np.nan)
    return booster.set_params(n_estimators=len(model.trees))


def _isolation_forest(model: Model) -> BaseEstimator:
    trees, n_trees = model.trees, len(model.trees)
    forest = ensemble.IsolationForest(n_estimators=1, random_state=0).fit(made_up_rows(model, {}))
    forest.estimators_ = _with_trees(forest.estimators_[0], model)
    forest.estimators_features_ = forest.estimators_features_ * n_trees
    forest.max_samples_ = forest._max_samples = round(forest.estimators_[0].tree_.weighted_n_node_samples[0])
    # It scores with these two tables, whose sum less 1 is the path length that a leaf holds.
    forest._decision_path_lengths = tuple(np.split(trees.depth + 1.0, trees.roots[1:]))
    forest._average_path_length_per_tree = tuple(np.split(trees.value[:, 0] - trees.depth, trees.roots[1:]))
    if isinstance(model.outputs.decision, Outliers):
        forest.offset_ = model.outputs.decision.below
    return forest.set_params(n_estimators=n_trees)


def _task(model: Model) -> str:
    return "Classifier" if classes_of(model) else "Regressor"


def _with_trees(template: BaseEstimator, model: Model) -> list[BaseEstimator]:
    """A copy of a fitted decision tree for each of the model's trees."""
    trees, nodes, values = model.trees, _nodes(model), _values(template.tree_, model)
    make, arguments, _ = template.tree_.__reduce__()
    members = []
    for start, stop in pairwise(trees.offsets.tolist()):
        member = copy.copy(template)
        member.tree_ = make(*arguments)
        state = {"nodes": nodes[start:stop], "values": values[start:stop]}
        member.tree_.__setstate__(
            {"max_depth": int(trees.depth[stop - 1]), "node_count": stop - start, **state}
        )
        members.append(member)
    return members


def _nodes(model: Model) -> NDArray[np.void]:
    trees = model.trees
    is_split = trees.left >= 0
    rows = None if model.training.cover_unit == "hessian" else trees.cover
    fields = {
        "left_child": trees.from_root(trees.left),
        "right_child": trees.from_root(trees.right),
        "feature": np.where(is_split, trees.feature, _NONE),
        "threshold": np.where(is_split, trees.threshold, _NONE),
        "missing_go_to_left": trees.missing_left,
        "impurity": trees.impurity,
        "n_node_samples": trees.count,
        "weighted_n_node_samples": trees.count if rows is None else rows,
        "split_kind": np.where(is_split, 0, -1),  # From version 1.10.
    }
    nodes = np.zeros(trees.n_nodes, dtype=NODE_DTYPE)
    for name in NODE_DTYPE.names:
        if fields.get(name) is not None:
            nodes[name] = fields[name]
    return nodes


def _values(like: Tree, model: Model) -> NDArray[np.float64]:
    """The `value` array of scikit-learn's trees, of shape (nodes, targets, most classes of any target)."""
    is_used = np.arange(like.max_n_classes) < np.asarray(like.n_classes)[:, None]
    values = np.zeros((model.trees.n_nodes, *is_used.shape))
    values[:, is_used] = leaves.node_values(model.trees)
    return values
