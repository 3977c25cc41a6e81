"""Inference engines that serve other libraries' trees. Each gives a scorer, or None for a model it lacks."""

import tempfile
import warnings
from copy import deepcopy
from pathlib import Path

import daal4py
import numpy as np
import onnxruntime
import treelite
import ydf

import treedump
from treedump.schema.node_values import tree_scales
from treedump.schema.thresholds import round_down, step

_MOST_YDF_NODES = 100_000
"""It takes trees as Python objects, so larger models take long to hand over. It is slowest on those."""


def lowest_right(thresholds):
    """For an engine that sends a float32 right if it is at least the threshold."""
    return step(round_down(thresholds), "float32", np.inf)


def runtime_scorer(model, inputs, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin while the others are timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder:
        treedump.save(model, Path(folder, "model.onnx"), inputs=inputs)
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    names = [session.get_outputs()[-1].name]
    return lambda rows: session.run(names, {session.get_inputs()[0].name: rows})[0]


def onedal_scorer(estimator, model, threads):
    """oneDAL has no category sets, and no leaves with a share for each of many classes."""
    if model.trees.sets is not None or model.trees.width > 2:
        return None
    daal4py.daalinit(threads)
    if type(estimator).__module__.startswith("sklearn"):
        estimator = deepcopy(estimator)
        # Left as they are, the thresholds send a few rows the wrong way in oneDAL.
        for member in getattr(estimator, "estimators_", ()):
            member.tree_.threshold[:] = lowest_right(member.tree_.threshold)
        estimator = treelite.sklearn.import_model(estimator)
    with warnings.catch_warnings(action="ignore"):  # It says that it takes a forest's shares as a regression.
        converted = daal4py.mb.convert_model(estimator)
    return converted.predict if converted.is_regressor_ else converted.predict_proba


def ydf_scorer(model, threads):
    """The same trees as one of ydf's own boosted models, for one output and float32 rows without blanks."""
    trees = model.trees
    if trees.sets is not None or trees.width > 2 or trees.width < model.outputs.count:
        return None
    if trees.n_nodes > _MOST_YDF_NODES:
        return None
    ydf.verbose(0)
    # A model can be made only by training one. With all features at 0, ydf takes a blank for a 0.
    some_rows = {"x": np.zeros((20, model.features.count), np.float32), "y": np.zeros(20)}
    learner = ydf.GradientBoostedTreesLearner("y", ydf.Task.REGRESSION, num_trees=1, validation_ratio=0.0)
    built = learner.train(some_rows)
    built.remove_tree(0)
    built.set_initial_predictions([model.outputs.base[-1]])
    columns = [feature.column_idx for feature in built.input_features()]
    values = (trees.value[:, -1] * tree_scales(trees, model.outputs)[trees.tree, -1]).tolist()
    thresholds = lowest_right(trees.threshold).tolist()

    def node(at):
        if (left := int(trees.left[at])) < 0:
            return ydf.tree.Leaf(ydf.tree.RegressionValue(num_examples=1.0, value=values[at]))
        condition = ydf.tree.NumericalHigherThanCondition(
            missing=thresholds[at] <= 0,
            score=0.0,
            attribute=columns[trees.feature[at]],
            threshold=thresholds[at],
        )
        return ydf.tree.NonLeaf(condition=condition, pos_child=node(left + 1), neg_child=node(left))

    for root in trees.roots.tolist():
        built.add_tree(ydf.tree.Tree(node(root)))

    def score(rows):
        raw = built.predict({"x": rows}, num_threads=threads)[:, None]
        return model.outputs.scores(raw) if model.outputs.count == 1 else raw

    return score
