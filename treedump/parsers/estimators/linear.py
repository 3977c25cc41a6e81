"""Read scikit-learn's linear models and constant predictors, but only as members of a wrapper."""

import re

import numpy as np

from treedump.model import Model
from treedump.parsers.estimators.estimator import Estimator, OutputSteps
from treedump.parsers.record import Record, damaged
from treedump.parsers.sklearn.inputs import features_of, labels_of, word_of
from treedump.parsers.sklearn.release import provenance_of, version_of
from treedump.rewrite.combine.linear import linear_trees
from treedump.schema import Argmax, Features, Floats, Label, Outputs
from treedump.schema.output_steps import Affine, Link, Normalize, PiecewiseLinear
from treedump.schema.wrapper_steps import Vote

_REGRESSORS = re.compile(
    r"""LinearRegression | LinearSVR | BayesianRidge | ARDRegression | LassoLarsIC
      | (Ridge | Lars | LassoLars | OrthogonalMatchingPursuit | (MultiTask)? (Lasso | ElasticNet)) (CV)?
      | (Huber | Quantile | TheilSen | SGD | PassiveAggressive | Poisson | Gamma | Tweedie) Regressor""",
    re.VERBOSE,
)
_CLASSIFIERS = re.compile(
    "(LogisticRegression|RidgeClassifier)(CV)?|(SGD|PassiveAggressive)Classifier|LinearSVC|Perceptron"
)


def is_linear(record: Record) -> bool:
    """Whether the record is a linear model that can be read: not sparsified, and not multilabel."""
    if record.package != "sklearn" or not (
        _REGRESSORS.fullmatch(record.name) or _CLASSIFIERS.fullmatch(record.name)
    ):
        return False
    binarizer = record.record("_label_binarizer", None)
    is_multilabel = binarizer is not None and str(binarizer.get("y_type_")).startswith("multilabel")
    return isinstance(record.get("coef_"), np.ndarray) and not is_multilabel


def read_linear(record: Record) -> Estimator:
    """Read a linear model as a tree with one linear leaf for each output."""
    coefficients = np.atleast_2d(record.array("coef_", shape=None))
    constants = record.array("intercept_", shape=None).ravel()
    if coefficients.ndim != 2 or not coefficients.size or len(constants) not in (1, len(coefficients)):
        raise damaged(record.naming("coef_"), "a row for each intercept")
    constants = np.broadcast_to(constants, len(coefficients))
    if _REGRESSORS.fullmatch(record.name):
        return Estimator(_model(record, coefficients, constants, (Link("exp"),) if _is_log(record) else ()))
    classes = labels_of(record.record("_label_binarizer", record)["classes_"])
    steps = _probabilities(record, len(classes))
    votes = (Link("step") if len(coefficients) == 1 else Vote(Argmax()),)
    return Estimator(_model(record, coefficients, constants, steps or votes, classes), (), bool(steps))


def _is_log(record: Record) -> bool:
    """Whether a regressor has a log link."""
    if record.name != "TweedieRegressor":
        return record.name in ("PoissonRegressor", "GammaRegressor")
    if (link := word_of(record, "link")) != "auto":
        return link == "log"
    # Before 1.1 the power was a property, which kept its value in the distribution.
    holder, name = (
        (record, "power") if "power" in record.state else (record.record("_family_instance"), "_power")
    )
    return holder.number(name) > 0


def _probabilities(record: Record, n_classes: int) -> OutputSteps:
    """The steps from a classifier's raw outputs to `predict_proba`; none if it has no such method."""
    shares = (Normalize(),) if n_classes > 2 else ()
    if record.name.startswith("LogisticRegression"):
        if not _is_multinomial(record, n_classes):
            return (Link("sigmoid"), *shares)
        return (Affine(2.0), Link("sigmoid")) if n_classes == 2 else (Link("softmax"),)
    loss = word_of(record, "loss") if record.name == "SGDClassifier" else None
    if loss == "modified_huber":
        return (PiecewiseLinear(np.array([-1.0, 1.0]), np.array([0.0, 1.0])), *shares)
    return (Link("sigmoid"), *shares) if loss in ("log", "log_loss") else ()


def _is_multinomial(record: Record, n_classes: int) -> bool:
    if n_classes == 2 and version_of(record) < (0, 20):
        return False
    if (setting := word_of(record, "multi_class")) in ("ovr", "warn", "multinomial"):
        return setting == "multinomial"
    is_one_vs_rest = word_of(record, "solver") == "liblinear" or (
        word_of(record, "solver") == "newton-cholesky" and version_of(record) < (1, 6)
    )
    return n_classes > 2 and not is_one_vs_rest


def _model(
    record: Record,
    coefficients: Floats,
    constants: Floats,
    steps: OutputSteps,
    classes: tuple[Label, ...] = (),
) -> Model:
    return Model(
        trees=linear_trees(coefficients, constants),
        features=features_of(record, coefficients.shape[1], {}, rejects_missing=True, rejects_infinity=True),
        outputs=Outputs(base=np.zeros(len(constants)), steps=steps, classes=(classes,) if classes else ()),
        provenance=provenance_of(record),
    )


def read_constant(record: Record) -> Estimator | None:
    """Read a member that predicts the same for every row, or return None if the record is not one.

    That is a dummy estimator, or what one-vs-rest keeps for a class that it never saw. Its model has no
    features: it reads none, and old releases do not say how many it was given.
    """
    if record.package != "sklearn" or record.integer("n_outputs_", 1) != 1:
        return None
    classes: tuple[Label, ...] = ()
    if record.name == "DummyRegressor":
        values = record.array("constant_", shape=None).ravel()
    elif record.name == "DummyClassifier" and word_of(record, "_strategy") == "prior":
        values, classes = record.array("class_prior_"), labels_of(record["classes_"])
    elif record.name == "_ConstantPredictor":
        values, classes = record.array("y_", shape=(1,)), (0, 1)
    else:
        return None
    outputs = Outputs(base=values.astype(np.float64), classes=(classes,) if classes else ())
    trees = linear_trees(np.zeros((len(values), 0)), np.zeros(len(values)))
    return Estimator(
        Model(trees=trees, features=Features(count=0), outputs=outputs, provenance=provenance_of(record))
    )
