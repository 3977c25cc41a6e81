"""The errors that a user can cause. Each message is enough to act on."""

from typing import Literal

OtherContent = Literal["data", "preprocessing", "model", "unknown"]


class TreedumpError(Exception):
    """The base of every error that a user can cause. Its message names the file and the cause."""

    def cite(self, name: str) -> None:
        """Start the message with the name of the file at fault."""
        self.args = (f"{name}: {self}",)

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the caller's own lines and the message, without treedump's frames."""
        import traceback

        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(self.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] not in ("treedump", "IPython")
        ]
        lines = traceback.StackSummary.extract(frames).format()
        return [*map(str.rstrip, lines), f"{type(self).__name__}: {self}"]


class ModelFileError(TreedumpError):
    """A model file is absent, damaged, past a limit, or not a tree model."""


class NoTreesError(ModelFileError):
    """A file holds something other than a tree model. Whoever searches a folder needs to know what."""

    def __init__(self, message: str, content: OtherContent = "model") -> None:
        super().__init__(message)
        self.content = content
        """Documents count as data. "model" is anything that may be, or stand for, a model without trees."""


class UnsupportedError(TreedumpError):
    """The input is sound, but the answer could not be exact, so there is none."""


class NotRecordedError(TreedumpError):
    """The file does not hold what the job needs. The message says how to supply it."""


class DataError(TreedumpError):
    """Rows or targets do not fit the model."""


class UsageError(TreedumpError):
    """An argument has a value that makes no sense."""


def damaged_file(fault: str) -> ModelFileError:
    """The error for a file that its library cannot have written. `fault` has no full stop."""
    return ModelFileError(f"{fault}. The file is damaged.")


def unknown_part(fault: str) -> UnsupportedError:
    """The error for a field or a value that treedump does not know, and so may not skip."""
    return UnsupportedError(
        f"{fault}, which could change the answers. Another release wrote it, or the file is damaged."
    )
