"""Read CatBoost's JSON, .cbm files, and pickled or live models.

`document` and `cbm` each make a `SavedCatBoost` of their format, and `assemble` makes the model of that.
"""

from treedump.model import Model
from treedump.parsers.boosting import not_fitted_error
from treedump.parsers.json_text import has_key
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.source import Source

_SIGNATURE = b"CBM1"
_KEYS = (b"ctr_data", b"features_info", b"oblivious_trees", b"float_feature_index", b"catboost_version_info")


def recognises(source: Source) -> bool:
    """Return whether the source is a .cbm file or CatBoost's JSON."""
    return source.data.startswith(_SIGNATURE) or has_key(source.data, *_KEYS)


def parse(source: Source, options: Options) -> Model:
    """Return the model in a .cbm or JSON file."""
    from treedump.parsers.catboost.assemble import assemble

    if source.data.startswith(_SIGNATURE):
        from treedump.parsers.catboost.cbm import read_cbm

        return assemble(read_cbm(source.data), options)
    from treedump.parsers.catboost.document import read_document

    return assemble(read_document(source.data), options)


def recognises_record(record: Record) -> bool:
    """Return whether a pickled object is a CatBoost model, or of a class derived from one."""
    is_own = record.package == "catboost" and record.name.startswith("CatBoost")
    return is_own or (isinstance(stored := record.get("__model"), bytes) and stored.startswith(_SIGNATURE))


def parse_record(record: Record, options: Options) -> Model:
    """Return the model in a pickled CatBoost object, which holds the bytes of a .cbm file."""
    if not isinstance(stored := record.get("__model"), bytes) or not stored.startswith(_SIGNATURE):
        raise not_fitted_error(record)
    model = parse(Source(stored), options)
    return model.with_provenance(format="pickle", estimator=record.name)
