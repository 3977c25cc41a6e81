"""TRANSITIONAL: import from `describe`."""

from treedump.schema.describe import BRIEF_THRESHOLDS, split_text, threshold_text

__all__ = ["BRIEF_THRESHOLDS", "split_text", "threshold_text"]
