"""Leaks, IDs and codes for "unknown" in the inputs that derived features or linear terms read.

The checks `leakage`, `identifier` and `sentinel` start from a feature's splits. An input that goes into PCA,
a category counter, a linear member or a stack's final model has none there, so it is tested on the user's
rows.
"""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.association import FEWEST_ROWS
from treedump.auditing.checks.identifier import identifier_in_rows
from treedump.auditing.checks.leakage import can_leak, has_enough_labelled_rows, leak_in_rows
from treedump.auditing.checks.sentinel import sentinel_in_rows
from treedump.auditing.findings import Result, Unchecked
from treedump.auditing.members import inputs_passed_to_final_trees
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.space.grid import formula_inputs
from treedump.text import quoted

_GIVE_LABELLED_ROWS = f"Give --data and --target, with {FEWEST_ROWS} rows or more."


def unsplit_inputs(
    subject: Subject, profile: Profile | None, reported: set[tuple[str, str]]
) -> Iterator[Result]:
    """Test those inputs on the rows, or say that they were not tested.

    `reported` holds the pairs of a check and a feature that the splits have already raised an alarm for.
    """
    model = subject.model
    inputs = formula_inputs(model)
    if profile is not None:
        for slot in subject.features.searchsorted(inputs).tolist():
            for test in (leak_in_rows, identifier_in_rows, sentinel_in_rows):
                finding = test(subject, profile, slot)
                if finding and (finding.check, subject.name(slot)) not in reported:
                    yield finding
    if has_enough_labelled_rows(profile):
        return
    if len(passed := inputs_passed_to_final_trees(model)):
        yield Unchecked(
            check="whole-model",
            reason=f"The stack's final trees read {quoted(map(model.features.name, passed.tolist()))} "
            f"directly. "
            "A leak there can only be found on rows with their target.",
            remedy=_GIVE_LABELLED_ROWS,
            is_required=True,
        )
    unsplit = np.setdiff1d(inputs, np.append(model.trees.feature[model.trees.splits], passed)).tolist()
    reason = f"Only derived features or linear terms read {quoted(map(model.features.name, unsplit))}."
    if unsplit and can_leak(model):
        yield Unchecked(check="leakage", reason=reason, remedy=_GIVE_LABELLED_ROWS)
    if unsplit and profile is None:
        yield Unchecked(check="identifier", reason=reason, remedy=_GIVE_LABELLED_ROWS)
