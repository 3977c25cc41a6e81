"""Features that are cut together must get the cells that each would get alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.made import model_of, random_trees
from treedump.schema import Features
from treedump.space.axes import axes_of, axis_of
from treedump.space.readings import Reading


@pytest.mark.parametrize("inputs", [None, "float32", "decimal"])
@pytest.mark.parametrize("seed", range(4))
def test_axes_that_are_cut_together(seed, inputs):
    features = Features(count=12, zero_band=1e-35, rejects_missing=np.arange(12) % 3 == 0, fills={4: 1.0})
    models = [
        model_of(random_trees(seed, "float32", n_features=10, most_splits=8), features),
        model_of(random_trees(seed + 9, "float64", n_features=10, most_splits=8), Features(count=12)),
    ]
    readings = [{side: Reading(model, feature) for side, model in enumerate(models)} for feature in range(12)]
    for together, own in zip(axes_of(readings, inputs), readings, strict=True):
        alone = axis_of(own, inputs)
        assert together.readings is own
        assert_array_equal(together.cuts, alone.cuts)
        assert_array_equal(together.oddness, alone.oddness)
        for side in own:
            assert_array_equal(together.given[side], alone.given[side])
            assert_array_equal(together.refused[side], alone.refused[side])
