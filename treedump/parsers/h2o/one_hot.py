"""The algorithms that read factors as one-hot columns, and then numbers: XGBoost, and the GLMs of a stack."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from treedump.errors import UnsupportedError, damaged_file
from treedump.model import Model
from treedump.parsers.h2o.description import Mojo
from treedump.parsers.h2o.forests import LINKS
from treedump.parsers.options import Options
from treedump.parsers.preprocessed import fold_into
from treedump.parsers.xgboost.holders import read_file
from treedump.rewrite.combine.linear import linear_trees
from treedump.schema import Features, Floats, Label, Outputs, link_steps
from treedump.schema.limits import check_expansion
from treedump.schema.transforms import EncodedColumn, Lookup, Preprocessing, Reject, Replace, vocabulary

_BYTES_PER_COEFFICIENT = 32
_ROUNDS_TO_ZERO = 2.0**-150  # In float32.


def read_xgboost(mojo: Mojo) -> Model:
    """Return H2O's XGBoost model, with its one-hot encoding folded into the splits."""
    booster = read_file(mojo.source.read("boosterBytes"), Options())
    columns = list(_xgboost_columns(mojo))
    # A sparse matrix need not reach to the last columns.
    count = max(booster.features.count, len(columns)) if mojo.settings.sparse else booster.features.count
    features = Features(count=count)
    outputs = replace(booster.outputs, classes=mojo.classes, placeholder_classes=False)
    if mojo.settings.has_offset:  # It takes the place of the base score.
        outputs = replace(outputs, base=np.zeros(outputs.count))
    provenance = mojo.provenance(booster.provenance.objective, has_gains=True)
    inner = replace(booster, features=features, outputs=outputs, provenance=provenance)
    return _behind(mojo, columns, inner)


def _xgboost_columns(mojo: Mojo) -> Iterator[EncodedColumn]:
    """Yield the columns that the booster reads.

    A factor's last column is for missing and unseen values. In a sparse matrix, a zero is missing.
    """
    cold = math.nan if mojo.settings.sparse else 0.0
    for at, (start, stop) in enumerate(_factor_spans(mojo)):
        name, levels = mojo.names[at], mojo.levels[at]
        if stop - start != len(levels) + 1 or not mojo.settings.use_all_factor_levels:
            raise UnsupportedError(f"its one-hot columns for {name!r} are not one for each level.")
        labels = vocabulary(levels)
        for level in levels:
            lookup = Lookup(values={level: 1}, default=cold, missing=cold, labels=labels)
            yield EncodedColumn(f"{name}.{level}", at, (lookup,))
        other = Lookup(values=dict.fromkeys(levels, cold), default=1, missing=1, labels=labels)
        yield EncodedColumn(f"{name}.missing(NA)", at, (other,))
    zero = (Replace(-_ROUNDS_TO_ZERO, math.nan, up_to=_ROUNDS_TO_ZERO),) if mojo.settings.sparse else ()
    yield from (EncodedColumn(mojo.names[at], at, zero) for at in range(mojo.settings.cats, len(mojo.names)))


def read_glm(mojo: Mojo, *, reads_blanks: bool = True) -> Model:
    """Return a GLM as a linear member of a stack.

    Each factor becomes one column for each output, which holds the coefficient of the row's level. A
    metalearner reads scores, which are never blank, so it takes `reads_blanks=False`.
    """
    settings, spans = mojo.settings, _factor_spans(mojo)
    is_multinomial = settings.family == "multinomial"
    count, n_one_hot = settings.n_classes if is_multinomial else 1, settings.cat_offsets[-1]
    link = "softmax" if is_multinomial else LINKS.get(settings.link)
    if settings.link == "tweedie" and settings.tweedie_link_power in (0, 1):
        link = "identity" if settings.tweedie_link_power else "exp"
    if link is None:
        raise UnsupportedError(
            f"it is a GLM with the link {settings.link!r:.40}, which treedump does not know."
        )
    imputes = settings.mean_imputation and reads_blanks
    has_fills = (len(settings.cat_modes), len(settings.num_means)) == (settings.cats, settings.nums)
    if (
        count < 1
        or len(settings.beta) != count * (n_one_hot + settings.nums + 1)
        or (imputes and not has_fills)
    ):
        raise damaged_file("its coefficients do not fit its columns")
    beta = np.reshape(settings.beta, (count, -1))
    columns = [
        EncodedColumn(f"{mojo.names[at]} term {output}", at, (_term(mojo, at, beta[output, start:stop]),))
        for at, (start, stop) in enumerate(spans)
        for output in range(count)
    ]
    for number, at in enumerate(range(settings.cats, len(mojo.names))):
        blank = Replace(math.nan, settings.num_means[number]) if imputes else Reject(missing=True)
        columns.append(EncodedColumn(mojo.names[at], at, (blank,)))
    check_expansion("its coefficients", _BYTES_PER_COEFFICIENT * count * len(columns))
    coefficients = np.hstack([np.tile(np.eye(count), len(spans)), beta[:, n_one_hot:-1]])
    inner = Model(
        trees=linear_trees(coefficients, beta[:, -1]),
        features=Features(count=len(columns)),
        outputs=Outputs(base=np.zeros(count), steps=link_steps(link), classes=mojo.classes),
        provenance=mojo.provenance(settings.family),
    )
    return _behind(mojo, columns, inner) if reads_blanks else inner


def _term(mojo: Mojo, factor: int, beta: Floats) -> Lookup:
    """Return each level's coefficient.

    A missing or unseen value counts as the commonest level, or is refused.
    """
    settings, levels = mojo.settings, mojo.levels[factor]
    by_code = dict(enumerate(beta.tolist(), 0 if settings.use_all_factor_levels else 1))
    blank = by_code.get(settings.cat_modes[factor], 0.0) if settings.mean_imputation else None
    values: dict[Label, float] = {level: by_code.get(code, 0.0) for code, level in enumerate(levels)}
    return Lookup(
        values=values, default=blank or 0, missing=blank, labels=vocabulary(levels), strict=blank is None
    )


def _factor_spans(mojo: Mojo) -> list[tuple[int, int]]:
    """Where each factor's one-hot columns start and stop."""
    settings, offsets = mojo.settings, mojo.settings.cat_offsets
    fits = offsets[:1] == [0] and offsets == sorted(offsets) and settings.cats == len(offsets) - 1
    if not fits or settings.cats + settings.nums != len(mojo.names):
        raise damaged_file("its counts of factors and numbers do not fit its columns")
    if sorted(mojo.levels) != list(range(settings.cats)):
        raise UnsupportedError("its factors are encoded in some other way than as one-hot columns.")
    return list(pairwise(offsets))


def _behind(mojo: Mojo, columns: list[EncodedColumn], inner: Model) -> Model:
    return fold_into(Preprocessing(count=len(mojo.names), names=mojo.names, columns=columns), inner)
