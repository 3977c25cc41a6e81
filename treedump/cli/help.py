"""Help as plain text, which suits any width, a pipe and `grep`.

A docstring's last paragraph is "Example: " and a command line. Click's context, formatter and parameter types
are private to Typer, so they are `Any` here.
"""

from collections.abc import Iterable
from inspect import cleandoc
from typing import Any

from typer.core import TyperCommand, TyperGroup

from treedump.cli.options import OUTPUT, READING, READING_ROWS, RUNNING

SHARED_SECTIONS = (OUTPUT, READING, READING_ROWS, RUNNING)
_WIDEST_NAME = 26
"""A longer option has its text on the next line."""


class Command(TyperCommand):
    """One command's help: what it does, an example, its own options, and then the shared ones."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_description(self.help or "", formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_sections(option_records(self.get_params(ctx), ctx), formatter)


class Commands(TyperGroup):
    """The top-level help, which lists the commands by job."""

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_description(self.help or "", formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        width = max(map(len, commands))
        listing = [(one.rich_help_panel, name.ljust(width), one.short_help) for name, one in commands.items()]
        _write_sections([*listing, *option_records(self.get_params(ctx), ctx)], formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("In every command"):
            formatter.write_text(cleandoc(self.epilog or ""))


def _write_description(docstring: str, formatter: Any) -> None:
    text, _, example = cleandoc(docstring).partition("\n\nExample: ")
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text(text)
    with formatter.section("Example"):
        formatter.write(f"  {example}\n")  # Unwrapped, so that it can be pasted.


def option_records(parameters: Iterable[Any], ctx: Any) -> list[tuple[str, str, str]]:
    """The section, name and text of each argument and option, with the shared sections last."""
    records = []
    for parameter in parameters:
        if record := parameter.get_help_record(ctx):
            is_argument = parameter.param_type_name == "argument"
            usual_section, name = (
                ("Arguments", record[0].split()[0]) if is_argument else ("Options", record[0])
            )
            section = getattr(parameter, "rich_help_panel", None) or usual_section
            records.append((section, name, _text(parameter)))
    return sorted(records, key=lambda one: SHARED_SECTIONS.index(one[0]) if one[0] in SHARED_SECTIONS else -1)


def _write_sections(records: list[tuple[str, str, str]], formatter: Any) -> None:
    for title in dict.fromkeys(section for section, _, _ in records):
        with formatter.section(title):
            entries = [(name, text) for section, name, text in records if section == title]
            formatter.write_dl(entries, col_max=min(_WIDEST_NAME, formatter.width // 3))


def _text(parameter: Any) -> str:
    """An option's help and its default. Typer's own text adds bounds, which a wrong value is told anyway."""
    shown = parameter.show_default
    default = shown if isinstance(shown, str) else parameter.default if shown else None
    is_silent = default is None or default is False or parameter.required
    return str(parameter.help) if is_silent else f"{parameter.help} Default: {default}."
