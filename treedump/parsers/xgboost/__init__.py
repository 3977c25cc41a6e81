"""Read XGBoost 0.4 and later: JSON, UBJSON, the old binary format, dumps, and pickled or live objects.

`document.py` and `binary.py` each fill a `SavedXGBoost`, `holders.py` adds what a Python wrapper knows, and
`assemble.py` makes the `Model`. Dumps hold much less, and go their own way, through `dump.py`.

A `multi:softmax` model scores probabilities, and its label is XGBoost's own answer. Files from 2.0 to 3.1
have no gains or covers for vector leaves. A wrapper's `missing` marker is in its pickle, but from 2.0
no longer in the file that it saves.
"""

from treedump.model import Model
from treedump.parsers.boosting import is_booster_of
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.source import Source
from treedump.parsers.xgboost.kinds import kind_of


def recognises(source: Source) -> bool:
    """Whether the source is a saved XGBoost model or a dump of one."""
    return kind_of(source.data) is not None


def parse(source: Source, options: Options) -> Model:
    """Read a saved model or a dump."""
    if kind_of(source.data) == "dump":
        from treedump.parsers.xgboost.dump import read_dump

        return read_dump(source.data, options)
    from treedump.parsers.xgboost.holders import read_file

    return read_file(source.data, options)


def recognises_record(record: Record) -> bool:
    """Whether a pickled object is an XGBoost booster or one of its scikit-learn wrappers."""
    return is_booster_of(record, "xgboost", wrapper_mark="XGB")


def parse_record(record: Record, options: Options) -> Model:
    """Read a pickled booster or wrapper."""
    from treedump.parsers.xgboost.holders import read_pickled

    return read_pickled(record, options)
