import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from treedump.data.sample import Reservoir, merged
from treedump.engine.rows import Rows


@given(
    sizes=st.lists(st.integers(0, 30), min_size=1, max_size=8), size=st.integers(1, 40), trims=st.booleans()
)
def test_the_lowest_keys_stay_however_the_rows_are_batched(sizes, size, trims):
    keys = np.random.default_rng(0).random(sum(sizes))
    batches = [
        Reservoir.of(keys[rows], rows, Rows(rows[:, None], np.array([4])), pd.DataFrame({"row": rows}))
        for rows in np.split(np.arange(len(keys)), np.cumsum(sizes)[:-1])
    ]
    sample = merged((batch.lowest(size if trims else None) for batch in batches), size)
    array, rows, frame = sample.parts
    assert sample.n_offered == len(keys)
    for kept in (sample.positions, array, rows.column(4), frame["row"]):
        assert kept.tolist() == sorted(np.argsort(keys)[:size])
