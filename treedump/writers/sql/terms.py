"""Each operation of an expression as SQL, a column at a time. NULL stands for a missing value."""

import math
from collections.abc import Container, Sequence

from treedump.schema import UNSEEN, Features, Floats, Label
from treedump.writers.expressions.language import Expression, operands_first
from treedump.writers.sql.cases import tree_sums
from treedump.writers.sql.dialects import Dialect, quoted_name
from treedump.writers.sql.spellings import BARE_TEXT, retyping, text_tests
from treedump.writers.sql.stages import TABLE_ALIAS, Term, fixed

_MOST_OPERANDS = 100
"""In one sum or call. SQLite takes 127 arguments, and every engine limits the depth of a sum."""

# PostgreSQL raises an error where other engines give 0, infinity or NULL, so those cases are spelled out.
# Below -708 and above 709, EXP leaves the range of a double.
_EXP = "CASE WHEN {0} < -708 THEN <zero> WHEN {0} > 709 THEN <infinity> ELSE EXP({0}) END"
# A product with 2**29 + 1 splits off the first 24 bits, rounded to the nearest even (Veltkamp's method).
# Below 2**-126, float32 has a fixed step, which adding a large enough number imposes.
_TO_FLOAT32 = (
    "CASE WHEN {0} >= <overflow> THEN <infinity> WHEN -{0} >= <overflow> THEN -<infinity> "
    "WHEN ABS({0}) < <tiny> THEN ({0} + <tiny_step>) - <tiny_step> "
    "ELSE {0} * <splitter> - ({0} * <splitter> - {0}) END"
)
_CONSTANTS = {
    "<zero>": 0.0,
    "<one>": 1.0,
    "<infinity>": math.inf,
    "<overflow>": 2.0**128 - 2.0**103,
    "<tiny>": 2.0**-126,
    "<tiny_step>": 1.5 * 2.0**-97,
    "<splitter>": 2.0**29 + 1,
}
_TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / NULLIF({1}, 0))",
    "less": "{0} < {1}",
    "at_most": "{0} <= {1}",
    "equal": "{0} = {1}",
    "is_missing": "{0} IS NULL",
    "either": "({0} OR {1})",
    "both": "({0} AND {1})",
    "where": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "abs": "ABS({0})",
    "floor": "FLOOR({0})",
    "sin": "SIN({0})",
    "cos": "COS({0})",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "log": "CASE WHEN {0} > 0 THEN LN({0}) WHEN {0} = 0 THEN -<infinity> END",
    "exp": _EXP,
    "sigmoid": "CASE WHEN {0} < -708 THEN <zero> WHEN {0} > 708 THEN <one> ELSE 1 / (1 + EXP(-{0})) END",
    "softplus": "CASE WHEN {0} < -708 THEN <zero> WHEN {0} > 708 THEN {0} ELSE LN(1 + EXP({0})) END",
    "to_float32": _TO_FLOAT32,
}


class TermWriter:
    """Turns expressions into SQL terms, each of them once."""

    def __init__(self, features: Features, dialect: Dialect, booleans: Container[int] = ()) -> None:
        """`booleans` are the features whose columns may be boolean."""
        self._features, self._dialect, self._booleans = features, dialect, booleans
        self._templates = dict(_TEMPLATES)
        for name, value in _CONSTANTS.items():
            literal = dialect.exact(value)
            self._templates = {key: text.replace(name, literal) for key, text in self._templates.items()}
        self._made: dict[Expression, list[Term]] = {}
        self.unreadable: list[Term] = []
        """Conditions under which a cell is no value of its feature, for the columns that are read so far."""

    def terms(self, expression: Expression) -> list[Term]:
        """The term for each column of the expression."""
        for part in operands_first([expression]):
            if part not in self._made:
                self._made[part] = self._new(part, [self._made[operand] for operand in part.operands])
        return self._made[expression]

    def number(self, value: float) -> Term:
        """An exact literal, or NULL for NaN."""
        text = f"CAST(NULL AS {self._dialect.double})" if math.isnan(value) else self._dialect.exact(value)
        return fixed(f"({text})" if text.startswith("-") else text)

    def label(self, label: Label) -> str:
        """A class label as a literal."""
        if isinstance(label, str):
            return self._dialect.text(label)
        return self._dialect.exact(label) if isinstance(label, float) else str(label).upper()

    def any_of(self, conditions: Sequence[Term]) -> Term:
        """A condition that holds where any of these does."""
        return _folded(conditions, "({})", " OR ")

    def _new(self, expression: Expression, operands: list[list[Term]]) -> list[Term]:
        setting = expression.setting
        match expression.operation:
            case "constant":
                return [self.number(value) for value in setting.tolist()]
            case "input":
                return [self._as_number(setting)]
            case "code":
                return [self._code(setting)]
            case "take":
                return [operands[0][column] for column in setting]
            case "join":
                return [term for terms in operands for term in terms]
            case "weighted":
                return [self._weighted(operands[0], weights) for weights in setting.T]
            case "trees":
                return tree_sums(setting, expression.width, [one for (one,) in operands], self._dialect)
            case "largest":
                return [self._largest(operands[0])]
            case "first_largest" | "last_largest":
                return [self._position_of_largest(operands[0], expression.operation == "last_largest")]
            case "softmax":
                largest = self._largest(operands[0])
                powers = [self._apply("exp", self._apply("subtract", one, largest)) for one in operands[0]]
                total = _folded(powers, "({})", " + ")
                return [Term("({0} / {1})", (power, total)) for power in powers]
        return [
            self._apply(expression.operation, *(terms[column % len(terms)] for terms in operands))
            for column in range(expression.width)
        ]

    def _apply(self, operation: str, *operands: Term) -> Term:
        return Term(self._templates[operation], operands)

    def _weighted(self, terms: list[Term], weights: Floats) -> Term:
        products = [
            term if weight == 1 else self._apply("multiply", term, self.number(weight))
            for term, weight in zip(terms, weights.tolist(), strict=True)
            if weight
        ]
        return _folded(products or [self.number(0.0)], "({})", " + ")

    def _largest(self, terms: list[Term]) -> Term:
        return _folded(terms, self._dialect.greatest + "({})", ", ")

    def _position_of_largest(self, terms: list[Term], is_last: bool) -> Term:
        positions = range(len(terms))[:: -1 if is_last else 1]
        arms = " ".join(f"WHEN {{{position + 1}}} THEN {position}" for position in positions)
        return Term(f"CASE {{0}} {arms} END", (self._largest(terms), *terms))

    def _as_number(self, feature: int) -> Term:
        column, dialect = column_of(self._features.name(feature)), self._dialect
        if dialect.is_no_number:
            self.unreadable.append(fixed(dialect.is_no_number.format(column), reads_table=True))
        value = dialect.boolean_as_number.format(column) if feature in self._booleans else column
        return fixed(dialect.as_number.format(value), reads_table=True)

    def _code(self, feature: int) -> Term:
        labels, exact = self._features.labels(feature) or (), self._dialect.exact
        # Not every engine casts a boolean to a float, but all cast it to text.
        if any(isinstance(label, str | bool) for label in labels):
            codes, operands = self._tests_of_text(column_of(self._features.name(feature)), labels)
        else:
            codes = {f"{{0}} = {exact(float(label))}": float(code) for code, label in enumerate(labels)}
            operands = (self._as_number(feature),)
        arms = "".join(f"WHEN {test} THEN {self.number(code).template} " for test, code in codes.items())
        return Term(f"CASE {arms}WHEN {{0}} IS NOT NULL THEN {exact(UNSEEN)} END", operands)

    def _tests_of_text(
        self, column: str, labels: Sequence[Label]
    ) -> tuple[dict[str, float], tuple[Term, ...]]:
        """The code for each test of a column of text labels, and the terms that the tests read."""
        dialect, cast = self._dialect, f"CAST({column} AS TEXT)"
        is_empty_blank = dialect.empty_is_blank and "" not in labels
        text = fixed(f"NULLIF({cast}, '')" if is_empty_blank else cast, reads_table=True)
        codes, retyped = text_tests(labels, dialect), retyping(labels)
        if not dialect.is_not_text:
            return codes, (text,)
        bare = fixed(
            f"CASE WHEN {dialect.is_not_text.format(column)} THEN {BARE_TEXT.format(cast)} END",
            reads_table=True,
        )
        self.unreadable += [Term(doubt, (bare,)) for doubt in retyped.doubts]
        codes |= {f"{{1}} = '{spelling}'": code for spelling, code in retyped.codes.items()}
        return codes, (text, bare) if retyped.codes else (text,)


def column_of(name: str) -> str:
    """The SQL for a column of the input table."""
    return f"{TABLE_ALIAS}.{quoted_name(name)}"


def _folded(terms: Sequence[Term], around: str, between: str) -> Term:
    """The terms under one operator or function, in groups if there are too many for one."""
    if len(terms) > _MOST_OPERANDS:
        groups = (terms[start : start + _MOST_OPERANDS] for start in range(0, len(terms), _MOST_OPERANDS))
        return _folded([_folded(group, around, between) for group in groups], around, between)
    places = between.join(f"{{{position}}}" for position in range(len(terms)))
    return terms[0] if len(terms) == 1 else Term(around.format(places), tuple(terms))
