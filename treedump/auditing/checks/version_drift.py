"""Files that the newest library refuses, or scores differently from the version that wrote them."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result, Severity
from treedump.auditing.profile import Profile
from treedump.auditing.subject import Subject


def version_drift(subject: Subject, _: Profile | None) -> Iterator[Result]:
    """Yield a finding for each known change. Only a changed score is a warning, as nobody would notice it."""
    for drift in subject.model.provenance.version_drift:
        severity: Severity = "warning" if drift.changes_scores else "info"
        yield Finding(
            check="version-drift",
            severity=severity,
            certainty="proved",
            message=drift.reason,
            details={"changes_scores": drift.changes_scores},
        )
