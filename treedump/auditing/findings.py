"""What an audit gives back: findings with their evidence, and what it could not check."""

from collections.abc import Mapping
from copy import deepcopy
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
"""What is "proved" holds for every input, "observed" was measured on rows, and a "hint" is worth a look."""

AuditVerdict: TypeAlias = Literal["pass", "review", "incomplete", "fail"]

Row: TypeAlias = dict[str, Label | None]
"""Every feature by name, with labels spelled out. A missing value is NaN."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that a reviewer should know."""

    check: str
    """The check's name, such as "leakage"."""
    severity: Severity
    """One of "error", "warning" and "info"."""
    certainty: Certainty
    """Whether it is "proved" for every input, "observed" on rows, or a "hint"."""
    message: str
    """The finding in words."""
    features: tuple[str, ...] = ()
    """The features that it is about."""
    effect: float | None = None
    """How far it moves the score, in `Report.unit`; None if that has no size."""
    rows: tuple[Row, ...] = ()
    """Rows that show it in the original library. A wide model's later findings have none."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The message's figures, unrounded."""


def _as_dict(finding: Finding) -> dict[str, object]:
    """A copy, as from `asdict`, which would take seconds over rows of thousands of features."""
    return vars(finding) | {"rows": tuple(map(dict, finding.rows)), "details": deepcopy(finding.details)}


@dataclass(frozen=True, kw_only=True)
class Unchecked:
    """A check, or a part of one, that could not be made."""

    check: str
    """The check's name."""
    reason: str
    """Why it could not be made."""
    remedy: str = ""
    """What would allow it, if anything would."""
    is_required: bool = False
    """Whether it keeps the audit from passing."""


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """How far one feature alone can move the score, in `Report.unit`."""

    feature: str
    """The feature's name."""
    bound: float | None
    """No move is larger. None if there is no proof."""
    found: float | None
    """The largest move that a search found. None if the feature was not searched."""


@dataclass(frozen=True, eq=False)
class Measured:
    """Figures that a check has measured, for the fields of `Report` with the same names."""

    performance: dict[str, Any] | None = None
    groups: pd.DataFrame | None = None
    stability: pd.DataFrame | None = None


Result: TypeAlias = Finding | Unchecked | Sensitivity | Measured
"""What a check yields."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(Displayed):
    """The result of `audit`."""

    provenance: Provenance
    """The model's file and library."""
    findings: tuple[Finding, ...]
    """Errors first, then warnings, then notes; within each, by effect."""
    unchecked: tuple[Unchecked, ...] = ()
    """What could not be checked, and why."""
    sensitivity: tuple[Sensitivity, ...] = ()
    """How far each used feature can move the score, the largest first."""
    unit: str = "score"
    """The unit of effects: "score", or "raw output" if the file gives no link function."""
    n_rows: int | None = None
    """How many rows of data were checked."""
    sampled_rows: int | None = None
    """The size of the sample behind `performance` and `groups`; None for all rows."""
    target: tuple[str, ...] = ()
    """The target's columns, if given by name."""
    rule: DecisionRule | None = None
    """How scores became decisions."""
    performance: dict[str, Any] | None = None
    """With a target: "auc", "brier" and so on, their "intervals", and tables such as "lift"."""
    groups: pd.DataFrame | None = None
    """A row for each group of each protected column."""
    stability: pd.DataFrame | None = None
    """A row for each feature and, with a baseline, a first row for the score."""
    policy: Mapping[str, object] = field(default_factory=dict)
    """The policy's entries."""
    evidence: Evidence = field(default_factory=Evidence)
    """treedump's version and each input's SHA-256."""
    excerpt: Dataset | None = None
    """Up to 1,000 of the rows, for a page's charts."""

    def count(self, severity: Severity) -> int:
        """The number of findings of this severity."""
        return sum(finding.severity == severity for finding in self.findings)

    def reaches(self, severity: Severity) -> bool:
        """Whether any finding has this severity, or a higher one."""
        return any(map(self.count, SEVERITIES[SEVERITIES.index(severity) :]))

    @property
    def is_complete(self) -> bool:
        """Whether the whole model, the given rows and every rule of the policy were checked."""
        return not any(entry.is_required for entry in self.unchecked)

    @property
    def verdict(self) -> AuditVerdict:
        """One of "fail", "incomplete", "review" and "pass"."""
        if self.reaches("error"):
            return "fail"
        if not self.is_complete:
            return "incomplete"
        return "review" if self.reaches("warning") else "pass"

    @property
    def summary(self) -> str:
        """Counts, such as "1 error, 0 warnings, 7 notes; 2 not checked"."""
        nouns: dict[Severity, str] = {"error": "error", "warning": "warning", "info": "note"}
        counts = ", ".join(counted(self.count(severity), noun) for severity, noun in nouns.items())
        return f"{counts}; {len(self.unchecked)} not checked" if self.unchecked else counts

    @property
    def reasons(self) -> list[str]:
        """Why it is not a pass: errors, required checks that were not made, and warnings."""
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
            "findings": [_as_dict(finding) for finding in self.findings],
            "sensitivity": [dict(vars(entry)) for entry in self.sensitivity],
            "unchecked": [dict(vars(entry)) for entry in self.unchecked],
        }

    def __repr__(self) -> str:
        return f"<audit of {self.provenance.source}: {self.verdict} ({self.summary})>"
