"""The one SELECT that scores a table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from treedump.errors import UnsupportedError, UsageError
from treedump.model import Model
from treedump.writers.expressions.features import FeatureExpressions
from treedump.writers.expressions.scores import Choice, choices_of, scores_of
from treedump.writers.sql.dialects import Dialect, quoted_name
from treedump.writers.sql.stages import Term, fixed, query_of
from treedump.writers.sql.terms import TermWriter, column_of

_STANDS_FOR_INFINITY = 1e30
"""A threshold beyond this only parts blanks from numbers."""
_BEYOND_BOOLEANS = 1.5
"""No library would put a threshold this large on a column of 0 and 1."""


@dataclass(frozen=True, kw_only=True)
class QueryOptions:
    """The caller's choices for a query."""

    dialect: Dialect
    table: tuple[str, ...]
    """The table's name, after those of its catalog and schema if it has any."""
    keep: tuple[str, ...]


def query(model: Model, settings: QueryOptions) -> str:
    """The query's text. It gives the kept columns, labels and scores; NULL where the source refuses a row."""
    features = FeatureExpressions(model)
    writer = TermWriter(model.features, settings.dialect, _possible_booleans(model))
    scores = scores_of(model, features)
    choices = [] if model.blocker("label") else choices_of(scores, model.outputs)
    results = [*(_label(choice, writer) for choice in choices), *writer.terms(scores)]
    refusals = [term for refusal in features.refusals for term in writer.terms(refusal)]
    refusals += writer.unreadable
    if refusals:
        is_refused = writer.any_of(refusals)
        results = [Term("CASE WHEN {0} THEN NULL ELSE {1} END", (is_refused, term)) for term in results]
    names = [*settings.keep, *label_names(model), *score_names(model)]
    if clash := _clash(names, settings.dialect):
        raise UsageError(
            f"the query would have two columns named {clash!r}; take it out of --keep (keep= in Python)."
        )
    if clash := _clash([model.features.name(one) for one in model.used_inputs.tolist()], settings.dialect):
        raise UnsupportedError(
            f"SQL cannot tell the feature {clash!r} from another, "
            "since it ignores letter case and cuts long names short"
        )
    kept = [fixed(column_of(name), reads_table=True) for name in settings.keep]
    columns = list(zip(map(quoted_name, names), [*kept, *results], strict=True))
    return query_of(columns, ".".join(map(quoted_name, settings.table)), settings.dialect)


def _possible_booleans(model: Model) -> set[int]:
    """The input features that may be boolean columns: no label or threshold says otherwise."""

    def may_be_boolean(feature: int) -> bool:
        if (labels := model.features.labels(feature)) is not None:
            return set(labels) <= {0, 1}
        sizes = abs(model.trees.threshold[model.trees.splits_on(feature)])
        return not ((sizes >= _BEYOND_BOOLEANS) & (sizes < _STANDS_FOR_INFINITY)).any()

    return set(filter(may_be_boolean, model.used_inputs.tolist()))


def label_names(model: Model) -> list[str]:
    """The names of the query's columns of predicted labels. A regressor has none."""
    is_decided = model.outputs.classes or model.outputs.finds_outliers
    names = model.output_names("label") if is_decided and not model.blocker("label") else []
    return [f"predicted_{name}" for name in names]


def score_names(model: Model) -> list[str]:
    """The names of the score columns. Classes go by position unless all their labels are plain words."""
    names = model.outputs.score_names
    are_words = all(re.fullmatch(r"[A-Za-z0-9_]{1,50}", name) for name in names)
    if len(model.outputs.classes) == 1 and are_words and len(set(map(str.lower, names))) == len(names):
        return [f"score_{name}" for name in names]
    return ["score"] if len(names) == 1 else [f"score_{position}" for position in range(len(names))]


def _label(choice: Choice, writer: TermWriter) -> Term:
    is_text = any(isinstance(label, str) for label in choice.labels)
    literals = [fixed(writer.label(str(label) if is_text else label)) for label in choice.labels]
    arms = " ".join(f"WHEN {position} THEN {{{position + 1}}}" for position in range(len(literals)))
    return Term(f"CASE {{0}} {arms} END", (*writer.terms(choice.position), *literals))


def _clash(names: Sequence[str], dialect: Dialect) -> str | None:
    """A name that an engine takes for another: most ignore letter case, and all cut a long name short."""
    keys = [name.lower().encode()[: dialect.max_name_bytes] for name in names]
    counts = Counter(keys)
    return next((name for name, key in zip(names, keys, strict=True) if counts[key] > 1), None)
