"""What an ordinary `pickle.load` of the file would call beyond the known libraries."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from treedump.auditing.findings import Finding, Result
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject
from treedump.text import quoted


def unsafe_pickle(subject: Subject, _: Profile | None) -> Iterator[Result]:
    """Yield an error for the names that the policy does not trust, and a note for those that it does."""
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
            f"{quoted(foreign, most=10)}, which is code from outside the known libraries. "
            f"treedump ran none of it. "
            "Do not open the file that way until you know what it is. If it is your own code, list it under "
            "'trusted' in the policy.",
            details={"callables": foreign},
        )
