"""H2O's MOJO files: GBM, forests, isolation forests, XGBoost, and stacked ensembles of them."""

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

DESCRIPTION = "model.ini"


def recognises(source: Source) -> bool:
    return DESCRIPTION in source.files and source.read(DESCRIPTION).startswith(b"[info]")


def parse(source: Source, options: Options) -> Model:
    from treedump.parsers.h2o.assemble import read_mojo

    return read_mojo(source, options)
