"""Print how each job's time grows when one size of the model grows about tenfold.

Usage: python -m benchmarks.growth. A linear job grows up to about 10 times, and a quadratic one 100 times.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import treedump
from benchmarks.harness import timed
from treedump.schema import Features, Outputs, Provenance, Training, build_trees, link_steps

USUAL = {"n_rounds": 100, "depth": 6, "n_features": 100, "n_classes": 3}
GROWN = {
    "trees, 300 to 3,000": ({}, {"n_rounds": 1000}),
    "nodes in a tree, 511 to 4,095": ({"depth": 8, "n_rounds": 20}, {"depth": 11, "n_rounds": 20}),
    "features, 1,000 to 10,000": ({"n_features": 1000}, {"n_features": 10_000}),
    "classes, 10 to 100": ({"n_classes": 10, "n_rounds": 20}, {"n_classes": 100, "n_rounds": 20}),
}
SUFFIXES = ("json", "txt", "onnx", "pkl", "parquet")


def made_up(n_rounds, depth, n_features, n_classes):
    """Full trees with random splits and leaves."""
    random = np.random.default_rng(0)
    size, n_trees = 2 ** (depth + 1) - 1, n_rounds * n_classes
    node = np.tile(np.arange(size), n_trees)
    left = np.where(node < size // 2, 2 * node + 1, -1)
    count = 2.0 ** (depth + 4 - np.floor(np.log2(node + 1)))
    trees = build_trees(
        precision="float32",
        sizes=[size] * n_trees,
        left=left,
        right=left + 1,
        feature=random.integers(n_features, size=len(node)),
        threshold=random.normal(size=len(node)).round(2) / 2,
        missing_left=random.random(len(node)) < 0.5,
        value=random.normal(size=len(node)).astype(np.float32) / 10,
        cover=count,
        count=count,
        gain=random.random(len(node)),
        output=np.arange(n_trees) % n_classes,
        round=np.arange(n_trees) // n_classes,
    )
    return treedump.Model(
        trees=trees,
        features=Features(count=n_features),
        outputs=Outputs(
            base=np.zeros(n_classes), steps=link_steps("softmax"), classes=(tuple(range(n_classes)),)
        ),
        provenance=Provenance(library="benchmark", format="memory"),
        training=Training(cover_unit="rows", gain_unit="loss"),
    )


def jobs(model, folder):
    rows = np.random.default_rng(1).standard_normal((500, model.features.count), dtype=np.float32)
    target = np.arange(len(rows)) % model.outputs.count

    def fresh():
        return replace(model, trees=replace(model.trees))

    for suffix in SUFFIXES:
        path = Path(folder, f"model.{suffix}")
        yield f"save .{suffix}", lambda path=path: treedump.save(fresh(), path)
        yield f"load .{suffix}", lambda path=path: treedump.load(path)
    yield "nodes", lambda: fresh().nodes()
    yield "importance", lambda: treedump.importance(fresh())
    yield "class_importance", lambda: treedump.class_importance(fresh())
    yield "interactions", lambda: treedump.interactions(fresh(), order=3)
    yield "partial_dependence", lambda: treedump.partial_dependence(fresh(), "f0")
    yield "rules", lambda: treedump.rules(fresh())
    yield "predict", lambda: fresh().predict(rows)
    yield "explain", lambda: treedump.explain(fresh(), rows[:64])
    yield "holdout_gain", lambda: treedump.importance(fresh(), "holdout_gain", data=rows, target=target)
    yield "permutation", lambda: treedump.permutation_importance(fresh(), rows, target, repeats=1)
    yield "diff", lambda: treedump.diff(fresh(), fresh())
    yield "audit", lambda: treedump.audit(fresh(), data=rows, target=target)


def seconds_by_job(sizes):
    with tempfile.TemporaryDirectory() as folder:
        return {name: timed(job, budget=0.1)[0] for name, job in jobs(made_up(**USUAL | sizes), folder)}


def main():
    treedump.set_threads(1)
    seconds_by_job({"n_rounds": 2})  # Loads the kernels.
    columns = [[seconds_by_job(sizes) for sizes in pair] for pair in GROWN.values()]
    print("| job |", " | ".join(GROWN), "|\n|" + " --- |" * (1 + len(GROWN)))
    for job in columns[0][0]:
        print(
            f"| {job} |",
            " | ".join(f"{large[job] / small[job]:.1f}x, {large[job]:.2f} s" for small, large in columns),
            "|",
        )


if __name__ == "__main__":
    main()
