"""Scoring a single row, against the model's own library."""

import treedump
from benchmarks.harness import race
from benchmarks.shapes import SHAPES, last_column, library_scorer


def measure(shape, threads):
    estimator, row = shape.fitted(), shape.data(1, 1)[0]
    model = treedump.load(estimator)
    library, score = library_scorer(estimator, threads)
    peers = {library: lambda: last_column(score(row))}
    return race("predict, one row", shape.name, 1, lambda: last_column(model.predict(row)), peers)


def run(threads):
    return (measure(shape, threads) for shape in SHAPES)
