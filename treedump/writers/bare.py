"""The libraries' formats hold a bare ensemble: trees that read the caller's features, and then one link."""

from collections.abc import Collection

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite import leaves
from treedump.rewrite.combine.merge import as_one_ensemble
from treedump.rewrite.precision import in_float64, true_precision
from treedump.schema.describe import derived_names
from treedump.text import quoted


def bare_ensemble(model: Model, links: Collection[str]) -> Model:
    """The model in its true precision. Refuses one that is more than trees and one of these links."""
    if blocker := model.blocker("score"):
        raise UnsupportedError(blocker.reason.removesuffix("."))
    if derived := derived_names(model.trees, model.features):
        raise UnsupportedError(
            f"it computes features of its own before the trees ({quoted(derived, most=3)})"
        )
    model = as_one_ensemble(model)
    if model.outputs.aggregation == "mixed":
        raise UnsupportedError("its members do not all add up their trees")
    if (name := leaves.link_of(model.outputs).name) not in links:
        raise UnsupportedError(f"the format has no {name} link")
    return in_float64(model) if true_precision(model) == "float64" else model
