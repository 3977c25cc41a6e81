"""Read treedump's own Parquet format, which `treedump.stored` defines."""

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source


def recognises(source: Source) -> bool:
    """Whether the source is a Parquet file."""
    return source.data.startswith(b"PAR1")


def parse(source: Source, options: Options) -> Model:
    """Read the stored model. It takes no options."""
    from treedump.stored.read import decode

    return decode(source.data)
