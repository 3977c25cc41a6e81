"""A compressed file may not become more values than its size warrants, however they are spelled."""

import gzip
import struct

import pytest

from tests.support.boosters import assert_refused


@pytest.mark.parametrize(
    ("unit", "count"),
    [(b"1,", 7), (b"1\t", 7), (b"1  ", 7), (b"NaN", 7), (b"[[]]", 2), (b"{}", 2), (b"0:leaf=1\n", 1)],
)
def test_text_of_too_many_values(unit, count):
    assert_refused(gzip.compress(unit * count * 10**6, 1), "gzip stream would take over 256 MB")


def test_ubjson_of_too_many_values():
    count = 10**7
    data = b"{i\7learner[$i#L" + struct.pack(">q", count) + bytes(count) + b"}"
    assert_refused(gzip.compress(data, 1), "its UBJSON, up to byte 23, would take")
