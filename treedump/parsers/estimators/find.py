"""Find the tree models in what a pickle holds, and note what stands around each."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.record import Record, checked_list, damaged
from treedump.schema import Blocker
from treedump.schema.limits import budget

MAX_NESTING = 200
MAX_REVISITS = 1000
VISIT_ALLOWANCE = 200_000  # And beyond that, one container for this many bytes of the file:
_BYTES_PER_VISIT = 20

# Each package whose models may be pickled has a parser of the same name.
LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
# Fitting sets one of these. Wrappers keep unfitted copies of their models too.
_FITTED = ("tree_", "estimators_", "_predictors", "_Booster", "handle", "_handle", "__model")
_NAME_KEYS = ("features", "feature_names", "feature_cols", "feature_columns", "feature_list", "columns")
_TRANSFORMERS = re.compile(
    r"^sklearn\.(preprocessing|impute|decomposition|feature_(selection|extraction)|isotonic)\."
    r"|(Scaler|Encoder|Imputer|Transformer|Normali[sz]er|Vectori[sz]er|[Pp]rocessor|FeatureUnion)$"
)
_HOLDERS = frozenset({Record, dict, list, tuple, np.ndarray})
_PLAIN_PACKAGES = ("types", "argparse", "collections")  # Their classes add no behaviour to what they hold.

# Wrappers that hand the caller's columns to their models, but not the models' scores back:
# the attributes that hold the models, and what becomes of the scores.
_RESCORERS = {
    "CalibratedClassifierCV": (("calibrated_classifiers_",), "recalibrates the trees' scores"),
    "VotingClassifier": (("named_estimators_", "estimators_"), "combines several models"),
    "VotingRegressor": (("named_estimators_", "estimators_"), "combines several models"),
    "StackingClassifier": (("named_estimators_", "estimators_"), "feeds the scores to another model"),
    "StackingRegressor": (("named_estimators_", "estimators_"), "feeds the scores to another model"),
    "OneVsRestClassifier": (("estimators_",), "combines a model for each class"),
    "OneVsOneClassifier": (("estimators_",), "combines a model for each pair of classes"),
    "OutputCodeClassifier": (("estimators_",), "combines a model for each bit of a code"),
    "MultiOutputClassifier": (("estimators_",), "combines a model for each target"),
    "MultiOutputRegressor": (("estimators_",), "combines a model for each target"),
    "TransformedTargetRegressor": (("regressor_",), "transforms the trees' predictions"),
    "FixedThresholdClassifier": (("estimator_", "estimator"), "decides at a threshold of its own"),
    "TunedThresholdClassifierCV": (("estimator_",), "decides at a threshold of its own"),
}
# Wrappers that predict exactly as the model in this attribute does. Searches do too.
_TRANSPARENT = {
    "FrozenEstimator": ("estimator",),
    "SelfTrainingClassifier": ("estimator_", "base_estimator_"),
    "_CalibratedClassifier": ("estimator", "base_estimator"),  # Only found within a rescorer.
}
_SEARCH_PACKAGES = ("sklearn", "skopt", "optuna", "optuna_integration")


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of a pipeline before its last."""

    steps: list[tuple[str, Any]]


@dataclass(frozen=True, eq=False)
class Beside:
    """What a dict, list or tuple holds along with a model."""

    names: list[Any]
    """Each may be the names of the model's features."""
    transformers: list[Record]
    """The code that uses the file may put the rows or the scores through these."""


@dataclass(frozen=True, eq=False)
class Custom:
    """An instance of a class whose code is not in the file."""

    holder: Record


@dataclass(frozen=True, eq=False)
class Rescorer:
    wrapper: Record
    blocker: Blocker


Layer: TypeAlias = Steps | Beside | Custom | Rescorer | Blocker


@dataclass(frozen=True)
class Place:
    """A value, the way to it, and the layers around it, from the outside in."""

    value: Any
    path: tuple[str, ...] = ()
    layers: tuple[Layer, ...] = ()
    depth: int = 0

    @property
    def name(self) -> str:
        return ".".join(self.path) or self.value.name

    @property
    def last_steps(self) -> Steps | None:
        return next((layer for layer in reversed(self.layers) if isinstance(layer, Steps)), None)

    def inner(self, value: Any, key: object = None, layer: Layer | None = None) -> "Place":
        path = self.path if key is None else (*self.path, str(key)[:80])
        return Place(value, path, self.layers if layer is None else (*self.layers, layer), self.depth + 1)


def parser_of(record: Record) -> ModuleType | None:
    """The parser that reads this record as a model. A derived class may be any library's."""
    if record.package in LIBRARIES:
        candidates: tuple[str, ...] = (record.package,)
    else:
        candidates = LIBRARIES if is_fitted(record) else ()
    parsers = (import_module(f"treedump.parsers.{library}") for library in candidates)
    return next((parser for parser in parsers if parser.recognises_record(record)), None)


def is_fitted(record: Record) -> bool:
    """Old ensembles of scikit-learn start out with an empty list of trees."""
    parts = (record.get(attribute) for attribute in _FITTED)
    return any(part.size if isinstance(part, np.ndarray) else part for part in parts)


def steps_of(pipeline: Record) -> list[tuple[str, Any]]:
    steps = [
        checked_list(pair, object, pipeline.naming("steps")) for pair in pipeline.sequence("steps", object)
    ]
    if not steps or any(len(pair) != 2 for pair in steps):
        raise damaged(pipeline.naming("steps"), "a list of named steps")
    return [(str(name), step) for name, step in steps]


def find_models(root: Any) -> list[Place]:
    """Every tree model, fitted or not, nearest first."""
    found, queue = [], deque([Place(root)])
    first_visits: dict[int, Steps | None] = {id(root): None}
    revisits, most_visits = 0, max(VISIT_ALLOWANCE, budget().stored_bytes // _BYTES_PER_VISIT)
    while queue:
        place = queue.popleft()
        if isinstance(place.value, Record) and parser_of(place.value):
            found.append(place)
            continue
        if place.depth > MAX_NESTING:
            raise ModelFileError(f"it is nested more than {MAX_NESTING} levels deep.")
        for inner in _within(place):
            if id(inner.value) not in first_visits:
                if len(first_visits) >= most_visits:
                    raise ModelFileError(
                        "it has too many objects for so small a file; if it is sound, unpack it."
                    )
                first_visits[id(inner.value)] = inner.last_steps
                queue.append(inner)
            # An estimator on its own and the same one at the end of a pipeline are two models.
            elif isinstance(inner.value, Record) and first_visits[id(inner.value)] is not inner.last_steps:
                if (revisits := revisits + 1) > MAX_REVISITS:
                    raise ModelFileError(f"more than {MAX_REVISITS:,} of its pipelines share their parts.")
                queue.append(inner)
    return found


def _within(place: Place) -> Iterator[Place]:
    if isinstance(place.value, Record):
        return _within_record(place, place.value)
    entries = [(key, value) for key, value in _pairs(place.value) if _may_hold_models(value)]
    beside = _beside(place.value, [value for _, value in entries])
    return (place.inner(value, key, beside) for key, value in entries)


def _pairs(container: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(container, dict):
        return container.items()
    if isinstance(container, np.ndarray) and container.dtype == object:
        return enumerate(container.ravel())
    return enumerate(container) if isinstance(container, list | tuple) else ()


def _may_hold_models(value: Any) -> bool:
    if (kind := type(value)) in (dict, list, tuple):
        return not _HOLDERS.isdisjoint(map(type, value.values() if kind is dict else value))
    return kind in _HOLDERS


def _beside(container: Any, values: list[Any]) -> Beside | None:
    names = [container[key] for key in _NAME_KEYS if key in container] if isinstance(container, dict) else []
    # Encoders are often kept in a dict or list of their own, one for each column.
    nested = (item for value in values for _, item in _pairs(value))
    transformers = list(filter(_is_transformer, chain(values, nested)))
    return Beside(names, transformers) if names or transformers else None


def _is_transformer(value: Any) -> bool:
    if type(value) is Record and value.name == "Pipeline" and value.package in ("sklearn", "imblearn"):
        value = steps_of(value)[-1][1]
    return type(value) is Record and _TRANSFORMERS.search(f"{value.module}.{value.name}") is not None


def _within_record(place: Place, record: Record) -> Iterator[Place]:
    is_own = record.package == "sklearn"
    if record.name == "Pipeline" and record.package in ("sklearn", "imblearn"):
        *steps, (_, last) = steps_of(record)
        yield place.inner(last, layer=Steps([(name, step) for name, step in steps if not _is_sampler(step)]))
    elif record.name.endswith("SearchCV") and record.package in _SEARCH_PACKAGES:
        yield place.inner(record.get("best_estimator_"))
    elif is_own and record.name in ("RFE", "RFECV"):
        yield place.inner(record.get("estimator_"), layer=Steps([(record.name, record)]))
    elif is_own and record.name in _TRANSPARENT:
        yield place.inner(_first_of(record, _TRANSPARENT[record.name]))
    elif is_own and record.name in _RESCORERS:
        yield from _within_rescorer(place, record)
    elif record.package in (*LIBRARIES, "imblearn"):
        yield from _parts(_behind_unknown(place, record), record)
    elif record.package != "pandas":
        layer = None if record.package in _PLAIN_PACKAGES else Custom(record)
        yield from _parts(place.inner(record, layer=layer), record)


def _is_sampler(step: Any) -> bool:
    """imbalanced-learn's samplers act only in training."""
    return isinstance(step, Record) and step.package == "imblearn" and step.name != "Pipeline"


def _within_rescorer(place: Place, wrapper: Record) -> Iterator[Place]:
    attributes, effect = _RESCORERS[wrapper.name]
    blocker = Blocker("score", f"its {wrapper.name} {effect}, which treedump does not replay.")
    yield place.inner(_first_of(wrapper, attributes), layer=Rescorer(wrapper, blocker))
    if (final := wrapper.get("final_estimator_")) is not None:
        yield _behind_unknown(place, wrapper).inner(final, "final_estimator")


def _behind_unknown(place: Place, wrapper: Record) -> Place:
    """The columns that reach the trees are not known to be the caller's, so no outer layer applies."""
    blocker = Blocker("leaf", f"the trees are inside a {wrapper.name}, whose work treedump does not replay.")
    return replace(place, layers=(blocker,))


def _parts(place: Place, record: Record) -> Iterator[Place]:
    yield place.inner(record.state)
    yield place.inner(record.args[0] if len(record.args) == 1 else record.args)


def _first_of(record: Record, attributes: tuple[str, ...]) -> Any:
    return next((record[name] for name in attributes if record.get(name) is not None), None)
