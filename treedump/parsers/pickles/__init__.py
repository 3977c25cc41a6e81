"""Pickles, joblib and skops files, and live objects: each becomes inert records, which a parser reads."""

import re
from dataclasses import replace
from typing import Any

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source, opened

SKOPS_SCHEMA = "schema.json"
# Protocols 2 and up say so. The first two start with a class, or with a container that they memoise.
_PICKLE = re.compile(
    rb"""\x80[\x02-\x05]
       | \(* (?: [ci][A-Za-z_][\w.]*\r?\n[\w.]+\r?\n[p(q] | \([dl]p\d+\r?\n | [\]}]q[\x00\x01] )
       | \(+ (?: [SV][^\n]*\np\d+\r?\n | [XU].{1,260}?q[\x00\x01] )""",
    re.VERBOSE | re.DOTALL,
)


def recognises(source: Source) -> bool:
    return SKOPS_SCHEMA in source.files or _PICKLE.match(source.data, 0, 512) is not None


def parse(source: Source, options: Options) -> Model:
    from treedump.parsers.estimators.choose import chosen_model
    from treedump.parsers.pickles.trust import reporting
    from treedump.parsers.pickles.unpickle import unpickle

    if SKOPS_SCHEMA in source.files:
        from treedump.parsers.pickles.skops import read_skops

        container, content = "skops", read_skops(source)
    else:
        container = "joblib" if b"joblib.numpy_pickle" in source.data[: 2**16] else "pickle"
        content = unpickle(source.data)
    with reporting(lambda: content.foreign_callables):
        model = chosen_model(content.root, options)
    provenance = replace(model.provenance, format=container, foreign_callables=content.foreign_callables)
    return replace(model, provenance=provenance)


def parse_live(live: Any, options: Options) -> Model:
    from treedump.parsers.pickles.live import pickled

    with opened(pickled(live)) as source:
        model = parse(source, options)
    return replace(model, provenance=replace(model.provenance, format="live object", foreign_callables=()))
