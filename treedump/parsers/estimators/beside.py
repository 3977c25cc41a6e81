"""Look at what a dict, list or tuple holds beside a model: feature names, or preprocessing it may need."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treedump.model import Model
from treedump.parsers.estimators.layout import LIBRARIES, delegate_of, is_fitted, steps_of
from treedump.parsers.record import Record

_NAME_KEYS = ("features", "feature_names", "feature_cols", "feature_columns", "feature_list", "columns")
_TRANSFORMERS = re.compile(
    r"^sklearn\.(preprocessing|impute|(cross_)?decomposition|feature_(selection|extraction)|isotonic"
    r"|random_projection|kernel_approximation|manifold|cluster|neural_network\._?rbm|neighbors\._?nca)\."
    r"|^(category_encoders|feature_engine|sklearn_pandas|skrub|umap)\."
    r"|(Scaler|Encoder|Imputer|Transformer|Normali[sz]er|Vectori[sz]er|[Pp]rocessor|FeatureUnion)$"
)
_NEED_NO_FITTING = re.compile("FunctionTransformer|Normalizer|Binarizer|FeatureUnion|.*Hash.*")
_HOLDERS = (Record, dict, list, tuple, np.ndarray)


@dataclass(frozen=True, eq=False)
class Beside:
    """A container that has a model somewhere within it."""

    container: Any

    @cached_property
    def transformers(self) -> list[Record]:
        """The container's transformers. The code that uses the file may put rows or scores through these."""
        return transformers_in(self.container)

    def named(self, model: Model) -> Model:
        """Name the features from a list beside the model, if it has one distinct name for each."""
        if model.features.has_real_names or not isinstance(self.container, dict):
            return model
        for candidate in map(self.container.get, _NAME_KEYS):
            names = candidate.tolist() if isinstance(candidate, np.ndarray) else candidate
            if not isinstance(names, list | tuple) or len(names) != model.features.count:
                continue
            if all(type(name) is str for name in names) and len(set(names)) == len(names):
                features = replace(model.features, names=tuple(names), placeholder_names=False)
                return replace(model, features=features)
        return model


def pairs(container: Any) -> Iterable[tuple[Any, Any]]:
    """Return the keys or positions of a container, each with its item; nothing for any other value."""
    if isinstance(container, dict):
        return container.items()
    if isinstance(container, np.ndarray) and container.dtype == object:
        return enumerate(container.ravel())
    return enumerate(container) if isinstance(container, list | tuple) else ()


def transformers_in(container: Any) -> list[Record]:
    """Return the fitted transformers at any depth, except those that are a part of some estimator."""
    found, waiting, seen = [], [container], set()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if not isinstance(value, Record):
            waiting += [item for _, item in pairs(value) if isinstance(item, _HOLDERS)][::-1]
        elif _is_transformer(value):
            found.append(value)
        elif value.name == "Pipeline" and delegate_of(value):
            steps = [step for _, step in steps_of(value)]
            waiting += [] if _predicts(steps[-1]) else steps[::-1]
        elif value.package not in (*LIBRARIES, "imblearn", "pandas") and not is_fitted(value):
            waiting += [value.state, value.args]
    return found


def _is_transformer(record: Record) -> bool:
    """Whether this is a transformer that could have been applied, unlike a search grid's unfitted ones."""
    if not _TRANSFORMERS.search(f"{record.module}.{record.name}"):
        return False
    if record.package != "sklearn" or _NEED_NO_FITTING.fullmatch(record.name):
        return True
    return isinstance(record.state, dict) and any(str(name).endswith("_") for name in record.state)


def _predicts(last_step: object) -> bool:
    """Whether a pipeline's last step is an estimator, and not one more transformer."""
    for _ in range(100):  # A damaged pipeline may end in itself.
        if not (isinstance(last_step, Record) and last_step.name == "Pipeline" and delegate_of(last_step)):
            break
        last_step = steps_of(last_step)[-1][1]
    return isinstance(last_step, Record) and not _TRANSFORMERS.search(f"{last_step.module}.{last_step.name}")
