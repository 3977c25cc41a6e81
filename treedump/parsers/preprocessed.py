"""A model with its preprocessing in front."""

from dataclasses import replace

from treedump.model import Model
from treedump.schema.transforms import Preprocessing


def fold_into(preprocessing: Preprocessing, inner: Model) -> Model:
    """The model of the caller's features that scores as `inner` does behind the preprocessing."""
    from treedump.rewrite.fold.rewrite import fold

    folded = fold(preprocessing, inner.trees, inner.features, inner.training)
    return replace(
        inner,
        trees=folded.trees,
        features=folded.features,
        training=folded.training,
        blockers=folded.blockers + inner.blockers,
        provenance=replace(inner.provenance, notes=inner.provenance.notes + folded.notes),
    )
