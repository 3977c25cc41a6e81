"""TRANSITIONAL."""

from treedump.metrics.statistics import require_constant_sums as require_constant_sums
