"""Check what is asked of SHAP, and choose each member's covers, players and notes: the making of a job."""

from dataclasses import replace
from typing import Literal

import numpy as np

from treedump.arguments import check_choice
from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import DataError, UnsupportedError, UsageError
from treedump.metrics.credit import Credit
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.linear_terms import linear_terms
from treedump.metrics.shap.job import ShapJob
from treedump.metrics.shap.members import MemberShap, Players, owners_of
from treedump.metrics.shap.rescaling import rescaling_notes
from treedump.metrics.statistics import require_sums, rows_by_node
from treedump.model import Model
from treedump.text import counted


def prepare(
    model: Model,
    rows: Dataset,
    *,
    data: Dataset | None = None,
    background: Rows | None = None,
    output: Literal["raw", "score"] = "raw",
    with_pairs: bool = False,
    features: Literal["all", "used", "encoded"] = "all",
) -> ShapJob:
    """The job that explains `rows`, or a refusal if the model has no exact SHAP values.

    Without a background, covers are counted from `data` or, where the file has none, from `rows`. The result
    has a value for "all" features, the "used" ones, or the "encoded" columns.
    """
    check_choice("a kind of output to explain", output, ("raw", "score"))
    if data is not None and background is not None:
        raise UsageError(
            "give --data or --background (data= or background= in Python), not both. Each says which rows to "
            "compare with, and a background makes the other needless."
        )
    if background is not None and not len(background):
        raise DataError("the background has no rows.")
    model.require(output)
    is_encoded = features == "encoded" and model.features.encoding is not None
    players: Players = "inputs" if background is not None else "encoded" if is_encoded else "columns"
    members, notes, first_output = [], list[str](), 0
    for member in model.member_models:
        require_sums(member, "SHAP values")
        if background is None:
            member = _with_covers(member, rows, data, notes)
        means_from = Dataset(background) if background is not None else data or rows
        if (linear := linear_terms(member, means_from, "SHAP values")) and means_from is rows:
            notes.append("For the linear member, the base value is its mean over the explained rows.")
        members.append(
            MemberShap(
                model=member,
                first_output=first_output,
                players=players,
                with_pairs=with_pairs,
                background=background,
                linear=linear,
            )
        )
        first_output += member.outputs.count
    credit = SplitTotals(model, True).credit if is_encoded else _credit(model, players, features == "all")
    notes += [*credit.notes, *_sharing_notes(credit)]
    notes += rescaling_notes(model.outputs, background is not None) if output == "score" else []
    return ShapJob(
        model=model,
        members=tuple(members),
        credit=credit,
        output=output,
        with_pairs=with_pairs,
        background=background,
        notes=tuple(dict.fromkeys(notes)),
    )


def _credit(model: Model, players: Players, with_unused: bool) -> Credit:
    features, read = model.features, model.trees.used_features
    if features.derived:
        read = np.unique(
            np.concatenate([owners_of(one, players)[one.trees.used_features] for one in model.member_models])
        )
    if with_unused:
        read = np.concatenate([np.arange(features.count), read[read >= features.count]])
    return Credit(features, read, as_players=players != "inputs")


def _sharing_notes(credit: Credit) -> list[str]:
    shared = [feature for feature, shares in credit.of_derived.items() if len(shares) > 1]
    if not shared:
        return []
    return [
        f"Some features, such as {credit.features.name(shared[0])!r}, are derived from several inputs, which "
        "share their SHAP values equally. The results for those inputs are not exactly Shapley values."
    ]


def _with_covers(model: Model, rows: Dataset, data: Dataset | None, notes: list[str]) -> Model:
    """The ensemble with covers to explain against. Where they come from is added to `notes`."""
    stored, source = model.trees.cover, model.provenance.source
    if not len(model.trees.splits):
        return model
    if stored is not None and data is None:
        if stored.min() < 0:
            raise UnsupportedError(
                f"{source}: SHAP values weigh nodes by their covers, and some are negative. "
                "Give rows to compare with instead (--background, or background= in Python)."
            )
        return model
    cover = rows_by_node(model, data or rows)
    if cover[0] < 2:
        raise DataError(
            f"{source}: SHAP values need each node's cover (its share of the training rows), and one row is "
            "too few to count covers from. Give rows like the training data with --data or --background "
            "(data= or background= in Python)."
        )
    recomputed = f"recomputed from {counted(cover[0], 'row')}"
    if stored is None:
        notes.append(f"The file has no covers (training rows in each node), so they are {recomputed}.")
    else:
        notes.append(f"The covers (training rows in each node) are {recomputed}, in place of the file's.")
    return replace(model, trees=replace(model.trees, cover=cover))
