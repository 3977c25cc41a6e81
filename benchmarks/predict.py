"""Scoring many rows, against the model's own library, ONNX Runtime, oneDAL and ydf."""

import treedump
from benchmarks.engines import onedal_scorer, runtime_scorer, ydf_scorer
from benchmarks.harness import race
from benchmarks.shapes import SHAPES, last_column, library_scorer


def measure(shape, threads):
    estimator, rows = shape.fitted(), shape.rows()
    model, is_narrow = treedump.load(estimator), rows.dtype == "float32"
    library, score = library_scorer(estimator, threads)
    scorers = {
        library: score,
        "ONNX Runtime": runtime_scorer(model, "float32" if is_narrow else None, threads),
        "oneDAL": onedal_scorer(estimator, model, threads),
        "ydf": ydf_scorer(model, threads) if is_narrow else None,
    }
    peers = {name: lambda one=one: last_column(one(rows)) for name, one in scorers.items() if one}
    return race(
        f"predict, {len(rows):,} rows", shape.name, 3, lambda: last_column(model.predict(rows)), peers
    )


def run(threads):
    return (measure(shape, threads) for shape in SHAPES)
