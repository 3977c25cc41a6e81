"""Run a graph on formulas in place of numbers. Each cell of a tensor points at the formula that fills it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from treedump.parsers.onnx.proto import MisfitError, numeric
from treedump.parsers.onnx.scores import GraphScore, NotModelledError
from treedump.schema import Ints, Label
from treedump.schema.limits import check_expansion
from treedump.schema.transforms import EncodedColumn

_BYTES_PER_OPERAND = 50
Traced: TypeAlias = EncodedColumn | GraphScore
_Result = TypeVar("_Result")
_FORMULA_BYTES = 300


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor of formulas. A cell is `2 * entry + row`: tracing two rows reveals operators that mix rows."""

    cells: Ints
    kind: str
    """float32, float64, integer or text."""


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Scores with a class for each column: as a map, or as the class that wins."""

    classes: tuple[Label, ...]
    scores: Tensor
    is_map: bool = False
    ties_to_last: bool = False
    is_erratic: bool = False
    """The runtime's label need not be the class with the higher score."""


@dataclass(frozen=True)
class Unknown:
    """The result of an operator that is not followed."""

    cause: str
    """A phrase that names what is not modelled."""


Value: TypeAlias = NDArray[Any] | Tensor | ClassScores | Unknown


class Trace:
    """The formulas so far. The first entries are the caller's features, which cost nothing until used."""

    def __init__(self, n_features: int, source: Callable[[int], EncodedColumn], n_rows: int) -> None:
        self.n_features, self.source, self.n_rows = n_features, source, n_rows
        self.formulas: list[Traced] = []
        self.drift: list[str] = []
        self.spent = 0
        self.empty_text_is_blank = False

    def __getitem__(self, entry: int) -> Traced:
        return self.source(entry) if entry < self.n_features else self.formulas[entry - self.n_features]

    def spend(self, n_bytes: int) -> None:
        """A few operators can ask for any amount of memory, so each one pays first."""
        self.spent += n_bytes
        check_expansion("following its graph", self.spent)

    def add(self, formula: Traced) -> int:
        """Keep a formula, and return its entry."""
        self.spend(
            _FORMULA_BYTES
            + _BYTES_PER_OPERAND * len(formula.terms if isinstance(formula, GraphScore) else formula.steps)
        )
        self.formulas.append(formula)
        return self.n_features + len(self.formulas) - 1

    def matrix(self, entries: Ints, kind: str) -> Tensor:
        """Return the tensor that has these entries as its columns, in each traced row."""
        return Tensor(2 * entries + np.arange(self.n_rows, dtype=entries.dtype)[:, None], kind)

    def matrix_of(self, formulas: Sequence[Traced], kind: str) -> Tensor:
        """Return the tensor that has these new formulas as its columns."""
        return self.matrix(np.array([self.add(formula) for formula in formulas], np.int64), kind)

    def entries(self, tensor: Tensor) -> Ints:
        """The entry of each column of a tensor that has a row for each input row."""
        if tensor.cells.ndim == 1 and self.n_rows == 1:
            return tensor.cells >> 1
        if tensor.cells.shape[:1] == (self.n_rows,):
            rows = tensor.cells.reshape(self.n_rows, -1)
            if not (rows[0] & 1).any() and (self.n_rows == 1 or np.array_equal(rows[1], rows[0] + 1)):
                return np.asarray(rows[0] >> 1)
        raise NotModelledError("a tensor that mixes rows")

    def scores(self, tensor: Tensor) -> list[GraphScore]:
        """Return the formula of each column of a tensor, all of which must come from trees."""
        entries = self.entries(tensor)
        if (entries >= self.n_features).all():
            formulas = [self[entry] for entry in entries.tolist()]
            if len(scores := [one for one in formulas if isinstance(one, GraphScore)]) == len(formulas):
                return scores
        raise NotModelledError("a score that does not come from trees")

    def map(self, function: Callable[..., Traced], kind: str, *operands: NDArray[Any] | Tensor) -> Tensor:
        """Apply a function of formulas and constants cell by cell, with broadcasting."""
        arrays = [one.cells if isinstance(one, Tensor) else one for one in operands]
        is_traced = [isinstance(one, Tensor) for one in operands]
        shape = shaped(np.broadcast_shapes, *(array.shape for array in arrays))
        self.spend(_BYTES_PER_OPERAND * len(arrays) * int(np.prod(shape, dtype=float)))
        flat = [np.broadcast_to(array, shape).ravel() for array in arrays]
        rows = np.array([array & 1 for array, traced in zip(flat, is_traced, strict=True) if traced])
        if not len(rows) or (rows != rows[0]).any():
            raise NotModelledError("arithmetic across rows or on constants")
        # NaN never equals itself, so constants are told apart by their text.
        made: dict[str, int] = {}
        entries = []
        lists = [(one >> 1 if traced else one).tolist() for one, traced in zip(flat, is_traced, strict=True)]
        for cell in zip(*lists, strict=True):
            if (key := repr(cell)) not in made:
                pairs = zip(cell, is_traced, strict=True)
                made[key] = self.add(function(*(self[one] if traced else one for one, traced in pairs)))
            entries.append(made[key])
        return Tensor((2 * np.array(entries, dtype=np.int64) + rows[0]).reshape(shape), kind)


def shaped(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call one of NumPy's functions, which checks the shapes, axes and indices that the file asks for."""
    try:
        return function(*arguments)
    except (ValueError, IndexError, OverflowError) as error:
        raise MisfitError(f"its inputs or attributes do not fit ({str(error)[:200]})") from None


def traced(value: Value) -> Tensor:
    """Return the value, provided that it is a tensor that depends on the input."""
    if not isinstance(value, Tensor):
        raise NotModelledError("an operand that is a constant or a class label")
    return value


def constant(value: Value) -> NDArray[Any]:
    """Return the value, provided that it does not depend on the input."""
    if not isinstance(value, np.ndarray):
        raise NotModelledError("a setting that depends on the input")
    return value


def operands(values: Sequence[Value]) -> list[NDArray[Any] | Tensor]:
    """Return the values, provided that each is a traced tensor or a constant of numbers."""
    return [numeric(value) if isinstance(value, np.ndarray) else traced(value) for value in values]
