"""LightGBM 2 and later: text models, JSON dumps, and pickled or live boosters and wrappers."""

import re

from treedump.model import Model
from treedump.parsers.boosting import is_booster_of
from treedump.parsers.json_text import START, has_key
from treedump.parsers.options import Options
from treedump.parsers.record import Record

_TEXT = re.compile(START + rb"(?:tree|gbdt|dart)[ \t\r]*\n\s*(?:version|num_class)=")


def recognises(data: bytes) -> bool:
    return bool(_TEXT.match(data)) or has_key(data, b"max_feature_idx", b"tree_structure", b"leaf_value")


def parse(data: bytes, options: Options) -> Model:
    from treedump.parsers.lightgbm.assemble import assemble

    if _TEXT.match(data):
        from treedump.parsers.lightgbm.text import read_text

        return assemble(read_text(data, options.stored_bytes or len(data)), options)
    from treedump.parsers.lightgbm.dump import read_dump

    return assemble(read_dump(data), options)


def recognises_record(record: Record) -> bool:
    return is_booster_of(record, "lightgbm", wrapper_mark="LGBM")


def parse_record(record: Record, options: Options) -> Model:
    from treedump.parsers.lightgbm.pickled import read_pickled

    return read_pickled(record, options)
