"""Figures and row numbers in a sentence."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treedump.text import distinct_texts, number_text, percent_text, row_text

NUMBERS = st.floats(-1e15, 1e15, allow_subnormal=False)


@given(NUMBERS)
def test_a_rounded_figure_keeps_three_digits(value):
    assert float(number_text(value).replace(",", "")) == pytest.approx(value, rel=0.00501)


@given(NUMBERS, st.floats(0, 1e-3))
def test_unequal_figures_never_look_equal(value, gap):
    other = value * (1 + gap)
    first, second = distinct_texts(value, other)
    assert (first == second) == (value == other)


@pytest.mark.parametrize("decimals", [0, 1])
@given(st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_some_is_never_none_or_all(decimals, share):
    assert percent_text(share, decimals) not in ("0%", "0.0%", "100%", "100.0%")


def test_a_row_is_named_by_position_and_by_place():
    places = [row_text(position).split()[3] for position in (0, 1, 2, 10, 20, 111, 1000)]
    assert places == ["1st", "2nd", "3rd", "11th", "21st", "112th", "1,001st"]
