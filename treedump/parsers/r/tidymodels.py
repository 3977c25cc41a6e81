"""A fitted workflow, or a parsnip fit alone: a model behind a formula, a recipe or plain columns."""

from dataclasses import replace

from treedump.errors import ModelFileError, UnsupportedError
from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.r.calls import calls_in, noting_calls
from treedump.parsers.r.design import FitReader, ModelFrame, levels_of, with_classes, wrapped
from treedump.parsers.r.lost_levels import with_lost_levels
from treedump.parsers.r.objects import RObject
from treedump.parsers.r.recipes import baked
from treedump.schema import Blocker
from treedump.text import listed

_ENGINES = ("ranger", "randomForest", "rpart", "xgboost", "lightgbm")


def read_tidymodel(whole: RObject, read_fit: FitReader, options: Options) -> Model:
    """Return the model in a workflow or a parsnip fit, as a model of the caller's columns."""
    is_workflow = "workflow" in whole.classes
    if not (fit := whole["fit"]["fit"] if is_workflow else whole):
        raise ModelFileError("its workflow holds no model: it is not fitted.")
    inner, engine = read_fit(fit["fit"], options), fit["spec"]["engine"].text()
    if engine not in _ENGINES:
        raise UnsupportedError(
            f"it uses parsnip's engine {engine!r:.40}, and treedump reads only {listed(_ENGINES)}."
        )
    scores_first = engine == "xgboost" and _event_level(fit) == "first"
    inner = with_classes(inner, fit["lvl"].texts(optional=True), scores_first=scores_first)
    inner = wrapped(inner, "a workflow" if is_workflow else "parsnip")
    if not is_workflow and not fit["preproc"]["terms"]:
        return with_lost_levels(inner, fit["fit"], options)
    frame = _of_workflow(whole) if is_workflow else _of_formula(fit["preproc"])
    if is_workflow and whole["fit"]["actions"]["model"]["formula"]:
        frame.unknown_step = "the formula that add_model was given"
    names = inner.feature_names
    if engine == "lightgbm":  # It puts "_" for a space in a name.
        spelled = {name.replace(" ", "_"): name for name in frame.columns}
        names = [name if name in frame.columns else spelled.get(name, name) for name in names]
    model = frame.before(inner, names, first_code=0 if engine == "lightgbm" else 1)
    model = noting_calls(model, calls_in(fit["preproc"]["terms"]))
    if actions := whole["post"]["actions"].names:
        reason = f"its workflow ends in the step {actions[0]!r:.40}, which treedump does not replay."
        model = replace(model, blockers=(*model.blockers, Blocker("score", reason)))
    return model


def _event_level(fit: RObject) -> str:
    """Return which of two classes XGBoost was trained to score: "first" or "second"."""
    if not (given := fit["spec"]["eng_args"]["event_level"]):
        return "first"
    (written, *_) = given.arguments() or [given]
    if not written.is_text:
        raise UnsupportedError(
            'its event_level is R code, which treedump does not run. Fit it with "first" or "second".'
        )
    return written.text()


def _of_workflow(workflow: RObject) -> ModelFrame:
    """Return the columns that a workflow's preprocessor makes.

    hardhat makes a level that training did not have missing, unless it was told to let it pass.
    """
    blueprint = workflow["pre"]["mold"]["blueprint"]
    lets_pass = blueprint["allow_novel_levels"].number() == 1
    if blueprint["recipe"]:
        return baked(blueprint["recipe"], "error" if lets_pass else "missing")
    levels = levels_of(blueprint["ptypes"]["predictors"])
    levels |= {
        name: blueprint["levels"][name].texts() for name in blueprint["levels"].names if name in levels
    }
    frame = ModelFrame.of(levels, "error" if lets_pass else "missing")
    frame.add_calls(blueprint["terms"]["predictors"].attribute("term.labels").texts(optional=True))
    if blueprint["indicators"] and blueprint["indicators"].text() != "none":
        frame.add_dummies(list(levels))
        frame.steps.append("model.matrix")
    else:
        frame.add_dummies([])  # Logical columns get them in any case.
    return frame


def _of_formula(stored: RObject) -> ModelFrame:
    frame = ModelFrame.of_formula(stored["terms"], stored["xlevels"])
    if stored["options"]["indicators"].text() != "none":
        frame.add_dummies(frame.inputs)
        frame.steps.append("model.matrix")
    return frame
