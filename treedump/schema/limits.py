"""How large a model may be. Past these, a file is refused before memory is spent on it."""

from treedump.errors import ModelFileError

MAX_FEATURES = 2**24
MAX_OUTPUTS = 2**16
MAX_NODES = 2**31 - 2
MAX_DEPTH = 20_000

# Some formats are terser than the schema (oblivious trees, sparse leaves, compression).
# What is unpacked from a file may always take the allowance, and beyond it this many times the file.
EXPANSION_ALLOWANCE = 256 * 2**20
EXPANSION_RATIO = 100


def check_limit(what: str, count: int, limit: int) -> None:
    if not 0 <= count <= limit:
        raise ModelFileError(f"it declares {count:,} {what}; the limit is {limit:,}.")


def expansion_limit(stored_bytes: int) -> int:
    return max(EXPANSION_ALLOWANCE, EXPANSION_RATIO * stored_bytes)


def check_expansion(what: str, needed_bytes: int, stored_bytes: int) -> None:
    """Refuse to build something out of all proportion to the bytes that describe it."""
    if needed_bytes > (limit := expansion_limit(stored_bytes)):
        raise ModelFileError(
            f"{what} would take {needed_bytes // 2**20:,} MB; "
            f"the limit for a file of this size is {limit // 2**20:,} MB."
        )
