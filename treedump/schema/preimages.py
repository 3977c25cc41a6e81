"""Find the last input that a monotone chain sends left.

Inverting the formula lands a few floats to either side of it, so the inverse is only where the search starts.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from treedump.schema.arrays import Flags, Floats, Ints
from treedump.schema.curves import CURVES
from treedump.schema.thresholds import cast, widen
from treedump.schema.transforms import Arithmetic, Bins, Curve, Transform
from treedump.schema.trees import Precision

Chain: TypeAlias = Sequence[Arithmetic | Bins | Curve]

_INTEGERS: dict[Precision, type[np.signedinteger]] = {"float32": np.int32, "float64": np.int64}
_STRIDE_GROWTH = 4  # Most guesses are a few floats off, but some are very far.
_BLOCK = 2**14  # Thresholds searched at a time, so that the arrays stay in the cache.


def monotone_part(steps: Sequence[Transform]) -> Chain:
    """The steps that act on an ordinary number: one that is neither missing nor a marker."""
    return [step for step in steps if isinstance(step, Arithmetic | Bins | Curve)]


def is_monotone(steps: Sequence[Transform]) -> bool:
    """Whether the steps keep or reverse the order of all numbers, so that a threshold can pass through."""
    return all(CURVES[step.name].inverse for step in steps if isinstance(step, Curve))


def falls(chain: Chain) -> Flags:
    """Whether the output falls as the input rises."""
    falling = np.array(False)
    for step in chain:
        if isinstance(step, Arithmetic) and step.operation in ("multiply", "divide"):
            falling = falling ^ (np.asarray(step.operand) < 0)
    return falling


def boundaries(stacked: Chain, which: Ints, thresholds: Floats, precision: Precision) -> Floats:
    """The last input at which chain `which[i]` is at most `thresholds[i]`, or above it if the chain falls.

    The inputs are the values of `precision`, infinities included. NaN where there is no such input.
    """
    found = np.empty(len(thresholds))
    for start in range(0, len(thresholds), _BLOCK):
        block = slice(start, start + _BLOCK)
        found[block] = _search(_take(stacked, which[block]), thresholds[block], precision)
    return found


def _search(chain: Chain, thresholds: Floats, precision: Precision) -> Floats:
    """Stride away from the guess until the boundary is passed, and then halve the gap."""
    lowest, highest = _ranks(np.array([-np.inf, np.inf]), precision)
    found = np.empty(len(thresholds), dtype=np.int64)
    pending = np.arange(len(thresholds))
    low, high = np.full(len(pending), lowest - 1), np.full(len(pending), highest + 1)
    probe, stride = _ranks(_guess(chain, thresholds), precision), 1
    while len(pending):
        values = _floats(probe, precision)
        for step in chain:
            values = step.apply(values)
        holds = (values <= thresholds) != falls(chain)
        low, high = np.where(holds, probe, low), np.where(holds, high, probe)
        found[pending] = low
        # Halved first, since the whole gap can overflow.
        half = (high >> 1) - (low >> 1) - (low & ~high & 1)
        move = np.minimum(half, stride)
        probe, stride = np.where(holds, low + move, high - move), min(stride * _STRIDE_GROWTH, 2**62)
        if len(rest := np.flatnonzero(half)) < len(pending):
            pending, low, high, probe = pending[rest], low[rest], high[rest], probe[rest]
            chain, thresholds = _take(chain, rest), thresholds[rest]
    return np.where(found < lowest, np.nan, _floats(found, precision))


def _guess(chain: Chain, thresholds: Floats) -> Floats:
    guess = thresholds
    for step in reversed(chain):
        if not isinstance(step, Arithmetic):
            guess = step.invert(guess) if isinstance(step, Curve) else guess
            continue
        if step.precision == "float32":
            guess = widen(guess)
        if step.operation == "add":
            guess = guess - step.operand
        elif step.operation == "multiply":
            guess = guess / step.operand
        elif step.operation == "divide":
            guess = guess * step.operand
    return np.where(np.isnan(guess), 0, guess)


def _take(chain: Chain, index: Ints) -> Chain:
    return [
        Arithmetic(step.operation, np.asarray(step.operand)[index], step.precision)
        if isinstance(step, Arithmetic)
        else step
        for step in chain
    ]


def _ranks(values: Floats, precision: Precision) -> Ints:
    """Floats as integers in the same order, so that neighbours differ by 1. Both zeros are 0."""
    magnitude = np.abs(values).astype(precision).view(_INTEGERS[precision]).astype(np.int64)
    return np.where(values < 0, -magnitude, magnitude)


def _floats(ranks: Ints, precision: Precision) -> Floats:
    magnitude = np.abs(ranks).astype(_INTEGERS[precision], copy=False).view(precision)
    return np.copysign(cast(magnitude, "float64"), ranks)
