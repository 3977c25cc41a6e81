"""The `treedump` format. `treedump.stored` defines it."""

from treedump.model import Model
from treedump.parsers.options import Options


def recognises(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def parse(data: bytes, options: Options) -> Model:
    from treedump.stored.read import decode

    return decode(data)
