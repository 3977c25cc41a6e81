"""Read pickles, joblib and skops files, and live objects, without running any of their code.

`unpickle.py` or `skops.py` turns the file into plain data and inert records. `parsers/estimators/` then finds
the model among those, and hands it to its library's parser.
"""

import re

from treedump.errors import NoTreesError, OtherContent
from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source, has_no_signature, opened

SKOPS_SCHEMA = "schema.json"
# Protocols 2 and up say so. The first two start with a class, or with a container that they memoise.
_PICKLE = re.compile(
    rb"""\x80[\x02-\x05]
       | \(* (?: [ci][A-Za-z_][\w.]*\r?\n[\w.]+\r?\n[p(q] | \([dl]p\d+\r?\n | [\]}]q[\x00\x01] )
       | \(+ (?: [SV][^\n]*\np\d+\r?\n | [XU].{1,260}?q[\x00\x01] )""",
    re.VERBOSE | re.DOTALL,
)
_LIBRARY = re.compile(r"sklearn|xgboost|lightgbm|_?catboost|imblearn|category_encoders|feature_engine")
_PREPROCESSING = re.compile(
    r"sklearn\.(preprocessing|impute|decomposition|feature_(selection|extraction)|pipeline|compose|utils)\."
    r"|category_encoders|feature_engine"
)


def recognises(source: Source) -> bool:
    """Whether the source is a pickle, a joblib file or a skops file."""
    is_pickle = _PICKLE.match(source.data, 0, 512) is not None and not has_no_signature(source.data)
    return is_pickle or _is_skops(source)


def _is_skops(source: Source) -> bool:
    """Whether the archive holds `schema.json` and otherwise only arrays.

    Other archives may have that file.
    """
    return SKOPS_SCHEMA in source.files and all(
        path == SKOPS_SCHEMA or path.endswith((".npy", ".npz", ".bin")) for path in source.files
    )


def parse(source: Source, options: Options) -> Model:
    """Read the model in the file, and record what `pickle.load` would have called beyond a model's parts."""
    from treedump.parsers.estimators.choose import chosen_model
    from treedump.parsers.pickles.trust import reporting
    from treedump.parsers.pickles.unpickle import unpickle

    if _is_skops(source):
        from treedump.parsers.pickles.skops import read_skops

        container, content = "skops", read_skops(source)
    else:
        container = "joblib" if b"joblib.numpy_pickle" in source.data[: 2**16] else "pickle"
        content = unpickle(source.data)
    with reporting(lambda: content.foreign_callables):
        try:
            model = chosen_model(content.root, options)
        except NoTreesError as error:
            error.content = "model" if content.foreign_callables else _other_content(content.names)
            raise
    return model.with_provenance(format=container, foreign_callables=content.foreign_callables)


def _other_content(names: tuple[str, ...]) -> OtherContent:
    """What a pickle without trees holds, going by the classes and functions that it names."""
    fitted = [name for name in names if _LIBRARY.match(name)]
    if not fitted:
        return "data"
    return "preprocessing" if all(map(_PREPROCESSING.match, fitted)) else "model"


def parse_live(live: object, options: Options) -> Model:
    """Read a fitted estimator, pipeline or booster that is in memory."""
    from treedump.parsers.pickles.live import pickled

    with opened(pickled(live)) as source:
        model = parse(source, options)
    return model.with_provenance(format="live object", foreign_callables=())
