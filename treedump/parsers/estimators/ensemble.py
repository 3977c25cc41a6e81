"""Hand one pickled tree ensemble to its library's parser, and put a pipeline's steps in front of it."""

from treedump.model import Model
from treedump.parsers.estimators.layout import LIBRARIES, as_sklearn, parser_of
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.schema import Blocker

_PREDICTORS = ("predict", "predict_proba", "decision_function")


def read_ensemble(record: Record, options: Options) -> Model:
    """Read a record with its library's parser. A user's subclass is read too, but gets a blocker."""
    plain = as_sklearn(record)
    parser = parser_of(plain)
    assert parser is not None
    model: Model = parser.parse_record(plain, options)
    if plain is not record:
        model = model.with_provenance(estimator=record.name)
    if plain.package not in LIBRARIES:
        reason = (
            f"it is a {record.module}.{record.name}, a custom class whose code may change what the trees "
            "predict. treedump does not run that code, so it can analyse the trees but not score rows."
        )
        return model.blocked(Blocker("leaf", reason))
    return unless_patched(record, model)


def unless_patched(record: Record, model: Model) -> Model:
    """Return the model, with a blocker if a predict method was replaced on the instance."""
    if all(record.get(method) is None for method in _PREDICTORS):
        return model
    return model.blocked(
        Blocker(
            "raw",
            f"a predict method of its {record.name} was replaced with custom code, which treedump does not "
            "run.",
        )
    )


def behind_steps(steps: list[tuple[str, object]], model: Model) -> Model:
    """Return the model of a pipeline's inputs, given the named steps that come before the trees."""
    from treedump.parsers.sklearn.pipeline import through_steps  # Most files have no pipeline.

    return through_steps(steps, model)
