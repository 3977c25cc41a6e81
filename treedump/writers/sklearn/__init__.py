"""Write a pickle of real estimators of the installed scikit-learn.

Each estimator is fitted on a few made-up rows, so that the library itself sets up whatever state its version
wants, and then gets the model's trees in place of its own.

A decision tree, forest, gradient boosting, AdaBoost regressor or isolation forest stays the same kind. Other
class fractions, and several regression targets, become a random forest. Anything else becomes histogram
gradient boosting. Where the estimator cannot read the labels itself, it stands in a `Pipeline` behind one-hot
or ordinal encoders.
"""

import pickle
import warnings
from collections.abc import Iterator
from typing import Literal, TypeAlias

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.packages import require_packages
from treedump.rewrite import expand, leaves, sets
from treedump.rewrite.precision import fits_float32, in_float32, in_float64
from treedump.schema.outputs import PlainLink
from treedump.schema.thresholds import Inputs
from treedump.text import counted
from treedump.writers import caveats
from treedump.writers.bare import bare_ensemble
from treedump.writers.protocol import Request, Writer

EstimatorKind: TypeAlias = Literal["forest", "boosting", "histogram", "median", "isolation"]


def _prepare(model: Model, inputs: Inputs | None) -> Model:
    model = bare_ensemble(model, ("identity", "sigmoid", "softmax", "exp", "isolation"))
    leaves.require_plain_leaves(model)
    kind = _kind_of(model)
    model = expand.without_markers(sets.with_unseen_right(model, unseen_is_missing=kind == "histogram"))
    model = expand.sets_as_thresholds(model, sets.uncoded_features(model))
    is_plain_regression = (
        kind in ("forest", "boosting") and model.outputs.count == 1 and not model.outputs.classes
    )
    has_float64_form = is_plain_regression or kind == "boosting"
    if kind == "histogram" or (has_float64_form and inputs is None and not fits_float32(model)):
        return in_float64(leaves.in_rounds(leaves.summed(model)))
    model = in_float32(model, inputs)
    if kind == "boosting":
        return leaves.base_in_first_round(leaves.in_rounds(leaves.summed(model)))
    if kind == "forest" and not _is_plain_forest(model):
        return leaves.averaged(leaves.with_both_classes(leaves.summed(model)))
    return model


def _kind_of(model: Model) -> EstimatorKind:
    """The estimator to write. Histogram boosting is the default, but holds no impurities or medians."""
    trees, outputs = model.trees, model.outputs
    link, count = leaves.link_of(outputs).name, outputs.count
    if link == "isolation" and outputs.aggregation == "mean" and trees.count is not None:
        return "isolation"
    if outputs.aggregation == "median" and link == "identity" and count == 1:
        return "median"
    is_classic = trees.impurity is not None
    if link == "identity" and (count > 1 or outputs.classes or (is_classic and _is_plain_forest(model))):
        return "forest"
    has_loss = link == "softmax" if count > 1 else link in ("identity", "sigmoid", "exp")
    if not has_loss or (link == "exp" and outputs.classes):
        raise UnsupportedError(
            f"scikit-learn has no estimator with the {link} link on {counted(count, 'output')}"
        )
    if leaves.fold_link(leaves.link_of(outputs)).rest.score_scale != 1:
        raise UnsupportedError(
            f"it multiplies its scores after the {link} link, which scikit-learn cannot do"
        )
    refuses_blanks = not any(model.features.domain(one).accepts_blank for one in trees.used_features.tolist())
    fits_boosting = outputs.aggregation == "sum" and link != "exp" and not (link == "softmax" and count == 2)
    return "boosting" if is_classic and refuses_blanks and fits_boosting else "histogram"


def _is_plain_forest(model: Model) -> bool:
    """Whether the scores are just the mean of the leaves, with no weights, base or link."""
    trees, outputs = model.trees, model.outputs
    is_mean = outputs.aggregation == "mean" or (outputs.is_additive and len(trees) == 1)
    is_unscaled = (trees.weight == 1).all() and outputs.plain_link == PlainLink("identity")
    is_whole = trees.width == outputs.count and not outputs.is_binary
    return bool(is_mean and is_unscaled and is_whole and not outputs.base.any())


def _encode(model: Model, request: Request) -> bytes:
    from treedump.writers.sklearn import classic, histogram

    writer = histogram if model.trees.precision == "float64" else classic
    with warnings.catch_warnings():
        warnings.resetwarnings()  # scikit-learn sets each filter up again for each feature that it bins.
        warnings.simplefilter("ignore")  # The warnings are about the made-up rows.
        return pickle.dumps(writer.estimator_of(model), protocol=5)


def _caveats(source: Model, copy: Model, request: Request) -> Iterator[str]:
    yield from caveats.differences(source, copy)
    if copy.trees.cover is None:
        yield (
            "The source has no row counts, so the file has none. The shap package cannot give SHAP values "
            'without background rows, and partial dependence needs method="brute".'
        )


WRITER = Writer(
    check_options=lambda options: require_packages("writing a pickle", "sklearn"),
    prepare=_prepare,
    encode=_encode,
    caveats=_caveats,
    dropped=caveats.dropped,
)
