"""Groups of background rows with similar scores, so that rescaled values start from the mean score.

A step that is not linear has a different slope from each background row. shap rescales for each of them,
which multiplies the costs of rows and background. Rows with similar scores have similar slopes, so here each
group is rescaled as one. That takes up to `MOST_GROUPS` times as long as raw values do.
"""

import numpy as np

from treedump.schema import Floats, Ints

MOST_GROUPS = 8


def groups_by_score(scores: Floats) -> list[Ints]:
    """The positions of each group's rows. The group whose scores spread most is cut at its mean, in turn."""
    if len(scores) <= MOST_GROUPS:
        return list(np.arange(len(scores))[:, None])
    groups: list[Ints] = [np.arange(len(scores))]
    while len(groups) < MOST_GROUPS:
        spreads = np.array([len(group) * scores[group].var(axis=0) for group in groups])
        widest, output = np.unravel_index(spreads.argmax(), spreads.shape)
        group = groups[widest]
        is_above = scores[group, output] > scores[group, output].mean()
        if is_above.all() or not is_above.any():
            break
        groups[widest : widest + 1] = group[~is_above], group[is_above]
    return groups


def with_remainder(values: Floats, remainder: Floats, raw_sizes: Floats, *, are_classes: bool) -> Floats:
    """Share each output's `remainder` among `values`, of shape (rows, features, outputs), by their sizes.

    Each group's values start from the score of its mean raw output. The remainder is how far the mean of
    those is from the mean score. If a flat step leaves a row no values, its remainder is shared by
    `raw_sizes`, of shape (rows, features); and if those are 0 too, equally.
    """
    # What one class gains the others lose. That stays so only if all share their remainders alike.
    sizes = abs(values).sum(axis=2, keepdims=True) if are_classes else abs(values)
    for fallback in (raw_sizes[:, :, None], 1.0):
        sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, fallback)
    return np.asarray(values + remainder * sizes / sizes.sum(axis=1, keepdims=True))
