"""Made-up rows to fit on, and the encoders that turn labels into the columns of an estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite import expand, sets
from treedump.schema import UNSEEN, Categories, Features, Flags, Floats, Label, Trees

Labels = Mapping[int, Sequence[Label]]


def made_up_rows(model: Model, labels: Labels) -> Floats | pd.DataFrame:
    """Enough rows to show every label and every class; a frame if the features have names or labels."""
    features = model.features
    n_rows = max(2, *map(len, labels.values()), *map(len, model.outputs.classes), model.outputs.count)
    zeros = np.zeros((n_rows, features.count))
    if not labels and not features.has_real_names:
        return zeros
    frame = pd.DataFrame(zeros, columns=features.all_names() if features.has_real_names else None)
    for feature, known in labels.items():
        if len({isinstance(label, str) for label in known}) != 1:
            raise UnsupportedError(f"the labels of {features.name(feature)!r} mix text and numbers")
        column = np.array(known, dtype=object if isinstance(known[0], str) else np.float64)
        frame[frame.columns[feature]] = np.resize(column, n_rows)
    return frame


def positions(labels: Sequence[Label], fitted: Sequence[Label]) -> Floats:
    """The code that a fitted encoder gives each label."""
    code = {label: position for position, label in enumerate(fitted)}
    return np.array([code[label] for label in labels], dtype=np.float64)


def behind_encoders(model: Model, estimator_of: Callable[[Model], BaseEstimator]) -> BaseEstimator:
    """Build an estimator that splits on thresholds alone; in a pipeline, if some columns are not numbers."""
    features, labels = model.features, sets.labelled(model)
    plain = set(model.trees.set_features) - labels.keys()
    model = expand.sets_as_thresholds(model, plain)
    if not labels and not features.ignored:
        return estimator_of(model)
    labels = {feature: known for feature, known in labels.items() if feature not in features.ignored}
    numbers = sorted(set(range(features.count)) - labels.keys() - features.ignored)
    encoders = {feature: _encoder(model, feature) for feature in labels}
    steps = [(f"column_{feature}", encoder, [feature]) for feature, encoder in encoders.items()]
    columns = ColumnTransformer([*steps, ("numbers", "passthrough", numbers)], sparse_threshold=0)
    columns.fit(made_up_rows(model, labels))
    return Pipeline(
        [("columns", columns), ("trees", estimator_of(_encoded(model, labels, numbers, columns)))]
    )


def _encoder(model: Model, feature: int) -> BaseEstimator:
    """A feature's encoder: one-hot if each split singles out a label, which saves copies of subtrees."""
    trees, known = model.trees, model.features.categories[feature]
    splits = trees.splits_on(feature)
    position, codes = trees.set_members(splits)
    nodes, refuses = splits[position], known.unseen == "error"
    # A missing value must then go where no label goes, or always with the same one.
    fills = np.unique(codes[trees.missing_left[nodes]])
    singles_out = np.array_equal(nodes, splits)
    if singles_out and len(fills) <= 1 and (np.isin(codes, fills) == trees.missing_left[nodes]).all():
        needs_no_missing = len(fills) or not model.features.domain(feature).can_be_missing
        one_hot = OneHotEncoder(
            handle_unknown="error" if refuses and needs_no_missing else "ignore", sparse_output=False
        )
        if not len(fills):
            return one_hot
        imputer = SimpleImputer(strategy="constant", fill_value=(known.labels or ())[int(fills[0])])
        return Pipeline([("fill", imputer), ("encode", one_hot)])
    # The encoder counts a missing value as unseen unless it was fitted on one.
    unseen_is_missing = not trees.missing_left[splits].any()
    categories = "auto" if unseen_is_missing else [[*sorted(known.labels or ()), np.nan]]
    return OrdinalEncoder(
        categories=categories, handle_unknown="use_encoded_value", unknown_value=int(UNSEEN)
    )


def _encoded(model: Model, labels: Labels, numbers: list[int], columns: ColumnTransformer) -> Model:
    """The model as it is seen from behind the fitted encoders."""
    trees, first_column = model.trees, np.full(model.features.count + 1, -1)
    first_column[numbers] = columns.output_indices_["numbers"].start + np.arange(len(numbers))
    tables, ordinal = {}, []
    for feature, known in labels.items():
        encoder = columns.named_transformers_[f"column_{feature}"]
        encoder = encoder[-1] if isinstance(encoder, Pipeline) else encoder
        first_column[feature] = columns.output_indices_[f"column_{feature}"].start
        tables[feature] = positions(known, encoder.categories_[0].tolist())
        ordinal += [feature] if isinstance(encoder, OrdinalEncoder) else []
    trees = sets.recoded(trees, tables)
    on_one_hot = sets.reads_any(trees, labels.keys() - ordinal)
    trees = _on_columns(
        replace(trees, feature=first_column[trees.feature].astype(np.int32), encoded_column=None), on_one_hot
    )
    codes = {int(first_column[feature]): Categories() for feature in ordinal}
    features = Features(count=max(part.stop for part in columns.output_indices_.values()), categories=codes)
    training = replace(model.training, monotone={}, ranges={}, saw_missing={})
    return expand.sets_as_thresholds(model.with_trees(trees, features=features, training=training), codes)


def _on_columns(trees: Trees, on_one_hot: Flags) -> Trees:
    """A split that singles out a label becomes one on that label's column, whose 1 goes right."""
    nodes, codes = sets.members_of(trees)
    moves = on_one_hot[nodes]
    feature = trees.feature.copy()
    feature[nodes[moves]] += codes[moves].astype(np.int32)
    trees = sets.with_members(trees, nodes[~moves], codes[~moves], trees.has_set & ~on_one_hot)
    trees = replace(trees, feature=feature, threshold=np.where(on_one_hot, 0.5, trees.threshold))
    return sets.swapped(trees, on_one_hot)


def fitted(estimator: BaseEstimator, model: Model, rows: Floats | pd.DataFrame) -> BaseEstimator:
    """Fit on made-up rows, with targets of the shape and the classes that the model's outputs have."""
    outputs, turns = model.outputs, np.arange(len(rows))
    if not (classes := classes_of(model)):
        return estimator.fit(rows, np.ones((len(rows), outputs.count)).squeeze())
    targets = np.column_stack([turns % len(labels) for labels in classes])
    estimator.fit(rows, targets if len(classes) > 1 else targets[:, 0])
    arrays = [np.array(one, dtype=object if str in set(map(type, one)) else None) for one in classes]
    estimator.classes_ = arrays if len(classes) > 1 else arrays[0]
    return estimator


def classes_of(model: Model) -> tuple[tuple[Label, ...], ...]:
    """The classes of each target. In scikit-learn only classifiers have a sigmoid or softmax.

    So a regressor with one of those links gets numbered classes.
    """
    outputs = model.outputs
    if outputs.classes or not outputs.has_link("sigmoid", "softmax"):
        return outputs.classes
    return (tuple(range(max(outputs.count, 2))),)
