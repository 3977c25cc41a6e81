"""The one rule for names and labels that are stored as bytes."""

from treedump.errors import ModelFileError, TreedumpError


def decoded(stored: bytes, what: str, error: type[TreedumpError] = ModelFileError) -> str:
    """Read UTF-8, or refuse: replacing the odd bytes could make two labels one. `what` is like "a label"."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        raise error(f"{what} is not UTF-8 text: {bytes(stored[:60])!r}.") from None
