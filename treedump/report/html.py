"""Fill the templates. Every value is escaped, since names and labels come from strangers' files."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treedump.auditing.findings import Finding
from treedump.report.labels import value_text
from treedump.report.terminal import number_text, printable

_MOST_ROWS = 4
_MOST_FEATURES = 15


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("treedump.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number_text, evidence=_evidence)
    return environment


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _evidence(finding: Finding) -> Mapping[str, Any]:
    """A finding's rows: a column for each feature that it is about or that varies, and the rest said once."""
    rows = [{name: value_text(value) for name, value in row.items()} for row in finding.rows[:_MOST_ROWS]]
    about = [name for name in finding.features if name in rows[0]]
    varying = [name for name in rows[0] if any(row[name] != rows[0][name] for row in rows)]
    columns = list(dict.fromkeys([*about, *varying]))[:_MOST_FEATURES]
    apart = {*about, *varying}
    shared = [name for name in rows[0] if name not in apart][: _MOST_FEATURES - len(columns)]
    return {
        "n_rows": len(rows),
        "columns": {name: [row[name] for row in rows] for name in columns},
        "shared": {name: rows[0][name] for name in shared},
        "is_cut": len(columns) + len(shared) < len(rows[0]) or len(rows) < len(finding.rows),
    }
