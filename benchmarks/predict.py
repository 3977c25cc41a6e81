"""Scoring many rows, against the model's own library and ONNX Runtime."""

import tempfile
from pathlib import Path

import onnxruntime

import treedump
from benchmarks.harness import race
from benchmarks.shapes import SHAPES, last_column, library_scorer


def runtime_scorer(model, inputs, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin while the others are timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder:
        treedump.save(model, Path(folder, "model.onnx"), inputs=inputs)
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    names = [session.get_outputs()[-1].name]
    return lambda rows: session.run(names, {session.get_inputs()[0].name: rows})[0]


def measure(shape, threads):
    estimator, rows = shape.fitted(), shape.rows()
    model = treedump.load(estimator)
    library, score = library_scorer(estimator, threads)
    runtime = runtime_scorer(model, "float32" if rows.dtype == "float32" else None, threads)
    peers = {library: lambda: last_column(score(rows)), "ONNX Runtime": lambda: last_column(runtime(rows))}
    return race(
        f"predict, {len(rows):,} rows", shape.name, 2, lambda: last_column(model.predict(rows)), peers
    )


def run(threads):
    return (measure(shape, threads) for shape in SHAPES)
