"""Blanks in a feature that had none in training. The library scores them without a word, by a fixed rule."""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked, named
from treedump.auditing.subject import Subject
from treedump.auditing.survey import Survey, refuses_blanks
from treedump.metrics.splits import ratio
from treedump.schema import Ints, Trees

BY_CHANCE = 1e-3
"""Blanks this likely to have all fallen outside the training rows are no sign of a change."""
FEWEST_SPLITS = 12
_FEWEST_SPLITS_IN_MODEL = 20


def missing_values(subject: Subject, survey: Survey) -> Iterator[Result]:
    model, tally = subject.model, survey.tally
    is_refused = refuses_blanks(model.features, survey.plan.features)
    unknown = []
    for place in np.flatnonzero(tally.blank).tolist():
        feature, n_blank = int(survey.plan.features[place]), int(tally.blank[place])
        name, column = model.features.name(feature), subject.cells.column_of(feature)
        opening = f"{name!r} is blank in {survey.in_words(n_blank)}"
        if is_refused[place]:
            message = f"{opening}, and the library version that wrote the model refuses such rows."
            rows = subject.evidence(
                survey.rows(tally.sample.given[np.isnan(tally.sample.given[:, place])][:1])
            )
            yield Finding(
                check="missing-values",
                severity="error",
                certainty="observed",
                message=message,
                features=(name,),
                rows=rows,
                details={"rows": n_blank},
            )
        elif column is not None and not (is_known := model.training.saw_missing.get(feature)):
            if is_known is not None or _follows_a_default(subject, column, n_blank / tally.n_rows):
                yield _new_blanks(subject, survey, place, opening, is_stated=is_known is not None)
            else:
                unknown.append(name)
    if unknown:
        yield Unchecked(
            check="missing-values",
            reason=f"There are blanks in {named(unknown)}. The file does not say "
            "whether training had any, and the splits do not rule it out.",
            remedy="Ask the model's owner.",
        )


def _follows_a_default(subject: Subject, column: int, share: float) -> bool:
    """Whether the splits place blanks by a rule of thumb. Those that met any choose a side by the target."""
    trees = subject.model.trees
    # An imputer decides the side on purpose, and oblivious trees fix it whatever they met.
    if subject.model.features.encoding is not None or subject.is_oblivious:
        return False
    if len(trees.splits) >= _FEWEST_SPLITS_IN_MODEL and _have_one_rule(trees, trees.splits):
        return True
    splits = subject.cells.splits_on(column)
    reach = ratio(subject.cover[splits], subject.cover[trees.roots[trees.tree[splits]]])
    would_meet_blanks = reach * share * (subject.n_training_rows or 1000) >= 2
    return np.count_nonzero(would_meet_blanks) >= FEWEST_SPLITS and _have_one_rule(trees, splits)


def _have_one_rule(trees: Trees, splits: Ints) -> bool:
    """Always left, always right, the way that zero goes, or to the side with more rows."""
    splits = splits[~np.isnan(trees.threshold[splits])]
    goes_left, left = trees.missing_left[splits], trees.left[splits]
    rules = [np.True_, np.False_, trees.threshold[splits] >= 0]
    if trees.count is not None:
        larger = np.sign(trees.count[left] - trees.count[left + 1])
        rules.append(np.where(larger == 0, goes_left, larger > 0))
    return len(splits) >= FEWEST_SPLITS and any((goes_left == rule).all() for rule in rules)


def _new_blanks(subject: Subject, survey: Survey, place: int, opening: str, is_stated: bool) -> Finding:
    tally, feature = survey.tally, int(survey.plan.features[place])
    n_blank, is_blank = int(tally.blank[place]), np.isnan(tally.sample.given[:, place])
    chance = (tally.n_rows / (tally.n_rows + (subject.n_training_rows or tally.n_rows))) ** n_blank
    swap = survey.swap(place, is_blank)
    evidence = "it never was in training" if is_stated else "its splits show no sign of blanks in training"
    return Finding(
        check="missing-values",
        severity="warning" if chance < BY_CHANCE else "info",
        certainty="observed",
        message=f"{opening}, but {evidence}.{swap.sentence('those filled in') if swap else ''}",
        features=(subject.model.features.name(feature),),
        effect=swap.mean_move * n_blank / tally.n_rows if swap else None,
        rows=subject.evidence(swap.rows) if swap else (),
        details={"rows": n_blank, **(swap.details if swap else {})},
    )
