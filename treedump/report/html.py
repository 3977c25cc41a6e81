"""Fill the templates. Every value is escaped, since names and labels come from untrusted files."""

from collections.abc import Mapping
from functools import cache
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treedump.auditing.findings import Finding
from treedump.report.terminal import printable
from treedump.text import number_text, value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 4
_MOST_IN_VIEW = 15
_MOST_FOLDED = 200


def render(template: str, **values: object) -> str:
    """The HTML of a template in `templates/`, filled with these values."""
    return _environment().get_template(template).render(values)


def inline(figure: "Figure") -> Markup:
    """A chart to stand in a page. Matplotlib has escaped its text."""
    from treedump.report.figures import svg_of

    return Markup(svg_of(figure))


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
    environment.filters.update(
        number=number_text, evidence=_evidence, file_name=_file_name, policy_texts=_policy_texts
    )
    return environment


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name or path  # It takes either kind of slash.


def _policy_texts(policy: Mapping[str, object]) -> dict[str, str]:
    def text(entry: object) -> str:
        if isinstance(entry, Mapping):
            return "; ".join(f"{name}: {text(value)}" for name, value in entry.items())
        return ", ".join(map(value_text, entry)) if isinstance(entry, tuple) else value_text(entry)

    return {key.capitalize(): text(entry) for key, entry in policy.items()}


def _evidence(finding: Finding) -> Mapping[str, object]:
    """A finding's rows, arranged for the macro `evidence` in parts.html.

    `columns` has the features that the finding is about or that vary, and `shared` those that all rows agree
    on. Of wide rows, only the former are in view, and the whole rows are `folded` away.
    """
    rows = finding.rows[:_MOST_ROWS]
    values = {name: [value_text(row[name]) for row in rows] for name in rows[0]}
    about = [name for name in finding.features if name in values][:_MOST_IN_VIEW]
    is_wide = len(values) > _MOST_IN_VIEW
    in_view = {} if is_wide else values
    columns = {name: values[name] for name in about}
    columns |= {name: texts for name, texts in in_view.items() if len(set(texts)) > 1}
    return {
        "n_rows": len(rows),
        "columns": columns,
        "shared": {name: texts[0] for name, texts in in_view.items() if name not in columns},
        "folded": values if is_wide and len(values) <= _MOST_FOLDED else {},
        "is_cut": len(values) > _MOST_FOLDED or len(rows) < len(finding.rows),
    }
