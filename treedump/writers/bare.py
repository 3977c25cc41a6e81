"""Reduce a model to a bare ensemble, which is all that the libraries' formats can hold.

A bare ensemble is trees that read the caller's features, followed by one link function.
"""

from collections.abc import Collection

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite import leaves
from treedump.rewrite.combine.merge import as_one_ensemble
from treedump.rewrite.precision import in_float64, true_precision
from treedump.schema.describe import derived_names
from treedump.text import quoted


def bare_ensemble(model: Model, links: Collection[str]) -> Model:
    """The model as a bare ensemble in its `true_precision`. Refuses other links, and further steps."""
    if blocker := model.blocker("score"):
        raise UnsupportedError(blocker.reason.removesuffix("."))
    if derived := derived_names(model.trees, model.features):
        raise UnsupportedError(
            f"its trees split on derived features ({quoted(derived, most=3)}), "
            "which the format cannot compute"
        )
    model = as_one_ensemble(model)
    if model.outputs.aggregation == "mixed":
        raise UnsupportedError("one of its members takes the median, minimum or maximum of its trees")
    if (name := leaves.link_of(model.outputs).name) not in links:
        raise UnsupportedError(f"its scores come from the link function {name!r}, which the format lacks")
    return in_float64(model) if true_precision(model) == "float64" else model
