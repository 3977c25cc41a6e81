"""`diff` and `save`, proof included, at 10,000 features. No peer proves its files, so the goal is a time."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import treedump
from benchmarks.growth import SUFFIXES, USUAL, made_up
from benchmarks.harness import Result, timed

TARGET_SECONDS = 0.5
CASE = "300 trees, 10,000 features"


def run(threads):
    model = made_up(**USUAL | {"n_features": 10_000})

    def fresh():
        """The model without what earlier calls have cached."""
        return replace(model, trees=replace(model.trees), features=replace(model.features))

    def compare():
        assert treedump.diff(fresh(), fresh()).verdict == "same"

    def convert(path):
        treedump.save(fresh(), path)

    with tempfile.TemporaryDirectory() as folder:
        saves = {f"save .{suffix}": partial(convert, Path(folder, f"model.{suffix}")) for suffix in SUFFIXES}
        for name, job in {"diff": compare, **saves}.items():
            job()  # Loads the kernels and the format's library.
            yield Result(name, CASE, f"the target, {TARGET_SECONDS} s", TARGET_SECONDS, timed(job)[0], goal=1)
