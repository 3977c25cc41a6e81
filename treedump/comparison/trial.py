"""Test a converted file that cannot be read back: run it on rows that try every part of its source."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.combine.final import final_models
from treedump.schema import Flags, Floats
from treedump.space.probes import Probes, probes_of
from treedump.writers.protocol import Trial

if TYPE_CHECKING:
    import pandas as pd


def tried(model: Model, run: Callable[[pd.DataFrame], Trial]) -> str:
    """Run the file through `run`, and return a sentence on what was tested.

    Raises UnsupportedError, whose message is a clause, if a row gets another score or label than `model`
    gives it.
    """
    probes = probes_of(model)
    rows = probes.rows
    scores = model.predictor.scores(model.predictor.raw(probes.encoded))
    trial = run(rows)
    with np.errstate(over="ignore"):  # A score beyond the range of the file's type is infinite there.
        is_wrong = ~_are_close(trial.scores, scores.astype(trial.scores.dtype), trial.tolerance)
    if trial.labels is not None:
        # Where scores tie to within rounding, the file need only follow its own.
        spelled = trial.labels.astype(str)
        agree = [
            (trial.labels == one) | (spelled == one.astype(str))
            for one in map(model.outputs.labels, (scores, trial.scores.astype(np.float64)))
        ]
        is_wrong |= ~(agree[0] | agree[1]).all(axis=1) & np.isfinite(scores).all(axis=1)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise UnsupportedError(
            f"in {trial.engine} it gave other answers than the source for {is_wrong.sum():,} of "
            f"{len(rows):,} rows, such as {trial.scores[row, :4].tolist()} against {scores[row, :4].tolist()}"
        )
    return (
        f"Tested, and not proved for every input: in {trial.engine} it gave the source's scores, to "
        f"{trial.tolerance:g}, on {len(rows):,} rows that {_reach(model, probes)}. {trial.remark}"
    ).strip()


def _reach(model: Model, probes: Probes) -> str:
    """A clause on which parts of the model the rows tried."""
    if probes.n_reached == probes.n_leaves:
        leaves = f"all {probes.n_leaves:,} reachable leaves"
    else:
        leaves = f"{probes.n_reached:,} of the {probes.n_leaves:,} leaves"
    splits_on_derived = (model.trees.feature >= model.features.count).any()
    thresholds = "every threshold of an input feature" if splits_on_derived else "every threshold"
    reach = f"reach {leaves} and sit on both sides of {thresholds}"
    if any(final_models(model.outputs.steps)):
        return f"{reach}, in the members; the final model was tried only on what they gave"
    return reach


def _are_close(found: Floats, wanted: Floats, tolerance: float) -> Flags:
    """Whether each row's scores agree.

    A score near 0 can be the difference of large leaves, so the size of a typical score sets the absolute
    tolerance.
    """
    sizes = np.abs(wanted[np.isfinite(wanted)])
    scale = max(float(np.median(sizes)) if len(sizes) else 0.0, min(sizes.max(initial=0), 1.0))
    return np.asarray(np.isclose(found, wanted, tolerance, tolerance * scale, equal_nan=True).all(axis=1))
