"""The list of formats that treedump reads, in the order in which they are tried."""

from importlib import import_module

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source
from treedump.parsers.unrecognised import unrecognised

# Modules of this package with `recognises(source)` and `parse(source, options)`, each imported when its
# turn comes. XGBoost's oldest binaries and ONNX have next to no signature, so they follow the formats that
# they could be mistaken for. Any archive or folder that is no format's own is searched for a model.
FORMATS = (
    "pickles",
    "r",
    "pmml",
    "lightgbm",
    "catboost",
    "xgboost",
    "onnx",
    "native",
    "mlflow",
    "h2o",
    "spark",
    "folders",
)


def parse_source(source: Source, options: Options) -> Model:
    """Read a source with the first parser that recognises it."""
    for name in FORMATS:
        parser = import_module(f"treedump.parsers.{name}")
        if parser.recognises(source):
            model: Model = parser.parse(source, options)
            return model
    raise unrecognised(source.data)
