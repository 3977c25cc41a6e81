"""A command's help as plain text, which suits any width, a pipe and `grep`."""

from typing import Any

from typer.core import TyperCommand

from treedump.cli.options import OUTPUT, READING, READING_ROWS, RUNNING

_OWN = ("Arguments", "Options")
_SHARED = (OUTPUT, READING, READING_ROWS, RUNNING)


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """The command's own arguments and options, and then a section for each shared group."""
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in (*_OWN, *_SHARED)}
        for parameter in self.get_params(ctx):
            is_argument = parameter.param_type_name == "argument"
            title = getattr(parameter, "rich_help_panel", None) or _OWN[not is_argument]
            if record := parameter.get_help_record(ctx):
                name = record[0].split()[0] if is_argument else record[0]
                sections.setdefault(title, []).append((name, _text(parameter)))
        for title, records in sorted(sections.items(), key=lambda section: section[0] in _SHARED):
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=min(26, formatter.width // 3))


def _text(parameter: Any) -> str:
    """Typer's own text adds bounds and brackets. A wrong value is told its bounds anyway."""
    shown = parameter.show_default
    default = shown if isinstance(shown, str) else parameter.default if shown else None
    is_silent = default is None or default is False or parameter.required
    return str(parameter.help) if is_silent else f"{parameter.help} Default: {default}."
