"""A record that one library's parser reads, and the steps of a pipeline in front of it."""

from typing import Any

from treedump.model import Model
from treedump.parsers.estimators.layout import LIBRARIES, parser_of, stock
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.schema import Blocker

_PREDICTORS = ("predict", "predict_proba", "decision_function")


def read_ensemble(record: Record, options: Options) -> Model:
    plain = stock(record)
    parser = parser_of(plain)
    assert parser is not None
    model: Model = parser.parse_record(plain, options)
    if plain is not record:
        model = model.with_provenance(estimator=record.name)
    if plain.package not in LIBRARIES:
        reason = f"it is a {record.module}.{record.name}, whose own code may change what the trees predict."
        return model.blocked(Blocker("leaf", reason))
    return unless_patched(record, model)


def unless_patched(record: Record, model: Model) -> Model:
    if all(record.get(method) is None for method in _PREDICTORS):
        return model
    return model.blocked(Blocker("raw", f"its {record.name} has had a predict method replaced."))


def behind_steps(steps: list[tuple[str, Any]], model: Model) -> Model:
    from treedump.parsers.sklearn.pipeline import through_steps  # Most files have no pipeline.

    return through_steps(steps, model)
