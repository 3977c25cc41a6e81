"""The `treedump` format. `treedump.stored` defines it."""

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source


def recognises(source: Source) -> bool:
    return source.data.startswith(b"PAR1")


def parse(source: Source, options: Options) -> Model:
    from treedump.stored.read import decode

    return decode(source.data)
