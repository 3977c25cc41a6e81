"""Raw outputs to scores, and scores to labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.schema import Floats, Ints, Label, Link, Outputs


def _sigmoid(raw: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-raw)))


def _softplus(raw: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, raw))


def _softmax(raw: Floats, counts: NDArray[np.bool_] | bool = True) -> Floats:
    powers = np.exp(raw - raw.max(axis=1, keepdims=True)) * counts
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def _probit(raw: Floats) -> Floats:
    centred = 2 * raw - 1
    log = np.log(1 - centred * centred)
    shift = 2 / (3.14159 * 0.147) + log / 2
    return np.asarray(np.sign(centred) * np.sqrt(2 * (np.sqrt(shift * shift - log / 0.147) - shift)))


_LINKS: dict[Link, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "softmax_zero": lambda raw: _softmax(raw, np.abs(raw) > 1e-7),
    "exp": np.exp,
    "softplus": _softplus,
    "signed_square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0).astype(np.float64),
    "probit": _probit,
    "isolation": lambda raw: -np.exp2(-raw),
    "sorted": lambda raw: np.sort(raw, axis=1),
    "expectiles": lambda raw: np.hstack([raw[:, :1], 1e-6 + _softplus(raw[:, 1:])]).cumsum(axis=1),
    "mean_variance": lambda raw: np.hstack([raw[:, :1], np.exp(2 * raw[:, 1:])]),
}


def scores_of(raw: Floats, outputs: Outputs) -> Floats:
    """Shape (rows, columns of `Outputs.score_names`)."""
    # Overflow gives the right limits here: a sigmoid of 0, an exponential of infinity.
    with np.errstate(all="ignore"):
        scores = _LINKS[outputs.link](raw if outputs.link_scale == 1 else raw * outputs.link_scale)
    if outputs.score_scale != 1:
        scores = scores * outputs.score_scale
    return np.concatenate([1 - scores, scores], axis=1) if outputs.is_binary else scores


def winners_of(scores: Floats, outputs: Outputs) -> Ints:
    """Shape (rows, targets): the position of the predicted class among each target's labels."""
    if outputs.is_multilabel:
        return (scores > 0.5).astype(np.intp)
    ends = np.cumsum([len(labels) for labels in outputs.classes])
    winners = [
        1 - part[:, ::-1].argmax(axis=1)
        if outputs.ties_to_last and part.shape[1] == 2
        else part.argmax(axis=1)
        for part in np.split(scores, ends[:-1], axis=1)
    ]
    return np.stack(winners, axis=1)


def labels_of(scores: Floats, outputs: Outputs) -> NDArray[Any]:
    """Shape (rows, targets). A regressor's labels are its scores."""
    if outputs.outlier_below is not None:
        return np.where(scores < outputs.outlier_below, -1, 1)
    if not outputs.classes:
        return scores
    starts = np.cumsum([0, *(len(labels) for labels in outputs.classes[:-1])])
    labels = label_array([label for target in outputs.classes for label in target])
    return np.asarray(labels[winners_of(scores, outputs) + starts])


def label_array(labels: list[Label]) -> NDArray[Any]:
    """Labels as an array, without turning numbers into text when the two are mixed."""
    return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)
