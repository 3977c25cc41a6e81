"""What it takes to split a prediction among the splits on its paths."""

from treedump.errors import UnsupportedError
from treedump.model import Model


def require_constant_sums(model: Model, purpose: str) -> None:
    """Refuse a model whose raw output is not a weighted sum of constant leaves."""
    if not model.outputs.is_additive:
        cause = f"it takes the {model.outputs.aggregation} of its trees, which is not additive"
    elif model.trees.linear is not None:
        cause = "its leaves are linear models"
    else:
        return
    raise UnsupportedError(
        f"{model.provenance.source}: there can be no {purpose}, as {cause}. Permutation importance works."
    )
