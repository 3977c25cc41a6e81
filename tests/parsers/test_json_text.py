import json
import math

from hypothesis import given
from hypothesis import strategies as st

from treedump.parsers import json_text

_TRICKY_TEXT = st.lists(st.sampled_from(["NaN", "-Infinity", "Infinity", '"', "\\", "a", ","])).map("".join)


@given(st.lists(st.tuples(_TRICKY_TEXT, st.floats())))
def test_reads_what_python_writes(pairs):
    decoded = json_text.decode(json.dumps(pairs).encode(), list[tuple[str, float]])
    for (text, number), (read_text, read_number) in zip(pairs, decoded, strict=True):
        assert read_text == text
        assert read_number == number or (math.isnan(read_number) and math.isnan(number))
