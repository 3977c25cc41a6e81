"""Decode the names and labels that a file stores as bytes."""

from treedump.errors import ModelFileError, TreedumpError


def decoded(stored: bytes, what: str, error: type[TreedumpError] = ModelFileError) -> str:
    """The bytes as UTF-8 text, or else an `error` that names `what`, such as "a label".

    Replacing the bytes that are not UTF-8 could make two labels one.
    """
    try:
        return stored.decode()
    except UnicodeDecodeError:
        raise error(f"{what} is not UTF-8 text: {bytes(stored[:60])!r}.") from None
