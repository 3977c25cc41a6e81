"""What happens around every command: shared options, guards, progress, errors and the exit code."""

import dataclasses
import functools
import gc
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any, get_args

import typer

from treedump import progress
from treedump.cli.options import RowFormat, Threads
from treedump.data.dataset import DataFile
from treedump.engine.compiled import one_off_job
from treedump.errors import TreedumpError, UsageError
from treedump.report.terminal import note, progress_bars

NOT_PASSED = 1
BAD_INPUT = 2
OWN_FAULT = 3
CLOSED_PIPE = 141  # What a shell reports of a program that `head` has cut short.
_PICTURES = (".png", ".svg")


def runnable(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer sees it. A parameter that is a dataclass becomes an option for each field."""
    own = signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in own.items() if dataclasses.is_dataclass(one.annotation)
    }
    parameters = [one for name, one in own.items() if name not in groups]
    if any(get_args(one.annotation)[:1] in ((DataFile,), (DataFile | None,)) for one in parameters):
        groups["row_format"] = RowFormat
    for group in groups.values():
        parameters += signature(group).parameters.values()
    parameters.append(Parameter("threads", Parameter.KEYWORD_ONLY, default=None, annotation=Threads))

    @functools.wraps(command)
    def run(**given: Any) -> None:
        gc.freeze()  # Searching the libraries' own objects for garbage is a tenth of a short command's time.
        with (
            _exit_codes(),
            _tidy_exit(),
            one_off_job(),
            _warnings_as_notes(),
            progress_bars() as bars,
            progress.displayed(bars),
        ):
            _protect_inputs(parameters, given)
            if (plot := given.get("plot")) is not None and plot.suffix.lower() not in _PICTURES:
                raise UsageError(f"{plot}: the name of a plot must end in .png or .svg.")
            if (threads := given.pop("threads")) is not None:
                from treedump.engine.threads import set_threads

                set_threads(threads)
            bundles = {
                name: group(**{field: given.pop(field) for field in signature(group).parameters})
                for name, group in groups.items()
            }
            row_format = bundles.pop("row_format", RowFormat())
            files = {
                name: row_format.applied_to(one) for name, one in given.items() if isinstance(one, DataFile)
            }
            if row_format != RowFormat() and not files:
                raise UsageError("--separator, --decimal and --header are for rows: give --data.")
            if given.get("target") is not None and not files:
                raise UsageError("--target names a column of the rows: give --data.")
            command(**(given | files), **bundles)

    run.__signature__ = Signature([one.replace(kind=Parameter.KEYWORD_ONLY) for one in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    """Show each warning as a note, and only once, though a command may read its rows several times."""
    with warnings.catch_warnings():
        note_once = functools.cache(note)
        warnings.showwarning = lambda message, *_, **__: note_once(str(message))
        yield


@contextmanager
def _tidy_exit() -> Iterator[None]:
    """Exit normally on SIGTERM and SIGHUP. Python would stop at once, and leave a half-written draft."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so.
    handled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _protect_inputs(parameters: list[Parameter], given: Mapping[str, Any]) -> None:
    """Refuse, before any work, to write where nothing can be written or over a file that is read."""
    read: list[Path] = []
    written: list[Path] = []
    for parameter in parameters:
        value = given[parameter.name]
        is_written = any(getattr(part, "writable", False) for part in get_args(parameter.annotation))
        values = value if isinstance(value, list | tuple) else [value]
        (written if is_written else read).extend(Path(one) for one in values if isinstance(one, os.PathLike))
    for path in written:
        if not path.parent.is_dir():
            raise UsageError(f"{path}: cannot be written, as there is no folder {path.parent}.")
        if path.is_dir():
            # A folder of models is converted into a folder.
            if path == given.get("out") and read[0].is_dir():
                continue
            raise UsageError(f"{path}: is a folder; name a file in it.")
        if path.exists() and any(_is_read(path, source) for source in read if source.exists()):
            raise UsageError(f"{path}: is one of the inputs, so it will not be written over.")


def _is_read(path: Path, source: Path) -> bool:
    """Whether `path` is the input `source`, or lies in that folder and could be taken for data or a model."""
    is_picture = path.suffix.lower() in (".html", *_PICTURES)
    return path.samefile(source) or (not is_picture and path.resolve().is_relative_to(source.resolve()))


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(CLOSED_PIPE) from None
    except (TreedumpError, OSError, MemoryError) as error:
        note("there is not enough memory." if isinstance(error, MemoryError) else str(error), "error")
        raise typer.Exit(BAD_INPUT) from None
    except (typer.Exit, typer.BadParameter):
        raise
    except Exception:
        # Python's own code for this is 1, which would pass for a verdict.
        traceback.print_exc()
        raise typer.Exit(OWN_FAULT) from None
