"""Read the document that XGBoost saves as JSON or UBJSON.

A field that is not listed here is refused wherever it could change an answer.
"""

import json
from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np

from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.parsers import json_text
from treedump.parsers.xgboost import ubjson
from treedump.parsers.xgboost.arrays import SavedTree, TreeFields, fields_of, fields_of_alike, read_nodes
from treedump.parsers.xgboost.saved import SavedXGBoost, linear_model_error
from treedump.schema import Label
from treedump.schema.labels import decoded
from treedump.schema.limits import MAX_OUTPUTS
from treedump.text import listed

# UBJSON has no such types, so it holds these labels as signed numbers of the same size.
_UNSIGNED_TYPES: dict[int | None, int] = {12: 2**16, 14: 2**32}


class _GbtreeParameters(msgspec.Struct, forbid_unknown_fields=True):
    num_trees: int
    num_parallel_tree: int | None = None
    size_leaf_vector: int = 0


class _Labels(msgspec.Struct, forbid_unknown_fields=True):
    """A feature's category labels: integers, or UTF-8 text with the offset of each label."""

    values: list[int]
    offsets: list[int] | None = None
    type: int | None = None


class _CategoryEncodings(msgspec.Struct, forbid_unknown_fields=True):
    enc: list[_Labels] = []
    feature_segments: object = None
    sorted_idx: object = None


class _GbtreeModel(msgspec.Struct, forbid_unknown_fields=True):
    trees: list[SavedTree] = []
    tree_info: list[Annotated[int, msgspec.Meta(ge=0, le=MAX_OUTPUTS)]] = []
    gbtree_model_param: _GbtreeParameters | None = None
    iteration_indptr: list[int] | None = None
    weight_drop: list[float] | None = None
    cats: _CategoryEncodings | None = None
    # A linear model's, so that it is refused as what it is.
    weights: object = None
    boosted_rounds: object = None


class _Booster(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    model: _GbtreeModel | None = None
    gbtree: "_Booster | None" = None
    """Where dart kept its trees up to 3.2."""
    weight_drop: list[float] | None = None


class _ModelParameters(msgspec.Struct, forbid_unknown_fields=True):
    base_score: str | float | list[float]
    num_feature: int
    num_class: int = 0
    num_target: int = 1
    boost_from_average: object = None


class _ObjectiveName(msgspec.Struct):
    name: str


class _Learner(msgspec.Struct, forbid_unknown_fields=True):
    gradient_booster: _Booster
    learner_model_param: _ModelParameters
    objective: _ObjectiveName
    attributes: dict[str, object] = {}
    feature_names: list[str] = []
    feature_types: list[str] = []


class _VersionedLearner(msgspec.Struct):
    learner: _Learner | None = None
    version: list[int] = []


class _XGBoostDocument(_VersionedLearner):
    """A saved model; or, in a pickle, the model and its training parameters side by side."""

    model: _VersionedLearner | None = msgspec.field(default=None, name="Model")
    config: object = msgspec.field(default=None, name="Config")


def read_document(data: bytes, kind: str) -> SavedXGBoost:
    """Read a saved model. `kind` is "JSON" or "UBJSON"."""
    alike = None
    if kind == "UBJSON":  # All but its trees is small, and is checked as JSON.
        plain, alike = ubjson.decode(data)
        data = json.dumps(plain).encode()
    document = json_text.decode(data, _XGBoostDocument)
    model = document.model or document
    if (learner := model.learner) is None or len(model.version) != 3:
        raise ModelFileError("it lacks the 'learner' or the 'version' of an XGBoost model.")
    booster, parameters = learner.gradient_booster, learner.learner_model_param
    forest, forest_parameters = _forest_of(booster)
    fields = fields_of_alike(alike) if alike else fields_of(forest.trees)
    _check_count(fields, forest_parameters.num_trees, forest.tree_info)
    output = np.array(forest.tree_info, np.int64)
    weights = forest.weight_drop or booster.weight_drop
    if booster.name == "dart" and len(weights or ()) != len(output):
        raise damaged_file("'weight_drop' does not have a weight for each tree")
    n_outputs = max(1, parameters.num_class, parameters.num_target)
    labels, notes = _read_labels(forest.cats.enc if forest.cats else [], tuple(model.version))
    return SavedXGBoost(
        format=kind,
        version=tuple(model.version),
        nodes=read_nodes(fields, output, n_outputs),
        output=output,
        n_features=parameters.num_feature,
        n_outputs=n_outputs,
        objective=learner.objective.name,
        base_score=_read_base_score(parameters.base_score),
        attributes={name: str(value) for name, value in learner.attributes.items()},
        n_parallel=forest_parameters.num_parallel_tree,
        round_starts=forest.iteration_indptr,
        dart_weights=np.array(weights, np.float32) if weights else None,
        names=learner.feature_names,
        types=learner.feature_types,
        labels=labels,
        config=document.config,
        notes=notes,
    )


def _forest_of(booster: _Booster) -> tuple[_GbtreeModel, _GbtreeParameters]:
    if booster.name == "gblinear":
        raise linear_model_error()
    if booster.name not in ("gbtree", "dart"):
        raise UnsupportedError(
            f"its booster is {booster.name[:60]!r}, and treedump reads only gbtree and dart."
        )
    forest = (booster.gbtree or booster).model
    if forest is None or (parameters := forest.gbtree_model_param) is None:
        raise damaged_file("its booster lacks its 'model' or 'gbtree_model_param'")
    return forest, parameters


def _check_count(fields: TreeFields, declared: int, tree_info: list[int]) -> None:
    if not declared == len(fields.sizes) == len(tree_info):
        raise damaged_file(
            f"it declares {declared:,} trees, but has {len(fields.sizes):,}, and 'tree_info' for "
            f"{len(tree_info):,}"
        )
    if not declared:
        raise ModelFileError("it is an XGBoost model with no trees.")


def _read_base_score(stored: str | float | list[float]) -> list[float]:
    """Parse the base score: a number in a string or, from 3.1, a list in a string."""
    try:
        return [float(number) for number in str(stored).strip("[] ").split(",")]
    except ValueError:
        raise damaged_file(f"its base_score is {str(stored)[:60]!r}") from None


def _read_labels(
    stored: list[_Labels], version: tuple[int, ...]
) -> tuple[dict[int, tuple[Label, ...]], tuple[str, ...]]:
    """Return the category labels by feature, which 3.1 and later store, and a note on any that are lost."""
    labels: dict[int, tuple[Label, ...]] = {}
    lost = []
    for feature, entry in enumerate(stored):
        if not entry.offsets:
            if modulus := _UNSIGNED_TYPES.get(entry.type):
                labels[feature] = tuple(value % modulus for value in entry.values)
            elif entry.values:
                labels[feature] = tuple(entry.values)
            continue
        text = bytes(byte & 0xFF for byte in entry.values)
        if entry.offsets != sorted(entry.offsets) or entry.offsets[0] < 0 or entry.offsets[-1] > len(text):
            raise damaged_file(f"the labels of feature {feature} run past their end")
        if version < (3, 4) and not text.isascii():
            lost.append(str(feature))  # These releases counted characters, and cut the bytes to that count.
            continue
        what = f"a label of feature {feature}"
        labels[feature] = tuple(decoded(text[start:end], what) for start, end in pairwise(entry.offsets))
    note = (
        f"XGBoost before 3.4 cut off the non-ASCII labels of feature {listed(lost, most=10)} when it saved "
        "them. Give category codes there, not labels."
    )
    return labels, (note,) if lost else ()
