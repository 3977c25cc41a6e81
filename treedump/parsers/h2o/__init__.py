"""Read H2O's MOJO files: GBM, forests, isolation forests, XGBoost, and stacked ensembles of them.

Answers are those of H2O's own scorer, but for three things. Of classes that tie, the first wins, where H2O
hashes the row. The log link does not stop at 1e19. An XGBoost model's threshold is lowered in its seventh
digit, to allow for float32 rounding.
"""

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

DESCRIPTION = "model.ini"


def recognises(source: Source) -> bool:
    """Return whether the source is a MOJO, zipped or not."""
    return DESCRIPTION in source.files and source.read(DESCRIPTION).startswith(b"[info]")


def parse(source: Source, options: Options) -> Model:
    """Return the model in a MOJO."""
    from treedump.parsers.h2o.assemble import read_mojo

    return read_mojo(source, options)
