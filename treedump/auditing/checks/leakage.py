"""One feature that nearly decides the target, as one that is made from the target would."""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.association import FEWEST_ROWS, explained_by
from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.subject import Subject
from treedump.auditing.survey import Survey
from treedump.metrics.scoring import Truth
from treedump.metrics.splits import ratio
from treedump.metrics.value_changes import level_gains, value_gains
from treedump.schema import Floats

DECISIVE_FOR_TWO_CLASSES = 0.90
DECISIVE = 0.97
DECISIVE_IN_FEW_ROWS = 0.99
"""Shares of the target's variation. In a small set of rows, an honest measurement can get close to all."""
FEW_ROWS = 300
WORTH_A_NOTE = 0.85
_FEWEST_FEATURES = 3
_LEAST_GAIN = 0.1
_LEAST_GAIN_IN_A_BOOSTER = 0.5
_LEAST_MET = 0.2
_FINE = 30
"""Thresholds."""
_MARGIN = 0.04
_NOISE = 0.2
"""A feature that leads in training and explains less than this of new rows is all the more suspect."""


def leakage(subject: Subject, survey: Survey | None) -> Iterator[Result]:
    model, trees = subject.model, subject.model.trees
    if model.features.count < _FEWEST_FEATURES or model.outputs.link == "isolation" or not len(trees.splits):
        return
    if trees.gain is None and trees.cover is None and not (survey and survey.has_target):
        yield Unchecked(
            check="leakage",
            reason="The file holds no gains or covers, so only a blatant leak would show.",
            remedy="Give --data and --target.",
        )
    gain = _gains(subject)
    shares = ratio(_by_column(subject, gain), gain.sum())
    in_training = _explained_in_training(subject, gain)
    has_two_classes = sum(map(len, model.outputs.classes)) == 2
    decisive = DECISIVE_FOR_TWO_CLASSES if has_two_classes else DECISIVE
    if (subject.n_training_rows or FEW_ROWS) < FEW_ROWS:
        decisive = DECISIVE_IN_FEW_ROWS

    # An oblivious tree must split every node of a level alike, so even a leak leaves some gain to others.
    all_gain = decisive - _MARGIN if model.training.oblivious else (1 + decisive) / 2
    # In a booster the first round is a small part, so it counts only for a feature that leads throughout.
    least_gain = _LEAST_GAIN_IN_A_BOOSTER if np.ptp(trees.round) else _LEAST_GAIN
    for column in np.flatnonzero(shares >= least_gain).tolist():
        share, explained = float(shares[column]), float(in_training[column])
        observed = _explained_in_data(subject, survey, column)
        # All of the gain proves little where other signs show that much of the target is left unexplained.
        is_contradicted = explained < decisive - _MARGIN or _NOISE < observed < decisive - _MARGIN
        takes_all = share >= all_gain and not is_contradicted and not _stopped_short(subject, column)
        is_decisive = takes_all or explained >= decisive or observed >= decisive
        if is_decisive or share >= WORTH_A_NOTE:
            figures = {"gain_share": share, "in_training": explained, "in_data": observed}
            yield _finding(subject, column, gain, is_decisive, figures)


def _gains(subject: Subject) -> Floats:
    model, trees = subject.model, subject.model.trees
    if trees.gain is not None:
        return trees.gain.clip(min=0)
    return (level_gains if model.training.oblivious else value_gains)(model, subject.cover)


def _stopped_short(subject: Subject, column: int) -> bool:
    """Whether the model is too small to have come to its lesser features.

    A booster is, if it still gains as much as it did at first; so is a regression in a few coarse steps.
    """
    trees, outputs = subject.model.trees, subject.model.outputs
    if trees.gain is None:
        return not outputs.classes and (
            len(subject.cells.thresholds[column]) < _FINE or trees.depth.max() < 3
        )
    if outputs.aggregation != "sum" or not np.ptp(trees.round):
        return False
    by_round = np.bincount(trees.round[trees.tree], trees.gain)
    return bool(by_round[-1] > by_round[0] / 2)


def _by_column(subject: Subject, values: Floats) -> Floats:
    splits = subject.model.trees.splits
    return np.bincount(subject.cells.column[splits], values[splits], len(subject.cells)).astype(np.float64)


def _explained_in_training(subject: Subject, gain: Floats) -> Floats:
    """Per column, the share of the target's impurity that its splits remove; NaN if that is unknown.

    Only the first round's trees were fitted to the target itself.
    """
    trees, outputs = subject.model.trees, subject.model.outputs
    is_first = (trees.round == trees.round.min())[trees.tree]
    if trees.impurity is not None and trees.cover is not None:
        impurities = trees.impurity * trees.cover * is_first
        # A forest may meet the feature only far down a tree. Trees for separate classes must all be decided.
        met = _by_column(subject, impurities * subject.paths.is_first_split)
        whole = impurities[trees.roots].sum()
        impurity = whole if trees.output.any() else np.maximum(met, whole * _LEAST_MET)
        return ratio(_by_column(subject, gain * is_first), impurity, np.nan)
    explained = np.full(len(subject.cells), np.nan)
    sizes = trees.count if trees.hessian is None else trees.hessian
    if outputs.is_binary and outputs.link == "sigmoid" and trees.gain is not None and sizes is not None:
        # The first Newton step on the log loss gains R² for each row, and a row's hessian is p (1 - p).
        column, first_tree = subject.cells.column[0], slice(trees.offsets[1])
        if column >= 0 and sizes[0] > 0 and gain[0] >= DECISIVE_FOR_TWO_CLASSES * gain[first_tree].sum():
            left = sizes[1] / sizes[0]
            share = gain[0] / sizes[0] * (1 if trees.hessian is None else left * (1 - left))
            # Class weights upset the sum, so only a value that a leak would give is believed.
            explained[column] = min(share, 1) if WORTH_A_NOTE <= share <= 1.02 else np.nan
    return explained


def _explained_in_data(subject: Subject, survey: Survey | None, column: int) -> float:
    if survey is None or not survey.has_target or len(survey.tally.sample.key) < FEWEST_ROWS:
        return np.nan
    sample = survey.tally.sample
    values = sample.given[:, survey.place(int(subject.cells.features[column]))]
    ideal = Truth(sample.target, subject.model.outputs).ideal
    return explained_by(values, bool(subject.cells.is_discrete[column]), ideal)


def _finding(
    subject: Subject, column: int, gain: Floats, is_decisive: bool, figures: dict[str, float]
) -> Finding:
    name, splits = subject.name(column), subject.cells.splits_on(column)
    figures = {key: figure for key, figure in figures.items() if not np.isnan(figure)}
    wordings = {
        "gain_share": "takes {:.1%} of the gain",
        "in_training": "alone explains {:.1%} of the target in training",
        "in_data": "alone explains {:.1%} of it in these rows",
    }
    facts = ", and ".join(wordings[key].format(figure) for key, figure in figures.items())
    advice = (
        "Check that it is known when a prediction is needed, and is not made from the target."
        if is_decisive
        else "One real measurement can do that."
    )
    rows, effect = subject.astride(int(splits[gain[splits].argmax()]))
    return Finding(
        check="leakage",
        severity="warning" if is_decisive else "info",
        certainty="hint",
        message=f"{name!r} {facts}. {advice}",
        features=(name,),
        effect=effect,
        rows=rows,
        details=figures,
    )
