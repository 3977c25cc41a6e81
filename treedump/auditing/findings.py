"""What an audit gives back: findings with their evidence, and what it could not check."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

import pandas as pd

from treedump.data.dataset import Dataset
from treedump.display import Displayed
from treedump.evidence import Evidence
from treedump.metrics.decision import DecisionRule
from treedump.schema import Label, Provenance
from treedump.text import counted

Severity: TypeAlias = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")

Certainty: TypeAlias = Literal["proved", "observed", "hint"]
"""It follows from the file, for every input; it was measured on rows; or it is a pattern worth a look."""

AuditVerdict: TypeAlias = Literal["pass", "review", "incomplete", "fail"]

Row: TypeAlias = dict[str, Label | None]
"""Every feature by name, with labels spelled out. A missing value is NaN."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that a reviewer should know."""

    check: str
    severity: Severity
    certainty: Certainty
    message: str
    features: tuple[str, ...] = ()
    effect: float | None = None
    """How far it moves the score, in `Report.unit`. None where it has no such size."""
    rows: tuple[Row, ...] = ()
    """Rows that show it when the original library scores them."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The message's figures, for programs."""


@dataclass(frozen=True, kw_only=True)
class Unchecked:
    """A check, or a part of one, that could not be made."""

    check: str
    reason: str
    remedy: str = ""
    """What would allow it, if anything would."""
    is_required: bool = False
    """It is a rule of the policy, the given rows, or a part of the model: so the audit cannot pass."""


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """How far one feature alone can move the score, in `Report.unit`."""

    feature: str
    bound: float | None
    """No two rows that differ in this feature alone are further apart. None if there is no proof."""
    found: float | None
    """The largest move that a search found. None if the feature was not searched."""


@dataclass(frozen=True, eq=False)
class Measured:
    """Figures for the field of `Report` that has this name."""

    name: Literal["performance", "groups", "stability"]
    figures: Any


Result: TypeAlias = Finding | Unchecked | Sensitivity | Measured
"""What a check yields."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(Displayed):
    """The result of `audit`."""

    provenance: Provenance
    findings: tuple[Finding, ...]
    """The gravest first, and then by their effect on the score."""
    unchecked: tuple[Unchecked, ...] = ()
    sensitivity: tuple[Sensitivity, ...] = ()
    """For each used feature, the largest move first. The first few are findings too, with rows."""
    unit: str = "score"
    """What effects are measured in: "score", or "raw output" if the file does not give the link."""
    n_rows: int | None = None
    """The rows of data that were checked, if any were given."""
    sampled_rows: int | None = None
    """The size of the random sample that `performance` and `groups` count. None if they count every row."""
    target: tuple[str, ...] = ()
    """The columns with the true answers, if they were given by name."""
    rule: DecisionRule | None = None
    """How scores became the decisions that are counted."""
    performance: dict[str, Any] | None = None
    """With a target: "auc", "brier" and so on, their "intervals", and tables such as "lift"."""
    groups: pd.DataFrame | None = None
    """A row for each group of each protected column."""
    stability: pd.DataFrame | None = None
    """By feature. With a baseline, the score comes first."""
    policy: Mapping[str, Any] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    excerpt: Dataset | None = None
    """Up to 1,000 of the rows, for the charts of a page. They are not in the JSON."""

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    def reaches(self, severity: Severity) -> bool:
        """Whether any finding is this grave, or graver."""
        return any(map(self.count, SEVERITIES[SEVERITIES.index(severity) :]))

    @property
    def is_complete(self) -> bool:
        """Whether the whole model was read, and every rule of the policy and the given rows were checked."""
        return not any(entry.is_required for entry in self.unchecked)

    @property
    def verdict(self) -> AuditVerdict:
        if self.reaches("error"):
            return "fail"
        if not self.is_complete:
            return "incomplete"
        return "review" if self.reaches("warning") else "pass"

    @property
    def summary(self) -> str:
        """What stands behind the verdict, such as "1 error, 0 warnings, 7 notes; 2 not checked"."""
        nouns: dict[Severity, str] = {"error": "error", "warning": "warning", "info": "note"}
        counts = ", ".join(counted(self.count(severity), noun) for severity, noun in nouns.items())
        return f"{counts}; {len(self.unchecked)} not checked" if self.unchecked else counts

    @property
    def reasons(self) -> list[str]:
        """Why it is no pass: the errors, then what had to be checked and was not, then the warnings."""
        errors, warnings = (
            [one.message for one in self.findings if one.severity == kind] for kind in ("error", "warning")
        )
        return [*errors, *dict.fromkeys(one.reason for one in self.unchecked if one.is_required), *warnings]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, as `treedump audit --format json` prints it."""
        about = self.provenance
        return {
            "model": about.source,
            "verdict": self.verdict,
            "sha256": about.sha256,
            "library": about.library,
            "version": about.version,
            "n_rows": self.n_rows,
            "sampled_rows": self.sampled_rows,
            "target": list(self.target),
            "unit": self.unit,
            **asdict(self.evidence),
            "policy": dict(self.policy),
            "decision": self.rule and self.rule.text,
            "performance": self.performance,
            "groups": None if self.groups is None else self.groups.to_dict("records"),
            "stability": None if self.stability is None else self.stability.reset_index().to_dict("records"),
            "findings": [asdict(finding) for finding in self.findings],
            "sensitivity": [asdict(entry) for entry in self.sensitivity],
            "unchecked": [asdict(entry) for entry in self.unchecked],
        }

    def __repr__(self) -> str:
        return f"<audit of {self.provenance.source}: {self.verdict} ({self.summary})>"
