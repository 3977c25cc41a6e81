"""Files that the newest library refuses, or scores differently from the version that wrote them."""

from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result
from treedump.auditing.subject import Subject
from treedump.auditing.survey import Survey


def version_drift(subject: Subject, _: Survey | None) -> Iterator[Result]:
    for change in subject.model.provenance.version_drift:
        yield Finding(check="version-drift", severity="warning", certainty="proved", message=change)
