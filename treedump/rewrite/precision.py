"""Move a model's thresholds to the precision in which a target compares."""

from dataclasses import replace

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.sets import members_of, with_members
from treedump.schema import Floats, rebuild_trees
from treedump.schema.thresholds import Inputs, cast, round_down, step, widen
from treedump.schema.trees import Precision


def in_float64(model: Model) -> Model:
    """The model with float64 thresholds, which split every input as before."""
    trees = model.trees
    if trees.precision == "float64":
        return model
    return model.with_trees(replace(trees, precision="float64", threshold=widen(trees.threshold)))


def true_precision(model: Model) -> Precision:
    """The precision that a copy needs: float64 also where a missing marker parts inputs that round alike."""
    ends = np.reshape(list(model.features.missing_markers.values()), (-1, 2))
    outside = np.nextafter(ends, [-np.inf, np.inf])
    parts = (cast(outside, "float32") == cast(ends, "float32")) & (outside != ends)
    return "float64" if parts.any() else model.trees.precision


def fits_float32(model: Model) -> bool:
    """Whether float32 thresholds can part every float64 input as the model's own do."""
    trees = model.trees
    if trees.precision == "float32":
        return True
    if model.features.missing_markers:
        return False
    on_numbers = (trees.left >= 0) & ~np.isin(trees.feature, list(model.features.categories))
    thresholds = trees.threshold[on_numbers]
    return bool((widen(thresholds) == thresholds).all())


def in_float32(model: Model, inputs: Inputs | None) -> Model:
    """The model with float32 thresholds, which split `inputs` as before.

    Without `inputs` they must serve every input, and the model is refused if none can. No float32 threshold
    parts 0.555 from its own float32 value, 0.5550000072, as a float64 one may.
    """
    trees = model.trees
    if trees.precision == "float32":
        return model
    if fits_float32(model):
        inputs = "float32"
    if inputs is None:
        raise UnsupportedError(
            "its thresholds are float64 and the format's are float32, so no file can be exact for every "
            "input. Say what your rows hold: --inputs float32 for float32 values, or --inputs decimal for "
            "numbers of up to six significant digits (inputs= in Python)"
        )
    nodes, values = members_of(trees)
    reachable = cast(values, "float32") == values
    trees = with_members(trees, nodes[reachable], values[reachable])
    thresholds = _for_decimals(trees.threshold) if inputs == "decimal" else trees.threshold
    return model.with_trees(rebuild_trees(trees, precision="float32", threshold=thresholds))


def _for_decimals(thresholds: Floats) -> Floats:
    """Round down, except where that would put the nearest six-digit decimal on the wrong side."""
    distinct, position = np.unique(thresholds, return_inverse=True)
    nearest = np.array([float(f"{threshold:.5e}") for threshold in distinct.tolist()])
    as_read = cast(nearest, "float32")
    narrowed = np.where(
        nearest <= distinct,
        np.maximum(round_down(distinct), as_read),
        np.minimum(round_down(distinct), step(as_read, "float32", -np.inf)),
    )
    limits = np.finfo(np.float32)
    is_normal = (np.abs(nearest) >= float(limits.tiny)) & (np.abs(nearest) <= float(limits.max))
    return np.where(is_normal, narrowed, distinct)[position]
