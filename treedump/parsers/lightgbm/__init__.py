"""Read LightGBM 2 and later: text models, JSON dumps, and pickled or live boosters and wrappers.

`text.py` and `dump.py` each fill a `SavedLightGBM`, and `assemble.py` turns that into a `Model`.

Importance is computed from the trees, and the list at the end of a text model is ignored. Trees may have been
removed from either end of a file, but not from its middle. Two losses cannot be seen: a text model without
its last line, `pandas_categorical`, looks like one from R, so rows must hold codes; and the JSON dumps of 3.2
leave out linear leaves.
"""

import re

from treedump.model import Model
from treedump.parsers.boosting import is_booster_of
from treedump.parsers.json_text import START, has_key
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.source import Source

_DUMP_KEYS = (b"max_feature_idx", b"tree_structure", b"leaf_value")
_TEXT = re.compile(START + rb"(?:tree|gbdt|dart)[ \t]*[\r\n]\s*(?:version|num_class)=")
_FOLDS = re.compile(START + rb'\{\s*"boosters"\s*:\s*\[\s*"tree\\')


def recognises(source: Source) -> bool:
    """Whether the source is a LightGBM text model, a JSON dump, or the file of a `CVBooster`."""
    return bool(_TEXT.match(source.data) or _FOLDS.match(source.data)) or has_key(source.data, *_DUMP_KEYS)


def parse(source: Source, options: Options) -> Model:
    """Read a text model, a JSON dump, or the file of a `CVBooster`."""
    from treedump.parsers.lightgbm.assemble import assemble

    if _TEXT.match(source.data):
        from treedump.parsers.lightgbm.text import read_text

        return assemble(read_text(source.data), options)
    if _FOLDS.match(source.data):
        from treedump.parsers.lightgbm.pickled import read_saved_folds

        return read_saved_folds(source.data, options)
    from treedump.parsers.lightgbm.dump import read_dump

    return assemble(read_dump(source.data), options)


def recognises_record(record: Record) -> bool:
    """Whether a pickled object is a LightGBM booster or one of its scikit-learn wrappers."""
    return is_booster_of(record, "lightgbm", wrapper_mark="LGBM")


def parse_record(record: Record, options: Options) -> Model:
    """Read a pickled booster or wrapper."""
    from treedump.parsers.lightgbm.pickled import read_pickled

    return read_pickled(record, options)
