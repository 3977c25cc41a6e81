"""The command line. The command NAME is the function NAME in the module of that name."""

import gc
import os
import shutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

COMMANDS = (
    "show",
    "importance",
    "predict",
    "explain",
    "dependence",
    "interactions",
    "rules",
    "bounds",
    "counterfactual",
    "convert",
    "diff",
    "audit",
)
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
        app = _application([words[0]] if words[0] in COMMANDS else COMMANDS)
        app(words, prog_name="treedump")
    except KeyboardInterrupt:  # During start-up. Once a command runs, Typer does the same.
        sys.exit(130)


def _application(commands: Sequence[str]) -> typer.Typer:
    from treedump.cli.help import Command
    from treedump.cli.running import runnable

    width = min(shutil.get_terminal_size().columns - 1, _WIDEST_HELP)
    app = typer.Typer(
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "terminal_width": width},
    )
    app.callback()(_treedump)
    for name in commands:
        command = getattr(import_module(f"treedump.cli.{name}"), name)
        app.command(name, cls=Command, short_help=command.__doc__.splitlines()[0])(runnable(command))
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
    no code from them.

    Example: treedump importance model.pkl
    """
