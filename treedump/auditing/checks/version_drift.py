"""Files that the newest library refuses, or scores differently from the version that wrote them."""

import re
from collections.abc import Iterator

from treedump.auditing.findings import Finding, Result, Severity
from treedump.auditing.subject import Subject
from treedump.auditing.survey import Survey

# A refusal is loud, and befalls sound files one release old. A changed score is what nobody would notice.
_REFUSAL = re.compile(r"refuses? this file|not read|cannot predict")


def version_drift(subject: Subject, _: Survey | None) -> Iterator[Result]:
    for change in subject.model.provenance.version_drift:
        severity: Severity = "info" if _REFUSAL.search(change) else "warning"
        yield Finding(check="version-drift", severity=severity, certainty="proved", message=change)
