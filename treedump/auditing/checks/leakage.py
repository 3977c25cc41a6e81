"""One feature that nearly decides the target, as one that is made from the target would.

The bar is a share of the target's variation: `DECISIVE_FOR_CLASSES` and the constants after it. One sign is
enough:

- `_decides`: the feature's splits in the first round, or in a forest, remove that share of the impurity. Or
  its values alone explain that share in the user's rows.
- `_copies_labels`: it has no more values than there are classes, takes half of the gain, and explains as much
  as a copy of the labels with one in fifteen wrong.
- `_takes_all`: it takes nearly all the gain. The only real feature does that too, so this also needs
  probabilities that jump from nearly 0 to nearly 1, or a first round that gains far more than the last ones.

A true cause this strong looks like a leak, so the finding is a hint. Without a target, a leak can hide in
extra trees, in a forest that draws few features, and in a file with no statistics.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from treedump.auditing import explained_share
from treedump.auditing.association import FEWEST_ROWS, explained_by
from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.metrics.performance import GroundTruth
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.proportions import ratio
from treedump.text import listed, percent_text

# Shares of the target's variation.
DECISIVE_FOR_CLASSES = 0.90
"""Such a feature alone labels about 39 rows in 40 rightly."""
DECISIVE_FOR_NUMBERS = 0.97
"""Honest measurements of one thing, such as a diamond's weight and its price, reach 0.9."""
DECISIVE_IN_FEW_ROWS = 0.99
"""In a small set of rows, an honest measurement can get close to all."""
DECISIVE_FOR_A_FLAG = 0.68
"""What a copy of the labels explains if about one in fifteen is wrong."""
_MARGIN = 0.04
"""An estimate from the file is rough, so it clears a feature only from this far under the bar."""
_HARDLY_ANY = 0.2
"""A feature that leads in training and explains less than this of new rows is all the more suspect."""

# Shares of the gain.
WORTH_A_NOTE = 0.85
_BLATANT = 0.997
"""With no statistics to go by, only this much is a sign."""
_LEAST_GAIN, _LEAST_GAIN_IN_A_BOOSTER = 0.1, 0.5
"""A booster always picks a leak. A forest that draws its features may seldom get to."""

FEW_ROWS, FEW_ROWS_FOR_A_FLAG = 300, 500
"""Small, clean sets of measurements, such as iris, are nearly decided by one honest feature."""
_FEWEST_FEATURES = 3
"""Of one or two features, one has to lead."""
_MANY_THRESHOLDS = 30
"""A leak into a regression is cut by at least this many thresholds."""
_ADVICE = (
    "It may be a leak: check that it is known when a prediction is needed, and is not made from the target."
)


@dataclass(frozen=True)
class _Signs:
    """What is known of one slot; NaN where it is not."""

    gain_share: float
    in_training: float
    """The share of the target's variation that it explained alone in training."""
    in_data: float
    """The share that it explains alone in the user's rows."""


def leakage(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """Yield a warning for each split feature with a sign, and a note for one with most of the gain."""
    model, trees = subject.model, subject.model.trees
    if not can_leak(model) or not len(trees.splits):
        return
    if trees.gain is None and trees.cover is None and not (profile and profile.has_target):
        yield Unchecked(
            check="leakage",
            reason="The file holds no gains or covers, so only a blatant leak would show.",
            remedy="Give --data and --target.",
        )
    gain = explained_share.gains(subject)
    shares = ratio(explained_share.by_slot(subject, gain), float(gain.sum()))
    in_training = explained_share.impurity_removed(subject, gain)
    # In a booster the first round is a small part, so it counts only for a feature that leads throughout.
    least_gain = _LEAST_GAIN_IN_A_BOOSTER if np.ptp(trees.round) else _LEAST_GAIN
    suspects = [
        slot
        for slot, share in enumerate(shares)
        if share >= least_gain or _leads_without_covers(subject, slot)
    ]
    for slot in suspects:
        feature = int(subject.features[slot])
        if has_enough_labelled_rows(profile) and feature not in model.features.credited(feature):
            continue  # A counter's leak is found in the input that it is made from.
        in_data = _explained_in_data(subject, profile, slot)
        signs = _Signs(float(shares[slot]), float(in_training[slot]), in_data)
        is_leak = any(shows(subject, slot, signs) for shows in (_decides, _copies_labels, _takes_all))
        if is_leak or signs.gain_share >= WORTH_A_NOTE:
            yield _finding(subject, slot, gain, is_leak, signs)


def has_enough_labelled_rows(profile: Profile | None) -> bool:
    """Whether the user gave enough rows with their target to measure how much one feature explains."""
    return profile is not None and profile.has_target and len(profile.counts.sample) >= FEWEST_ROWS


def can_leak(model: Model) -> bool:
    """Whether the check applies: the model has a target, and enough features for one to stand out."""
    is_unsupervised = model.outputs.finds_outliers or model.outputs.has_link("isolation")
    return model.features.count >= _FEWEST_FEATURES and not is_unsupervised


def leak_in_rows(subject: Subject, profile: Profile, slot: int) -> Finding | None:
    """The finding for an input that need not have splits, if it nearly decides the target in the rows."""
    if not can_leak(subject.model) or not (explained := _explained_in_data(subject, profile, slot)) >= _bar(
        subject
    ):
        return None
    name = subject.name(slot)
    return Finding(
        check="leakage",
        severity="warning",
        certainty="hint",
        message=f"{name!r} alone explains {percent_text(explained)} of the target's variation in these "
        f"rows. {_ADVICE}",
        features=(name,),
        details={"in_data": explained},
    )


def _leads_without_covers(subject: Subject, slot: int) -> bool:
    """Whether the slot has the very first split, in a file whose shares of the gain are only a guess."""
    return subject.model.trees.cover is None and bool(subject.boxes.slots[0] == slot)


def _bar(subject: Subject) -> float:
    """The share of the target's variation from which one feature counts as deciding it."""
    if (subject.n_training_rows or FEW_ROWS) < FEW_ROWS:
        return DECISIVE_IN_FEW_ROWS
    return DECISIVE_FOR_CLASSES if subject.model.outputs.classes else DECISIVE_FOR_NUMBERS


def _decides(subject: Subject, slot: int, signs: _Signs) -> bool:
    """Whether the slot alone explains as much as `_bar`, in training or in the user's rows."""
    bar = _bar(subject)
    if signs.in_training >= bar or signs.in_data >= bar:
        return True
    # A forest needs several splits to part three classes, and other features take some of those turns.
    is_close = signs.in_training >= bar - 2 * _MARGIN and bar < DECISIVE_IN_FEW_ROWS
    return (
        is_close
        and subject.model.outputs.count > 2
        and explained_share.classes_kept_whole(subject, slot) > 0.99
    )


def _copies_labels(subject: Subject, slot: int, signs: _Signs) -> bool:
    """Whether the slot has just a value for each class, and nearly always that of the row's own."""
    classes = subject.model.outputs.classes
    if len(classes) != 1 or (subject.n_training_rows or np.inf) < FEW_ROWS_FOR_A_FLAG:
        return False
    if subject.is_discrete[slot]:
        is_flag = len(subject.numbers(slot)) <= len(classes[0]) + 1  # One may be for unseen labels.
    else:
        # Of the thresholds on whole numbers and halfway, a copy of the labels allows this many.
        thresholds = subject.thresholds[slot]
        is_flag = len(thresholds) <= 2 * len(classes[0]) - 3 and subject.whole_share(slot) == 1
        is_flag &= bool((abs(thresholds) <= len(classes[0])).all())
    if not is_flag or not (
        _leads_without_covers(subject, slot) or signs.gain_share >= _LEAST_GAIN_IN_A_BOOSTER
    ):
        return False
    # The first that is known is the most direct.
    estimates = (signs.in_data, signs.in_training, explained_share.explained_by_scores(subject, slot)[0])
    return next((one for one in estimates if not np.isnan(one)), 0) >= DECISIVE_FOR_A_FLAG


def _takes_all(subject: Subject, slot: int, signs: _Signs) -> bool:
    """Whether the slot takes nearly all the gain, and nothing shows that much is left unexplained."""
    model, bar = subject.model, _bar(subject)
    doubtful = bar - _MARGIN
    # An oblivious tree must split every node of a level alike, so even a leak leaves some gain to others.
    if signs.gain_share < (doubtful if model.training.oblivious else (1 + bar) / 2):
        return False
    if signs.in_training < doubtful or _HARDLY_ANY < signs.in_data < doubtful:
        return False
    if model.outputs.classes:
        as_scored, stretched = explained_share.explained_by_scores(subject, slot)
        can_glide = len(subject.thresholds[slot]) > len(model.outputs.classes[0])
        return not (as_scored < DECISIVE_FOR_A_FLAG or (can_glide and stretched < doubtful))
    if np.isnan(explained := explained_share.explained_beside_noise(subject, slot)):
        # A regression in a few coarse steps has not come to its lesser features.
        is_fine = len(subject.thresholds[slot]) >= _MANY_THRESHOLDS and model.trees.depth.max() >= 3
        return bool(is_fine) and signs.gain_share >= _BLATANT
    return explained >= doubtful


def _explained_in_data(subject: Subject, profile: Profile | None, slot: int) -> float:
    if profile is None or not has_enough_labelled_rows(profile):
        return np.nan
    values = profile.given(int(subject.features[slot]))
    ideal = GroundTruth(profile.counts.sample.target, profile.subject.model.outputs).ideal
    return explained_by(values, bool(subject.is_discrete[slot]), ideal)


def _finding(subject: Subject, slot: int, gain: Floats, is_leak: bool, signs: _Signs) -> Finding:
    name, splits = subject.name(slot), subject.model.trees.fitted_among(subject.splits_on(slot))
    figures = {key: figure for key, figure in asdict(signs).items() if not np.isnan(figure)}
    wordings = {
        "gain_share": "takes {} of the model's gain",
        "in_training": "alone explains {} of the target's variation in training",
        "in_data": "alone explains {} of the target's variation in the given rows",
    }
    facts = listed([wordings[key].format(percent_text(figure)) for key, figure in figures.items()])
    advice = _ADVICE if is_leak else "A strong, legitimate feature can do that, so it need not be a leak."
    rows, effect = subject.rows_across_split(int(splits[gain[splits].argmax()]))
    return Finding(
        check="leakage",
        severity="warning" if is_leak else "info",
        certainty="hint",
        message=f"{name!r} {facts}. {advice}",
        features=(name,),
        effect=effect,
        rows=rows,
        details=figures,
    )
