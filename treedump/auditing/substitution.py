"""How much faulty values of one feature matter: their rows are scored again with ordinary values."""

from dataclasses import dataclass, replace

import numpy as np

from treedump.auditing.findings import Finding, Row
from treedump.auditing.profile import Profile
from treedump.schema import Flags
from treedump.text import distinct_texts

_MOST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Substitution:
    """What some rows score, against what they would score with ordinary values of one feature."""

    score_name: str
    mean_given: float
    mean_instead: float
    mean_move: float
    rows: tuple[Row, ...]
    """The row that moves most, as given and then as changed."""

    def added_to(self, finding: Finding, share_of_rows: float, instead: str) -> Finding:
        """The finding with these figures and rows. `instead` names the ordinary values, for its message."""
        given, otherwise = distinct_texts(self.mean_given, self.mean_instead)
        return replace(
            finding,
            message=f"{finding.message} In those rows {self.score_name} averages {given}; "
            f"with {instead} it would average {otherwise}.",
            effect=self.mean_move * share_of_rows,
            rows=self.rows,
            details={
                **finding.details,
                "mean_score": self.mean_given,
                "mean_score_otherwise": self.mean_instead,
            },
        )


def substitute(profile: Profile, place: int, is_affected: Flags, rank: int) -> Substitution | None:
    """Score the affected rows of the sample again, with the values in column `place` drawn from other rows.

    If all rows are affected, the values come from between the model's thresholds. The result is None if the
    rows cannot be scored, or if `rank`, the finding's position within its check, is past
    `Subject.most_shown`.
    """
    subject, whole, feature = profile.subject, profile.counts.sample, profile.plan.features[place]
    is_derived = feature >= subject.model.features.count  # No caller can set a derived feature.
    if rank >= subject.most_shown or is_derived or subject.model.blocker("raw"):
        return None
    ordinary = whole.seen[~is_affected & whole.is_scored, place]
    if not len(ordinary := ordinary[~np.isnan(ordinary)]):
        ordinary = subject.numbers(int(subject.features.searchsorted(feature)))
    sample = whole[np.flatnonzero(is_affected & whole.is_scored)[:_MOST_ROWS]]
    if not len(sample) or not len(ordinary):
        return None
    changed = sample.seen.copy()
    changed[:, place] = np.random.default_rng(0).choice(ordinary, len(changed))
    given, instead = (subject.score(profile.rows(values)) for values in (sample.seen, changed))
    moves = abs(given - instead)
    column = subject.most_moved(moves.mean(axis=0))
    row = moves[:, column].argmax()
    pair = sample[np.array([row, row])].shown
    pair[1, place] = changed[row, place]
    return Substitution(
        score_name=subject.score_names[column],
        mean_given=float(given[:, column].mean()),
        mean_instead=float(instead[:, column].mean()),
        mean_move=float(moves[:, column].mean()),
        rows=subject.evidence(profile.rows(pair)),
    )
