"""TRANSITIONAL."""

from typing import Any

from treedump.metrics.statistics import with_statistics
from treedump.model import Model


def with_covers(model: Model, data: Any) -> Model:
    return with_statistics(model, ["cover"], data, "")
