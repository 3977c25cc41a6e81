"""How far the score and each feature have moved from baseline rows, and which features moved the score.

A feature's `score_shift` is found by setting its values back to the baseline's, rank by rank, and scoring
again. A model often spreads the scores of its own training rows more widely, so a shift in the score with
none in any feature is only a note.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from treedump.auditing.findings import Finding, Measured, Result, Unchecked
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.engine.rows import with_derived
from treedump.metrics.validation.stability import as_in_baseline, stability_of
from treedump.schema import Floats
from treedump.schema.describe import split_text
from treedump.text import distinct_texts, listed, number_text

MODERATE, LARGE = 0.1, 0.25
"""The customary limits of PSI in credit scoring."""
_MOST_TRACED, _ROWS_TRACED = 20, 2000
"""The features whose part in the score's shift is measured, and the rows that it is measured on."""
_MOST_FINDINGS = 20


def stability(subject: Subject, profile: Profile) -> Iterator[Result]:
    """Yield the table of PSI, a finding on the score, and one for each feature that has shifted."""
    if profile.baseline is None:
        if profile.plan.reference is not None and len(profile.shares.splits):
            yield Measured(stability=_from_stored_counts(profile))
        remedy = "Give the training rows, or other earlier ones, with --baseline."
        yield Unchecked(
            check="stability",
            reason="There are no earlier rows to measure the population stability index (PSI) against.",
            remedy=remedy,
        )
        return
    if not len(profile.outcomes.scores) or not len(profile.baseline.outcomes.scores):
        return  # The library refuses every row, as `unread_parts` has reported.
    before, now = profile.baseline.outcomes.scores, profile.outcomes.scores
    is_pair = before.shape[1] == 2 and len(subject.model.outputs.classes) == 1
    columns = [int(not subject.is_first_positive)] if is_pair else range(before.shape[1])
    by_column = {at: stability_of(before[:, at], now[:, at]) for at in reversed(columns)}
    column, of_score = max(by_column.items(), key=lambda item: item[1].psi)
    means = float(before[:, column].mean()), float(now[:, column].mean())

    features = _by_feature(subject, profile, profile.baseline, column)
    name = "score"
    while name in features.index:
        name += "_"
    score = pd.DataFrame(
        [[*of_score, means[1] - means[0]]], pd.Index([name], name="feature"), features.columns
    )
    yield Measured(stability=pd.concat([score, features]) if len(features) else score)
    yield _of_score(
        subject.score_names[column] if subject.has_scores else "the score", score.iloc[0], means, features
    )
    if of_score.by_chance > LARGE:
        yield Unchecked(
            check="stability",
            reason=f"With so few rows, chance alone gives a PSI of up to {of_score.by_chance:.2f}, "
            "so a large shift can go unseen.",
            remedy="Give at least a few hundred rows in both --data and --baseline.",
            is_required=True,
        )

    moved = features[features["psi"] >= np.maximum(MODERATE, features["psi_by_chance"])]
    used = {subject.model.features.name(feature) for feature in subject.model.used_inputs.tolist()}
    # The used features come first, or shifts in unused ones could crowd out a warning.
    moved = moved.iloc[np.argsort(~moved.index.isin(used), kind="stable")]
    for feature, figures in moved.head(_MOST_FINDINGS).iterrows():
        is_used = feature in used
        shift = None if np.isnan(figures["score_shift"]) else float(figures["score_shift"])
        effect = (
            "" if shift is None else f" That moves the mean score by {number_text(shift, 2, signed=True)}."
        )
        yield Finding(
            check="stability",
            severity="warning" if figures["psi"] >= LARGE and is_used else "info",
            certainty="observed",
            message=f"{feature!r} has shifted from the baseline, with a PSI of {figures['psi']:.2f}."
            f"{effect if is_used else ' The model does not read it.'}",
            features=(str(feature),),
            effect=shift and abs(shift),
            details={"psi": float(figures["psi"])},
        )


def _by_feature(subject: Subject, profile: Profile, baseline: Profile, column: int) -> pd.DataFrame:
    """A row for each input feature, the largest PSI first. `score_shift` is about the score in `column`."""
    features = subject.model.features
    inputs = profile.plan.features[profile.plan.features < features.count].tolist()
    found = [
        stability_of(baseline.given(one), profile.given(one), one in features.categories) for one in inputs
    ]
    psi, shifts = np.array([one.psi for one in found]), np.full(len(inputs), np.nan)
    order = np.argsort(-psi, kind="stable")
    shifts[order[:_MOST_TRACED]] = _score_shifts(profile, baseline, order[:_MOST_TRACED].tolist(), column)
    columns = {"psi": psi, "psi_by_chance": np.array([one.by_chance for one in found]), "score_shift": shifts}
    return pd.DataFrame(columns, pd.Index(list(map(features.name, inputs)), name="feature")).iloc[order]


def _score_shifts(profile: Profile, baseline: Profile, places: list[int], column: int) -> list[float]:
    """For each feature: the mean score, minus what it would be with that feature as in the baseline."""
    model, values = profile.subject.model, profile.scored.seen
    if not len(values) or not len(baseline.scored):
        return [np.nan for _ in places]
    n_rows = max(_ROWS_TRACED // model.outputs.count, 200)

    def mean_score(rows: Floats) -> float:
        return float(model.predict(with_derived(profile.rows(rows), model.features))[:, column].mean())

    shifts, as_given = [], mean_score(values[:n_rows])
    for place in places:
        restored = values[:n_rows].copy()
        restored[:, place] = as_in_baseline(baseline.scored.seen[:, place], values[:, place])[:n_rows]
        shifts.append(as_given - mean_score(restored))
    return shifts


def _of_score(
    name: str, figures: "pd.Series[float]", means: tuple[float, float], features: pd.DataFrame
) -> Finding:
    psi, message = float(figures["psi"]), ""
    is_real = psi > figures["psi_by_chance"]
    shifts = features["score_shift"][features["psi"] > features["psi_by_chance"]].dropna()
    causes = shifts[shifts.abs().nlargest(3).index] if is_real else shifts[:0]
    if len(causes):
        parts = [
            f"{number_text(shift, 2, signed=True)} from {feature!r}" for feature, shift in causes.items()
        ]
        message = f" That change includes {listed(parts)}."
    elif psi >= MODERATE and not is_real:
        message = " With so few rows, that may be chance."
    elif psi >= MODERATE:
        message = " No feature has shifted. A model often gives its own training rows more extreme scores."
    return Finding(
        check="stability",
        severity="warning" if len(causes) and psi >= LARGE else "info",
        certainty="observed",
        message=f"Against the baseline, {name} has a PSI of {psi:.3f}, "
        f"and its mean went from {' to '.join(distinct_texts(*means))}.{message}",
        effect=abs(means[1] - means[0]),
        details={"psi": psi, "behind": causes.to_dict()},
    )


def _from_stored_counts(profile: Profile) -> pd.DataFrame:
    """For each feature, its upper split at which the rows differ most clearly from the training rows."""
    assert profile.plan.reference is not None
    model, shares = profile.plan.reference.model, profile.shares
    order = np.argsort(-shares.standard_errors, kind="stable")
    worst = order[np.sort(np.unique(model.trees.feature[shares.splits[order]], return_index=True)[1])]
    splits = shares.splits[worst].tolist()
    columns = {
        "psi": np.nan,
        "split": [
            split_text(model.trees, model.features, model.provenance, one, brief=True) for one in splits
        ],
        "share_in_training": shares.trained[worst],
        "share_now": shares.now[worst],
        "standard_errors": shares.standard_errors[worst],
    }
    names = [model.features.name(int(model.trees.feature[one])) for one in splits]
    return pd.DataFrame(columns, pd.Index(names, name="feature"))
