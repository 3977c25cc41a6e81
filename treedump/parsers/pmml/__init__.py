"""Read PMML's tree and mining models, with their derived fields, chains and targets.

Answers are those of JPMML-Evaluator, but for two values that it calls invalid: a fraction in an `integer`
field is compared as it is, and 0 / 0 is missing.

`document` parses the XML, `models` walks the model elements, `trees` makes binary splits of their nodes,
`conditions` reads predicates, `fields` and `values` read preprocessing, and `assemble` joins it all.
"""

import gc
import re

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?>\s+|<\?.*?\?>|<!--.*?-->)*+<(?:!DOCTYPE\s+)?(?:[\w.-]+:)?PMML[\s>\[]", re.DOTALL
)


def recognises(source: Source) -> bool:
    """Return whether the source is XML whose root is a PMML element."""
    return bool(_START.match(source.data))


def parse(source: Source, options: Options) -> Model:
    """Return the model in a PMML file."""
    from treedump.parsers.pmml.assemble import read_pmml

    # The elements form no cycles, and searching them for garbage would take a quarter of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return read_pmml(source.data, options)
    finally:
        if was_collecting:
            gc.enable()
