"""Cut the values that a caller may give for one feature into cells, which no split of any model divides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treedump.data.labels import label_hash, labels_for
from treedump.schema import UNSEEN, Categories, Flags, Floats, Ints
from treedump.schema.arrays import offsets_of
from treedump.schema.thresholds import Inputs
from treedump.space.numbers import STANDS_FOR_INFINITY, readable, representatives
from treedump.space.readings import Hash, Reading, codes_of, is_text, known_labels
from treedump.space.real_cells import real_cells

# A cell's oddness is how strange its value would look in an example. Plain and narrow cells are *ordinary*.
PLAIN = 0
NARROW = 1
"""A stretch with no room for a short number."""
UNKNOWN = 2
"""A blank, or a label that the models have not seen."""
EXTREME = 3
"""An all but infinite number, or a label of which only the hash is known."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Axis:
    """The cells of one feature that every model accepts: numbers in rising order or labels, and then the
    blank.
    """

    readings: dict[int, Reading]
    """By side, as are `given` and `refused`: how each model reads the feature."""
    given: dict[int, Floats]
    """Per cell: a number that a caller could give, or the model's code for the cell's label."""
    refused: dict[int, list[Any]]
    """An input from each cell that was left out because this model alone refuses it."""
    oddness: Ints
    """Per cell: `PLAIN`, `NARROW`, `UNKNOWN` or `EXTREME`."""
    labels: list[Any] | None
    """Per cell, if the feature has labels."""
    cuts: Floats | None
    """The ends of the cells, where they are stretches of real numbers."""
    inputs: Inputs | None
    """The kind of number that the cells keep to, if any: float32, or short decimals."""

    def __len__(self) -> int:
        return len(self.oddness)

    def seen(self, side: int = 0) -> Floats:
        """Per cell: what a model's splits see there."""
        return self.readings[side].read(self.given[side])

    def example(self, side: int = 0) -> Floats:
        """Per cell: the number or code that people are shown, which is `given` with fewer digits."""
        return self.given[side] if self.cuts is None else self._readable

    @cached_property
    def _readable(self) -> Floats:
        assert self.cuts is not None
        numbers = next(iter(self.given.values())).copy()
        is_tame = abs(numbers) < STANDS_FOR_INFINITY
        numbers[is_tame] = readable(numbers[is_tame], self.cuts, self.inputs)
        return numbers

    @cached_property
    def is_blank(self) -> Flags:
        """Per cell: whether it is the blank. This and the next three speak of the first model."""
        return np.isnan(self.given[0])

    @cached_property
    def is_marker(self) -> Flags:
        """Per cell: whether it holds a number that means missing, such as -999."""
        low, high = (self.labels is None and self.readings[0].domain.marker) or (np.inf, -np.inf)
        return (self.given[0] >= low) & (self.given[0] <= high)

    @cached_property
    def named_values(self) -> Floats:
        """Per cell: the one value that it stands for, or NaN. That is a label's code, a set's member or a
        marker.
        """
        if self.labels is not None:
            return np.where(self.given[0] == UNSEEN, np.nan, self.given[0])
        values = np.where(
            np.isin(self.seen(), self.readings[0].members) & ~self.is_blank, self.seen(), np.nan
        )
        if marker := self.readings[0].domain.marker:  # Its range is all that rounds to one number, or to 0.
            values[self.is_marker] = 0.0 if marker[0] <= 0 <= marker[1] else marker[0] / 2 + marker[1] / 2
        return values

    @cached_property
    def is_unnamed(self) -> Flags:
        """Per cell: whether it stands for many values, as a stretch of numbers or all unseen labels."""
        return np.isnan(self.named_values) & ~self.is_blank

    @property
    def last_plain_cut(self) -> float:
        """The cut a little above all thresholds. The cell that it ends stands for all larger finite numbers
        too.

        It is there only so that those numbers have a short example.
        """
        assert self.cuts is not None
        return float(self.cuts[self.cuts < STANDS_FOR_INFINITY][-1])

    def cells_of(self, given: Floats) -> Ints:
        """The cell of each number or code, for the first model."""
        own = self.given[0]
        if self.labels is not None:
            order = np.argsort(own, kind="stable")
            return np.asarray(order[own[order].searchsorted(given).clip(max=len(own) - 1)])
        if self.cuts is not None:
            own = np.append(self.cuts, np.nan)[self.cuts.searchsorted(own)]
            given = np.where(given < STANDS_FOR_INFINITY, np.minimum(given, self.last_plain_cut), given)
        return np.asarray(own.searchsorted(given).clip(max=len(own) - 1))

    def keeping(self, is_kept: Flags) -> "Axis":
        """The axis with just these cells. If none of them is ordinary, they all count as ordinary."""
        oddness = self.oddness[is_kept]
        return replace(
            self,
            given={side: numbers[is_kept] for side, numbers in self.given.items()},
            oddness=oddness if oddness.min() <= NARROW else np.full_like(oddness, NARROW),
            labels=self.labels and list(compress(self.labels, is_kept)),
        )

    def worth_trying(self) -> Ints:
        """The cells that a search moves a feature between, the ordinary ones first. Hashed labels are among
        them.
        """
        is_tried = (self.oddness < EXTREME) | (self.labels is not None)
        return np.flatnonzero(is_tried)[np.argsort(self.oddness[is_tried] > NARROW, kind="stable")]

    def value(self, cell: int) -> Any:
        """An input from a cell, in the caller's terms: a number or a label."""
        if self.labels is not None:
            label, kinds = self.labels[cell], [one.domain.categories for one in self.readings.values()]
            knowing = [kind for kind in kinds if kind and label in kind.codes]
            # A label that may belong to another feature is given as its code, which is right either way.
            is_doubted = knowing and all(kind.may_be_misplaced for kind in knowing)
            return knowing[0].text(knowing[0].codes[label]) if is_doubted else label
        side = next(side for side, one in self.readings.items() if one.domain.labels is None)
        return float(self.example(side)[cell])


class _Cells(NamedTuple):
    """The cells of some axes, one axis after another, before those that a model refuses are left out."""

    values: NDArray[Any]
    """Numbers, or labels as objects."""
    oddness: Ints


def axis_of(readings: dict[int, Reading], inputs: Inputs | None = None, values: Sequence[Any] = ()) -> Axis:
    """The axis of one feature, from its reading by each side that has it.

    `inputs` keeps the cells to float32 or to short decimal numbers. Each of `values`, which are numbers or
    labels, gets a cell of its own.
    """
    return _alike_axes([readings], inputs, values)[0]


def axes_of(features: Sequence[dict[int, Reading]], inputs: Inputs | None = None) -> list[Axis]:
    """The `axis_of` each feature.

    Features of real numbers that are read alike are cut together, for speed.
    """
    alike = defaultdict(list)
    for position, readings in enumerate(features):
        domains = [one.domain for one in readings.values()]
        has_categories = any(domain.categories for domain in domains)
        alike[position if has_categories else (*readings, *domains)].append(position)
    axes: dict[int, Axis] = {}
    for positions in alike.values():
        axes.update(zip(positions, _alike_axes([features[at] for at in positions], inputs), strict=True))
    return [axes[position] for position in range(len(features))]


def _alike_axes(
    features: Sequence[dict[int, Reading]], inputs: Inputs | None, values: Sequence[Any] = ()
) -> list[Axis]:
    """The axes of features that have the same domains.

    There may be several only if they hold real numbers.
    """
    readings = features[0]
    everyone = list(readings.values())
    labelled = [one for one in everyone if one.domain.labels is not None]
    has_labels = labelled == everyone or any(is_text(one.domain.categories) for one in labelled)
    if any(one.domain.categories for one in everyone):
        cells = (
            _labels(labelled, values)
            if has_labels
            else _whole_numbers(everyone, inputs, np.array(values, dtype=np.float64))
        )
        offsets = np.array([0, len(cells.values)])
        cuts: Sequence[Floats | None] = [None]
    else:
        numbers, is_narrow, offsets, cuts = real_cells(features, inputs, np.array(values, dtype=np.float64))
        oddness = np.where(abs(numbers) < STANDS_FOR_INFINITY, np.where(is_narrow, NARROW, PLAIN), EXTREME)
        cells = _Cells(numbers, np.where(np.isnan(numbers), UNKNOWN, oddness))

    given = {side: codes_of(cells.values, one) for side, one in readings.items() if one in labelled}
    numbers = cells.values
    if has_labels:  # A model without labels is given their positions in the other.
        numbers = given[min(given)]
        if labelled[0].domain.unseen == "missing":
            numbers = np.where(numbers == UNSEEN, np.nan, numbers)
    given = {side: given.get(side, numbers) for side in readings}
    refusals = {side: one.refuses(given[side]) for side, one in readings.items()}
    n_refusals = np.sum(list(refusals.values()), axis=0)

    def by_axis(items: NDArray[Any], is_chosen: Flags, as_lists: bool = False) -> list[Any]:
        """The chosen cells' items, in a part for each axis."""
        chosen = items[is_chosen].tolist() if as_lists else items[is_chosen]
        return [chosen[start:stop] for start, stop in pairwise(offsets_of(is_chosen)[offsets].tolist())]

    is_kept = n_refusals == 0
    kept = {side: by_axis(numbers, is_kept) for side, numbers in given.items()}
    refused = {
        side: by_axis(cells.values, flags & (n_refusals == 1), as_lists=True)
        for side, flags in refusals.items()
    }
    return [
        Axis(
            readings=features[at],
            given={side: kept[side][at] for side in readings},
            refused={side: refused[side][at] for side in readings},
            oddness=own_oddness,
            labels=cells.values[is_kept].tolist() if has_labels else None,
            cuts=cuts[at],
            inputs=inputs,
        )
        for at, own_oddness in enumerate(by_axis(cells.oddness, is_kept))
    ]


def wraps(readings: Sequence[Reading]) -> bool:
    """Whether any of the models takes a feature's codes modulo 256."""
    kinds = [one.domain.categories for one in readings]
    return any(kind and kind.rounding == "byte" and kind.labels is None for kind in kinds)


def _whole_numbers(readings: Sequence[Reading], inputs: Inputs | None, values: Floats) -> _Cells:
    """The cells of a feature of codes or numeric labels.

    They hold whole numbers only, since a fraction is no category and each library rounds it in its own way.
    """
    cuts = np.floor(np.concatenate([[-1.0, 0.0], values, values - 1, *(one.cuts() for one in readings)]))
    cuts = cuts[abs(cuts) < STANDS_FOR_INFINITY]
    numbers = representatives(np.unique([*cuts, cuts.max() + 1]), inputs)
    if wraps(readings):
        numbers = np.append(numbers[(numbers >= -1) & (numbers < 255)], 255)
    named = np.concatenate([one.domain.labels or one.members for one in readings if one.domain.categories])
    numbers = np.append(np.union1d(numbers, named), np.nan)
    return _Cells(numbers, np.where((numbers >= 0) | np.isin(numbers, named), PLAIN, UNKNOWN))


def _labels(readings: Sequence[Reading], more: Sequence[Any]) -> _Cells:
    """The cells of a feature with labels: every label of any model, one that none knows, and the blank."""
    labels: list[Any] = list(
        dict.fromkeys(label for one in readings if not one.is_hashed for label in known_labels(one))
    )
    labels += [label for label in dict.fromkeys(more) if label not in labels]
    hashes = dict.fromkeys(label for one in readings if one.is_hashed for label in known_labels(one))
    if hashes:
        texts = [text for one in readings if (kind := one.domain.categories) for text in kind.texts]
        texts += [text for hashed, text in _likely_labels().items() if hashed in hashes]
        labels = list(dict.fromkeys([*labels, *(text for text in texts if text is not None)]))
        for label in labels:
            hashes.pop(Hash(label_hash(label)), None)
    has_text = any(is_text(one.domain.categories) for one in readings)
    spelled = Categories(labels=tuple(map(str, labels) if has_text else labels))
    values = [*labels, *hashes, labels_for(np.array([UNSEEN]), spelled)[0], np.nan]
    oddness = [PLAIN, EXTREME, UNKNOWN if labels else PLAIN, UNKNOWN]
    return _Cells(np.array(values, dtype=object), np.repeat(oddness, [len(labels), len(hashes), 1, 1]))


@cache
def _likely_labels() -> dict[Hash, str]:
    """The labels "0" to "255" by their hashes.

    A hash cannot be reversed, but these are the commonest labels.
    """
    return {Hash(label_hash(text)): text for text in map(str, range(256))}
