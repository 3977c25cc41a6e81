"""What an ordinary `pickle.load` of the file would call beyond the known libraries."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result, named
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject


def unsafe_pickle(subject: Subject, _: Profile | None) -> Iterator[Result]:
    if foreign := subject.model.provenance.foreign_callables:
        yield Finding(
            check="unsafe-pickle",
            severity="error",
            certainty="proved",
            message=f"Opening this file with pickle or joblib would import or call {named(foreign, 10)}, "
            "beyond the known libraries. None of it was run here. "
            "Do not open the file that way until this is explained.",
            details={"callables": list(foreign)},
        )
