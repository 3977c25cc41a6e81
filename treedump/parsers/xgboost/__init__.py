"""XGBoost 0.4 and later: JSON, UBJSON, the old binary format, dumps, and pickled or live objects."""

from treedump.model import Model
from treedump.parsers.boosting import is_booster_of
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.source import Source
from treedump.parsers.xgboost.kinds import kind_of


def recognises(source: Source) -> bool:
    return kind_of(source.data) is not None


def parse(source: Source, options: Options) -> Model:
    if kind_of(source.data) == "dump":
        from treedump.parsers.xgboost.dump import read_dump

        return read_dump(source.data, options)
    from treedump.parsers.xgboost.holders import read_file

    return read_file(source.data, options)


def recognises_record(record: Record) -> bool:
    return is_booster_of(record, "xgboost", wrapper_mark="XGB")


def parse_record(record: Record, options: Options) -> Model:
    from treedump.parsers.xgboost.holders import read_pickled

    return read_pickled(record, options)
