"""A model with its preprocessing in front."""

from treedump.model import Model
from treedump.schema.transforms import Preprocessing


def fold_into(preprocessing: Preprocessing, inner: Model) -> Model:
    """The model of the caller's features that scores as `inner` does behind the preprocessing."""
    from treedump.rewrite.fold.rewrite import fold  # Most files have no preprocessing, and start sooner.

    return fold(preprocessing, inner)
