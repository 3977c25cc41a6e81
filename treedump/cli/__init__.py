"""The command line. The command NAME is the function NAME in the module of that name."""

import gc
import os
import shutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

JOBS = {
    "Understand a model": ("show", "importance", "interactions", "rules", "dependence"),
    "Score and explain rows": ("predict", "explain", "counterfactual"),
    "Check a model": ("audit", "diff", "bounds"),
    "Move a model": ("convert",),
}
"""The commands, as the help groups them."""
COMMANDS = tuple(name for names in JOBS.values() for name in names)
CONVENTIONS = """
Results go to standard output, and notes and errors to standard error. A file is written whole or not at all,
and never over an input. Rows and trees are counted from 0; a header line is not a row.

Tables round their numbers and fit the terminal, or COLUMNS; NO_COLOR turns colour off. CSV, JSON and Parquet
keep every digit. A number that does not exist is - in a table, empty in CSV and null in JSON. A terminal gets
control characters as escapes, and in CSV, text that a spreadsheet would run gets a leading apostrophe.

Exit codes: 0, done; 1, diff or audit did not pass; 2, bad input; 3, a fault in treedump, with a traceback to
report; 130, Ctrl-C; 141, a closed pipe.
"""
_WIDEST_HELP = 110
_OBJECTS_PER_COLLECTION = 100_000


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit."""
    # No work here is linear algebra, and NumPy loads faster without a pool of threads for it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Python's own threshold has them searched a hundred times.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        app = application([words[0]] if words[0] in COMMANDS else COMMANDS)
        app(words, prog_name="treedump")
    except KeyboardInterrupt:  # During start-up. Once a command runs, Typer does the same.
        sys.exit(130)


def application(commands: Sequence[str]) -> typer.Typer:
    """The Typer application with these commands. Only their modules are imported."""
    from treedump.cli.help import Command, Commands
    from treedump.cli.running import runnable

    width = min(shutil.get_terminal_size().columns - 1, _WIDEST_HELP)
    app = typer.Typer(
        cls=Commands,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "terminal_width": width},
    )
    app.callback(epilog=CONVENTIONS)(_treedump)
    job_of = {name: job for job, names in JOBS.items() for name in names}
    for name in commands:
        command = getattr(import_module(f"treedump.cli.{name}"), name)
        summary = command.__doc__.splitlines()[0]
        app.command(name, cls=Command, short_help=summary, rich_help_panel=job_of[name])(runnable(command))
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("treedump", version("treedump"))
        raise typer.Exit


def _treedump(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Read, explain, audit and convert tree models without the library that made them.

    It opens the files of scikit-learn, XGBoost, LightGBM, CatBoost, ONNX, H2O, Spark, PMML and R, and runs
    no code from them. `treedump COMMAND --help` says more.

    Example: treedump importance model.txt
    """
