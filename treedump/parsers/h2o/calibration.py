"""H2O's calibration of two classes, which gives a further output and leaves the scores alone."""

import numpy as np

from treedump.errors import damaged_file, unknown_part
from treedump.parsers.h2o.description import Mojo
from treedump.parsers.source import Source
from treedump.schema import Floats, Ints
from treedump.schema.output_steps import Affine, Link, OutputStep, PiecewiseLinear

_ROUNDING = 1e-13
"""A score this near a jump of the curve is on it. A forest's scores often are, as the jumps were scores."""


def read_calibration(mojo: Mojo) -> tuple[OutputStep, ...]:
    """Return the steps from the second class's probability to its calibrated one, if there are any."""
    settings = mojo.settings
    match settings.calib_method:
        case None:
            return ()
        case "platt":  # It was fitted to the first class's probability.
            slope, intercept = settings.calib_glm_beta
            return Affine(-slope, slope + intercept), Link("sigmoid")
        case "isotonic":
            x, y = (_doubles(mojo.source, f"calib/thresholds_{axis}") for axis in "xy")
            has_ends = (settings.calib_min_x, settings.calib_max_x) == (x[0], x[-1])
            if len(x) != len(y) or not has_ends or not (np.diff(x) >= 0).all():
                raise damaged_file("the points of its calibration curve are out of order")
            return (_curve(x, y),)
    raise unknown_part(f"its calibration is of the unknown kind {settings.calib_method!r:.40}")


def _doubles(source: Source, name: str) -> Floats:
    """Return the numbers in a file that holds a count and then big-endian doubles, as Java writes them."""
    content = source.read(name)
    if len(content) <= 4 or len(content) != 4 + 8 * int.from_bytes(content[:4]):
        raise damaged_file(f"its {name} is not a list of numbers")
    return np.frombuffer(content, ">f8", offset=4).astype(np.float64)


def _curve(x: Floats, y: Floats) -> PiecewiseLinear:
    """Return the isotonic curve through these points.

    Where an x repeats, the curve jumps, and right at that x it has the y that H2O's binary search finds.
    """
    distinct, first, counts = np.unique(x, return_index=True, return_counts=True)
    below, on, above = y[first], y[_searched(x, distinct)], y[first + counts - 1]
    below[0], above[-1] = on[0], on[-1]  # Scores are clipped to the ends.
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    margin = np.where(counts > 1, np.minimum(_ROUNDING, np.minimum(gaps[:-1], gaps[1:]) / 5), 0)
    points, kept = np.unique(distinct + np.outer([-1, 1, -2, 2], margin), return_index=True)
    return PiecewiseLinear(points, np.concatenate([on, on, below, above])[kept])


def _searched(x: Floats, wanted: Floats) -> Ints:
    """The position at which Java's `Arrays.binarySearch` finds each wanted value."""
    low, high = np.zeros(len(wanted), dtype=np.intp), np.full(len(wanted), len(x) - 1)
    while (x[middle := (low + high) // 2] != wanted).any():
        low, high = (
            np.where(x[middle] < wanted, middle + 1, low),
            np.where(x[middle] > wanted, middle - 1, high),
        )
    return np.asarray(middle)
