"""PMML's tree and mining models, with their derived fields, chains and targets."""

import gc
import re

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?>\s+|<\?.*?\?>|<!--.*?-->)*+<(?:!DOCTYPE\s+)?(?:[\w.-]+:)?PMML[\s>\[]", re.DOTALL
)


def recognises(source: Source) -> bool:
    return bool(_START.match(source.data))


def parse(source: Source, options: Options) -> Model:
    from treedump.parsers.pmml.assemble import read_pmml

    # The elements form no cycles, and searching them for garbage would take a quarter of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return read_pmml(source.data, options)
    finally:
        if was_collecting:
            gc.enable()
