"""The errors that a user can cause. Each message is enough to act on."""


class TreedumpError(Exception):
    """The base of every error that a user can cause."""


class ModelFileError(TreedumpError):
    """A model file is damaged, past a limit, or not a tree model."""


class UnsupportedError(TreedumpError):
    """The input is sound, but the answer could not be exact, so there is none."""


class NotRecordedError(TreedumpError):
    """The file does not hold what the job needs. The message says how to supply it."""


class DataError(TreedumpError):
    """Rows or targets do not fit the model."""


class UsageError(TreedumpError):
    """An argument has a value that makes no sense."""


def damaged_file(fault: str) -> ModelFileError:
    """`fault` says the place and the cause, without a full stop."""
    return ModelFileError(f"{fault}. The file is damaged.")


def unknown_part(fault: str) -> UnsupportedError:
    """For a field or a value that treedump does not know, and so may not skip."""
    return UnsupportedError(
        f"{fault}, which could change the answers. Another release wrote it, or the file is damaged."
    )
