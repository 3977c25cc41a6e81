"""Fold preprocessing into a model, importing the code for that only when a file has some."""

from treedump.model import Model
from treedump.schema.transforms import Preprocessing


def fold_into(preprocessing: Preprocessing, inner: Model) -> Model:
    """Return a model of the caller's columns that scores as `inner` does behind the preprocessing."""
    from treedump.rewrite.fold.rewrite import fold  # Most files have no preprocessing, and start sooner.

    return fold(preprocessing, inner)
