import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from treedump.schema.thresholds import cast, round_down, shortest, step, widen


@given(st.floats(allow_nan=False))
@example(0.0)
@example(-np.inf)
@example(float(np.finfo(np.float32).max))
def test_a_widened_threshold_is_the_last_double_that_goes_left(threshold):
    wide = widen([threshold])
    assert cast(wide, "float32") <= threshold
    assert threshold == np.inf or cast(step(wide, "float64", np.inf), "float32") > threshold


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_rounding_down_gives_the_last_float32_that_goes_left(threshold):
    low = round_down([threshold])
    assert low <= threshold < step(low, "float32", np.inf)


def test_people_see_the_short_number():
    assert shortest(0.671000004, "float32") == "0.671"
    assert shortest(3.0, "float64") == "3"
