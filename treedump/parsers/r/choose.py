"""Find the model in an R file by its class, and hand it to that package's reader."""

from collections.abc import Callable

from treedump.errors import ModelFileError, NoTreesError, UsageError
from treedump.model import Model
from treedump.parsers.boosting import unused_hints
from treedump.parsers.options import Options
from treedump.parsers.r.boosters import read_lightgbm, read_xgboost
from treedump.parsers.r.calls import behind_calls
from treedump.parsers.r.gbm import read_gbm
from treedump.parsers.r.lost_levels import with_lost_levels
from treedump.parsers.r.objects import RObject
from treedump.parsers.r.random_forest import read_random_forest
from treedump.parsers.r.ranger import read_ranger
from treedump.parsers.r.rpart import read_rpart
from treedump.parsers.r.stream import read_stream
from treedump.schema import Blocker
from treedump.text import quoted

_Reader = Callable[[RObject, Options], Model]
_PACKAGES: dict[str, _Reader] = {
    "randomForest": lambda fit, _: read_random_forest(fit),
    "ranger": lambda fit, _: read_ranger(fit),
    "rpart": lambda fit, _: read_rpart(fit),
    "gbm": read_gbm,
    "xgb.Booster": read_xgboost,
    "lgb.Booster": read_lightgbm,
}
_WRAPPERS = ("train", "workflow", "model_fit")
_SUBCLASSES = ("randomForest.formula", "xgboost")
"""They predict as their parents do. Any other may have a method of its own."""
_DATA = frozenset({"data.frame", "factor", "matrix", "Date", "POSIXct", "table", "dgCMatrix", "ts"})
_PREPROCESSING = frozenset({"preProcess", "recipe", "dummyVars", "prcomp"})


def read_file(data: bytes, options: Options) -> Model:
    """Return the one model in an R file, or the one that `options.pick` names."""
    saved = read_stream(data)
    root = RObject(saved.root, "model")
    holds_several = saved.is_workspace or (root.is_list and not root.classes)
    objects = _contents(root) if holds_several else {"model": root}
    name = _chosen(objects, options.pick if holds_several else None)
    model = _read(objects[name], options)
    if model.provenance.library not in ("XGBoost", "LightGBM"):
        model = model.noting(*unused_hints(options))
    if options.pick is None and (beside := [key for key, one in objects.items() if _is_preprocessing(one)]):
        reason = (
            f"it also holds the preprocessing {quoted(beside)}, and does not say how that is applied. "
            f"For rows that have been through it, name the model with --pick {name[:60]} (pick= in Python)."
        )
        model = model.blocked(Blocker("leaf", reason))
    kind = f"{'RData' if saved.is_workspace else 'rds'} of R {saved.version}"
    return model.with_provenance(format=kind)


def _contents(root: RObject) -> dict[str, RObject]:
    """The objects of a workspace or a plain list, by name or else by number."""
    if not root.is_list:
        return {name: RObject(root[name].item, name[:60]) for name in root.names}
    elements = root.elements()
    names = root.names if len(set(root.names) - {""}) == len(elements) else map(str, range(len(elements)))
    return dict(zip(names, elements, strict=False))


def _is_model(one: RObject) -> bool:
    return any(name in _PACKAGES or name in _WRAPPERS for name in one.classes)


def _is_preprocessing(one: RObject) -> bool:
    return not _PREPROCESSING.isdisjoint(one.classes)


def _chosen(objects: dict[str, RObject], pick: str | int | None) -> str:
    models = [name for name, one in objects.items() if _is_model(one)]
    if not models:
        raise no_trees(list(objects.values()))
    if pick is None and len(models) > 1:
        raise ModelFileError(
            f"it holds several models, {quoted(models)}; choose one with --pick (pick= in Python)."
        )
    if pick is None or str(pick) in models:
        return models[0] if pick is None else str(pick)
    if str(pick) in map(str, range(len(models))):
        return models[int(pick)]
    raise UsageError(f"it holds no model {pick!r}, only {quoted(models)}.")


def no_trees(objects: list[RObject]) -> NoTreesError:
    """Return the error for objects among which is no tree model, saying what they are instead."""
    others = [one for one in objects if one.classes and _DATA.isdisjoint(one.classes)]
    if not others:
        is_data = not any(one.is_list and not one.classes for one in objects)
        return NoTreesError("it holds R data, and no tree model.", "data" if is_data else "unknown")
    return NoTreesError(
        f"it holds an R object of the class {others[0].classes[0]!r:.60}. treedump reads those of "
        "randomForest, ranger, gbm, rpart, xgboost and lightgbm, alone or in caret or tidymodels.",
        "preprocessing" if all(map(_is_preprocessing, others)) else "model",
    )


def _read(fit: RObject, options: Options) -> Model:
    if "train" in fit.classes:
        from treedump.parsers.r.caret import read_train

        return read_train(fit, read_fit, options)
    if "workflow" in fit.classes or "model_fit" in fit.classes:
        from treedump.parsers.r.tidymodels import read_tidymodel

        return read_tidymodel(fit, read_fit, options)
    return with_lost_levels(behind_calls(read_fit(fit, options), fit["terms"] or fit["Terms"]), fit, options)


def read_fit(fit: RObject, options: Options) -> Model:
    """Return the model in a package's own object, as a model of the columns that it was handed."""
    classes = [name for name in fit.classes if name not in _SUBCLASSES and not name.startswith("butchered_")]
    if not classes or classes[0] not in _PACKAGES:
        raise no_trees([fit])
    return _PACKAGES[classes[0]](fit, options)
