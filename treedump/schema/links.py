"""The link functions that follow trees. Each works on a matrix of rows by outputs."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from treedump.schema.arrays import Flags, Floats

LinkName: TypeAlias = Literal[
    "identity",
    "sigmoid",  # of each output
    "softmax",
    "softmax_zero",  # outputs within 1e-7 of zero score 0 and are left out of the sum
    "exp",
    "log",
    "logit",
    "softplus",  # log(1 + exp(m))
    "square",
    "sinh",
    "normal_cdf",
    "signed_square",  # sign(m) * m * m
    "step",  # 1 if m > 0, else 0
    "probit",  # Winitzki's approximation, which is the one that ONNX Runtime computes
    "isolation",  # -2 ** -m
    "sorted",  # each row in rising order
    "expectiles",  # m[0], then the last output + 1e-6 + softplus(m[j])
    "mean_variance",  # m[0], exp(2 * m[1])
]


_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _sigmoid(raw: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-raw)))


def _softplus(raw: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, raw))


def _softmax(raw: Floats, is_counted: Flags | bool = True) -> Floats:
    powers = np.exp(raw - raw.max(axis=1, keepdims=True)) * is_counted
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def _probit(raw: Floats) -> Floats:
    """Winitzki's approximation, with the constants that ONNX Runtime uses."""
    centred = 2 * raw - 1
    log = np.log(1 - centred * centred)
    shift = 2 / (3.14159 * 0.147) + log / 2
    return np.asarray(np.sign(centred) * np.sqrt(2 * (np.sqrt(shift * shift - log / 0.147) - shift)))


LINKS: dict[LinkName, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "softmax_zero": lambda raw: _softmax(raw, np.abs(raw) > 1e-7),
    "exp": np.exp,
    "log": np.log,
    "logit": lambda raw: np.log(raw / (1 - raw)),
    "softplus": _softplus,
    "square": np.square,
    "sinh": np.sinh,
    "normal_cdf": lambda raw: _erfc(-raw / math.sqrt(2)) / 2,
    "signed_square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0).astype(np.float64),
    "probit": _probit,
    "isolation": lambda raw: -np.exp2(-raw),
    "sorted": lambda raw: np.sort(raw, axis=1),
    "expectiles": lambda raw: np.hstack([raw[:, :1], 1e-6 + _softplus(raw[:, 1:])]).cumsum(axis=1),
    "mean_variance": lambda raw: np.hstack([raw[:, :1], np.exp(2 * raw[:, 1:])]),
}
