"""Features that callers must supply and that no tree reads."""

from collections.abc import Iterator

import numpy as np

from treedump.auditing.findings import Finding, Result, Unchecked
from treedump.auditing.policy import GIVE_NAMES
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.text import counted, quoted

_MOST_LISTED = 10_000


def unused_features(subject: Subject, _: Profile | None) -> Iterator[Result]:
    """Yield one note for all of them."""
    features = subject.model.features
    unused = np.setdiff1d(np.arange(features.count), subject.model.used_inputs, assume_unique=True)
    if len(unused):
        names = [features.name(feature) for feature in unused[:_MOST_LISTED].tolist()]
        yield Finding(
            check="unused-features",
            severity="info",
            certainty="proved",
            message=f"The model does not read {len(unused):,} of its {counted(features.count, 'feature')}: "
            f"{quoted(names[:5])}{', among others' if len(unused) > 5 else ''}.{subject.caveat}",
            features=tuple(names),
            details={"count": len(unused)},
        )
    if not features.complete:
        yield Unchecked(
            check="unused-features",
            reason="The file names only the features that its trees use, so there may be others.",
            remedy=GIVE_NAMES,
        )
