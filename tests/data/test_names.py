import pytest

from treedump.data.names import spelled_alike


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["net income", "Age"], ["age", "net_income"], ["Age", "net income"]),
        (["x<1", "y"], ["x_1", "y"], ["x<1", "y"]),
        (["x<1", "y"], ["y", "x_1"], ["y", "x_1"]),
        (["x<1"], ["x>1"], ["x>1"]),
        (["x<1", "x_1"], ["x_1", "z"], ["x_1", "z"]),
        (["a b", "a_b"], ["a_b"], ["a_b"]),
    ],
)
def test_a_name_is_respelled_only_where_it_can_mean_one_feature(first, second, expected):
    assert spelled_alike([first, second]) == [first, expected]
