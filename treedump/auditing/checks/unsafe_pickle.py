"""What an ordinary `pickle.load` of the file would call beyond the known libraries."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.text import quoted


def unsafe_pickle(subject: Subject, _: Profile | None) -> Iterator[Result]:
    names, patterns = subject.model.provenance.foreign_callables, subject.policy.trusted
    if trusted := [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]:
        yield Finding(
            check="unsafe-pickle",
            severity="info",
            certainty="proved",
            message=f"The pickle imports {quoted(trusted, most=10)}, which the policy trusts.",
            details={"trusted": trusted},
        )
    if foreign := [name for name in names if name not in trusted]:
        yield Finding(
            check="unsafe-pickle",
            severity="error",
            certainty="proved",
            message=f"Opening this file with pickle or joblib would import or call "
            f"{quoted(foreign, most=10)}, beyond the known libraries. None of it was run here. "
            "Do not open the file that way until this is explained.",
            details={"callables": foreign},
        )
