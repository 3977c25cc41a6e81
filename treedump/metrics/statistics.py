"""The covers and gains that a metric needs: the file's own, recomputed from rows, or a refusal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import DataError, NotRecordedError, UnsupportedError
from treedump.metrics.value_changes import value_gains
from treedump.model import Model
from treedump.progress import track
from treedump.schema import Floats, Ints
from treedump.text import listed

STATISTICS = ("gain", "cover")
RECOMPUTE = "Give rows with --data (data= in Python) to recompute them."
_PAIRS_AT_ONCE = 2**22


def absent_statistics(model: Model, needs: Iterable[str]) -> list[str]:
    """Those of the statistics in `needs` that the model lacks."""
    return [name for name in STATISTICS if name in needs and getattr(model.trees, name) is None]


def with_statistics(model: Model, needs: Sequence[str], data: Dataset | None, purpose: str) -> Model:
    """The model with the statistics in `needs`. Those that its file lacks are recomputed, and so marked.

    A recomputed cover counts the rows of `data`. A recomputed gain is the squared error that a split removes
    from its children's cover-weighted mean values: `left * right / (left + right) * gap ** 2`, for their
    covers and the gap between their means. That is the stored gain only for squared error with no
    regularisation, so it has its own unit.
    """
    if not (absent := absent_statistics(model, needs)):
        return model
    if data is None:
        lacking = listed([f"{name}s" for name in absent], "or")
        raise NotRecordedError(
            f"{model.provenance.source}: the file has no {lacking}, which are needed for {purpose}. "
            f"{RECOMPUTE}"
        )
    trees, training = model.trees, model.training
    if (cover := trees.cover) is None:
        cover = rows_by_node(model, data)
        trees = replace(trees, cover=cover)
        training = replace(training, cover_unit="rows", recomputed=training.recomputed | {"cover"})
    if "gain" in absent:
        require_one_unit(model, "recomputed gains")
        trees = replace(trees, gain=value_gains(model, cover))
        unit = f"recomputed squared error over {training.cover_unit}"
        training = replace(training, gain_unit=unit, recomputed=training.recomputed | {"gain"})
    return replace(model, trees=trees, training=training)


def rows_by_node(model: Model, data: Dataset) -> Floats:
    """The number of rows that reach each node."""
    model.require("leaf")
    counts = sum(model.map_batches(partial(_count_leaves, model), data), np.zeros(model.trees.n_nodes))
    if not counts.any():
        raise DataError(f"{model.provenance.source}: there are no rows to recompute its covers from.")
    return model.trees.sum_up(counts)


def _count_leaves(model: Model, batch: Dataset) -> Floats:
    counts = np.zeros(model.trees.n_nodes)
    for _, leaves in routed(model, model.read_rows(batch)):
        counts += np.bincount(leaves.ravel(), minlength=len(counts))
    return counts


def routed(model: Model, rows: Rows) -> Iterator[tuple[slice, Ints]]:
    """A stretch of the rows, and their leaves in each tree, a few million at a time.

    Stretches start at multiples of 8, so that they line up with arrays of bits.
    """
    size = 8 * max(_PAIRS_AT_ONCE // len(model.trees) // 8, 1)
    starts = range(0, len(rows), size)
    for start in track(starts, "Routing rows", len(starts)):
        stretch = slice(start, min(start + size, len(rows)))
        yield stretch, model.predictor.leaves(rows[stretch])


def require_sums(model: Model, purpose: str) -> None:
    """Refuse a model whose raw output is not a weighted sum of its leaves."""
    if model.outputs.aggregation == "mixed":
        raise _refusal(model, purpose, "one of its members does not add up its trees")
    if not model.outputs.is_additive:
        cause = f"it takes the {model.outputs.aggregation} of its trees, which is not additive"
        raise _refusal(model, purpose, cause)


def require_constant_sums(model: Model, purpose: str) -> None:
    """Refuse a model whose raw output is not a weighted sum of constant leaves."""
    require_sums(model, purpose)
    if model.trees.linear is not None:
        raise _refusal(model, purpose, "its leaves are linear models")


def require_one_unit(model: Model, purpose: str) -> None:
    """Refuse to add up changes of raw outputs where some members give log-odds and others probabilities."""
    units = {(member.outputs.plain_link, member.outputs.count) for member in model.members}
    if len(units) > 1:
        raise _refusal(model, purpose, "its members' raw outputs have different units")


def _refusal(model: Model, purpose: str, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"{model.provenance.source}: {purpose} cannot be computed, as {cause}. "
        "Use permutation importance instead."
    )


def recomputed_notes(model: Model, needs: Iterable[str]) -> list[str]:
    """A line that marks a result as standing on recomputed statistics, if it does."""
    names = [name for name in STATISTICS if name in needs and name in model.training.recomputed]
    if not names:
        return []
    caveat = " Such gains cannot be compared with stored ones." if "gain" in names else ""
    plural = listed([f"{name}s" for name in names])
    return [f"{model.provenance.source}: its {plural} are recomputed from the given rows.{caveat}"]


def model_notes(*models: Model) -> list[str]:
    """What a reader of any result from these models should know."""
    return [note for model in models for note in model.provenance.cited_notes]


def member_notes(model: Model, output: str) -> list[str]:
    """The note for a result on the members' raw outputs, which must not pass for one on the whole model."""
    if output != "raw" or len(model.members) < 2 or model.blocker() is not None:
        return []
    return [
        "These are the raw outputs of the model's members, before they are combined. "
        'For the whole model, give --kind score (output="score" in Python).'
    ]
