import math

import numpy as np
import pytest

from treedump import DataError
from treedump.data.pipeline_rules import check_ranges
from treedump.schema import Features


def test_a_refused_range_keeps_its_ends_beside_float32_rows():
    negative = Features(count=1, refused={0: ((-math.inf, math.nextafter(0, -1)),)})
    with pytest.raises(DataError, match="row 1 "):
        check_ranges(np.array([[0], [-1]], dtype=np.float32), np.array([0]), negative)
