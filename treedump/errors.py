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
