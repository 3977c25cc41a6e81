"""From the content of a pickle to the one model that is wanted, with what surrounds it applied."""

from dataclasses import replace
from typing import Any

import numpy as np

from treedump.errors import NoTreesError, UsageError
from treedump.model import Model
from treedump.parsers.estimators.find import (
    LIBRARIES,
    Beside,
    Custom,
    Layer,
    Place,
    Rescorer,
    Steps,
    find_models,
    is_fitted,
    parser_of,
    steps_of,
)
from treedump.parsers.estimators.pooling import pooled
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.schema import Blocker

_MAX_LISTED = 20
_PREDICTORS = ("predict", "predict_proba", "decision_function")
# These fit copies of one estimator, so their trees can be analysed together.
_POOLED = (
    "CalibratedClassifierCV",
    "OneVsRestClassifier",
    "OneVsOneClassifier",
    "MultiOutputClassifier",
    "MultiOutputRegressor",
)


def chosen_model(root: Any, options: Options) -> Model:
    found = find_models(root)
    fitted = [place for place in found if is_fitted(place.value)]
    if not fitted:
        what = (
            f"a {found[0].value.name} that is not fitted"
            if found
            else f"{_described(root)}, which has no trees"
        )
        raise NoTreesError(f"it holds {what}.")
    if options.pick is not None:
        return _model_at(_picked(fitted, options.pick), options)
    if len(fitted) == 1:
        return _model_at(fitted[0], options)
    wrapper = _common_wrapper(fitted)
    copies = (_model_at(place, options) for place in fitted)
    if wrapper and (model := pooled(copies, wrapper)):
        return model
    raise UsageError(f"it holds {len(fitted):,} models; choose one with {_choices(fitted)}")


def _picked(places: list[Place], pick: str | int) -> Place:
    by_class = [place for place in places if place.value.name == pick]
    matches = (
        [place for place in places if place.name == str(pick)]
        or [place for number, place in enumerate(places) if str(number) == str(pick)]
        or by_class
    )
    if len(matches) != 1:
        raise UsageError(f"{pick!r} does not name one of its models; choose one with {_choices(places)}")
    return matches[0]


def _choices(places: list[Place]) -> str:
    lines = [
        f"  {number}  {place.name}  ({place.value.name})" for number, place in enumerate(places[:_MAX_LISTED])
    ]
    if len(places) > _MAX_LISTED:
        lines.append(f"  and {len(places) - _MAX_LISTED:,} more")
    return "\n".join(["--pick (in Python, pick=), by number or name:", *lines])


def _common_wrapper(places: list[Place]) -> str | None:
    """The name of the wrapper, if all the models are one wrapper's copies of one estimator."""
    wrappers = {
        next((layer.wrapper for layer in place.layers if isinstance(layer, Rescorer)), None)
        for place in places
    }
    wrapper = wrappers.pop()
    is_alike = not wrappers and len({place.value.name for place in places}) == 1
    return wrapper.name if wrapper and is_alike and wrapper.name in _POOLED else None


def _model_at(place: Place, options: Options) -> Model:
    record: Record = place.value
    parser = parser_of(record)
    assert parser is not None
    # Given names are those of the caller's columns, which a pipeline may change on the way to the trees.
    is_bare = not any(isinstance(layer, Steps) for layer in place.layers)
    model: Model = parser.parse_record(record, options if is_bare else replace(options, feature_names=None))
    if record.package not in LIBRARIES:
        reason = f"it is a {record.module}.{record.name}, whose own code may change what the trees predict."
        model = _blocked(model, Blocker("leaf", reason))
    elif any(record.get(method) is not None for method in _PREDICTORS):
        model = _blocked(model, Blocker("raw", f"its {record.name} has had a predict method replaced."))
    for layer in reversed(place.layers):
        model = _through(layer, model, place, options)
    if place.path:
        model = _noted(model, f"The model is {place.name!r} in the file.")
    return model


def _through(layer: Layer, model: Model, place: Place, options: Options) -> Model:
    is_picked = options.pick is not None
    match layer:
        case Steps(steps):
            from treedump.parsers.sklearn.pipeline import through_steps

            return through_steps(steps, model)
        case Beside(names, transformers):
            model = _named(model, names)
            if (stranger := _unapplied(transformers, model, place)) is None:
                return model
            if is_picked:
                return _noted(model, f"The {stranger.name} beside the model is not applied.")
            reason = f"a {stranger.name} lies beside the model, and the file does not say how it is applied."
            return _blocked(model, Blocker("leaf", f"{reason} {_way_out(place)}"))
        case Rescorer(_, blocker):
            return _blocked(model, blocker)
        case Custom(holder):
            reason = (
                f"the model is inside a {holder.module}.{holder.name}, whose own code may change its "
                f"inputs or scores. {_way_out(place)}"
            )
            return model if is_picked else _blocked(model, Blocker("leaf", reason))
    return _blocked(model, layer)


def _unapplied(transformers: list[Record], model: Model, place: Place) -> Record | None:
    """The steps of the model's own pipeline do not count, nor does a lone encoder of its classes."""
    own = {id(step) for layer in place.layers if isinstance(layer, Steps) for _, step in layer.steps}
    match [one for one in transformers if id(one) not in own]:
        case [Record(name="LabelEncoder") as lone] if len(lone.sequence("classes_", object, ())) == len(
            model.classes or ()
        ):
            return None
        case others:
            return next(iter(others), None)


def _way_out(place: Place) -> str:
    return f"To give rows to the model alone, add --pick {place.name!r} (in Python, pick=)."


def _blocked(model: Model, blocker: Blocker) -> Model:
    return replace(model, blockers=(blocker, *model.blockers))


def _noted(model: Model, note: str) -> Model:
    return replace(model, provenance=replace(model.provenance, notes=(*model.provenance.notes, note)))


def _named(model: Model, candidates: list[Any]) -> Model:
    """Name the features from a list beside the model, if it has one distinct name for each."""
    if model.features.has_real_names:
        return model
    for candidate in candidates:
        names = candidate.tolist() if isinstance(candidate, np.ndarray) else candidate
        if not isinstance(names, list | tuple) or len(names) != model.features.count:
            continue
        if all(type(name) is str for name in names) and len(set(names)) == len(names):
            return replace(
                model, features=replace(model.features, names=tuple(names), placeholder_names=False)
            )
    return model


def _described(value: Any, depth: int = 0) -> str:
    if isinstance(value, Record):
        if value.name == "Pipeline" and value.package in ("sklearn", "imblearn") and depth < 3:
            return f"a Pipeline that ends in {_described(steps_of(value)[-1][1], depth + 1)}"
        if value.get("best_estimator_") is not None and depth < 3:
            return f"a {value.name} of {_described(value['best_estimator_'], depth + 1)}"
        return f"a {value.name} from {value.package}"
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        kinds = dict.fromkeys(item.name for item in items if isinstance(item, Record))
        return f"a {type(value).__name__}" + (f" with {', '.join(list(kinds)[:5])}" if kinds else "")
    return "an array" if isinstance(value, np.ndarray) else f"a value of type {type(value).__name__}"
