"""caret's `train`: a final model, behind a formula's dummy columns and `preProcess`, or behind a recipe."""

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.r.calls import calls_in, noting_calls
from treedump.parsers.r.design import FitReader, ModelFrame, levels_of, with_classes, wrapped
from treedump.parsers.r.gbm import read_gbm
from treedump.parsers.r.lost_levels import with_lost_levels
from treedump.parsers.r.objects import RObject
from treedump.parsers.r.recipes import baked, centring, imputing, scaling
from treedump.text import listed

_METHODS = ("rf", "parRF", "ranger", "gbm", "rpart", "rpart2", "rpart1SE", "xgbTree", "xgbDART")
"""Each method has code of its own for prediction. These pass the rows to the final model."""
_PREPROCESSING = {
    "center": ("mean", centring),
    "scale": ("std", scaling),
    "medianImpute": ("median", imputing),
}


def read_train(train: RObject, read_fit: FitReader, options: Options) -> Model:
    """Return the final model of a `train` object, as a model of the caller's columns."""
    fit, method = train["finalModel"], train["method"].text()
    if method == "gbm":
        inner = read_gbm(fit, options, n_rounds=fit["tuneValue"]["n.trees"].integer())
    else:
        inner = read_fit(fit, options)
    if method not in _METHODS:
        raise UnsupportedError(
            f"it uses caret's method {method!r:.40}, and treedump reads only {listed(_METHODS)}."
        )
    levels = fit["obsLevels"].texts() if train["modelType"].text() == "Classification" else []
    inner = wrapped(with_classes(inner, levels, scores_first=True), "caret")
    names = fit["xNames"].texts()
    if train["recipe"]:
        return baked(train["recipe"], "error").before(inner, names)
    if not (train["terms"] or train["ptype"]):
        inner = with_lost_levels(inner, fit, options)
    # The final model may hold only codes for factors whose levels caret has kept.
    lacks_levels = any(
        labels and inner.features.labels(at) is None
        for at, labels in enumerate(map(levels_of(train["ptype"]).get, names[: inner.features.count]))
    )
    if not (train["terms"] or train["preProcess"] or lacks_levels):
        return inner
    frame = _of_formula(train) if train["terms"] else ModelFrame.of(_inputs(train, inner, names), "error")
    if train["preProcess"]:
        _preprocess(frame, train["preProcess"])
    return noting_calls(frame.before(inner, names), calls_in(train["terms"]))


def _inputs(train: RObject, inner: Model, names: list[str]) -> dict[str, list[str] | None]:
    """Return each input's levels, or None for a number: from caret's record, or else from the final model."""
    known = {name: list(map(str, inner.features.labels(at) or ())) or None for at, name in enumerate(names)}
    return levels_of(train["ptype"]) or known


def _of_formula(train: RObject) -> ModelFrame:
    """Return the columns that caret's formula makes. A blank is refused, as `predict` drops its row."""
    frame = ModelFrame.of_formula(train["terms"], train["xlevels"], rejects_missing=True)
    names, contrasts = frame.inputs, train["contrasts"]
    frame.add_dummies(
        [name for name in names if contrasts[name].is_text and contrasts[name].text() == "contr.treatment"]
    )
    frame.steps.append("model.matrix")
    return frame


def _preprocess(frame: ModelFrame, fitted: RObject) -> None:
    """Add the methods of `preProcess` to the frame, in the fixed order in which caret applies them."""
    methods = fitted["method"]
    chosen = {name: methods[name].texts() if methods[name].is_text else [] for name in methods.names}
    frame.steps += [name for name, columns in chosen.items() if columns and name != "ignore"]
    known = (*_PREPROCESSING, "remove", "ignore")
    if unknown := [name for name, columns in chosen.items() if columns and name not in known]:
        frame.unknown_step = f"the method {unknown[0]!r:.40} of preProcess"
    if not methods.is_list:
        frame.unknown_step = "the preProcess of this release of caret"
    for method, (field, step) in _PREPROCESSING.items():
        values = fitted[field].by_name() if chosen.get(method) else {}
        for name in frame.columns.keys() & values.keys() & set(chosen.get(method, ())):
            frame.columns[name] = frame.columns[name].then(step(values[name]))
