"""Model files of 3 to 50 MB, each written by its own library."""

import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import xgboost

import treedump
from benchmarks.harness import CACHE
from benchmarks.shapes import DEPTH_6, DEPTH_10, FOREST, LEAF_WISE
from treedump.schema import select_trees


def repeated(shape, times, path):
    """A larger model without the wait: the same trees several times over."""
    model = treedump.load(shape.fitted())
    trees = select_trees(model.trees, np.tile(np.arange(len(model.trees)), times))
    treedump.save(replace(model, trees=replace(trees, round=np.arange(len(trees)))), path)
    return path


WRITERS = {
    "small.json": ("XGBoost JSON", lambda path: DEPTH_6.fitted().save_model(path)),
    "large.json": (
        "XGBoost JSON",
        lambda path: xgboost.Booster(model_file=repeated(DEPTH_10, 4, path)).save_model(path),
    ),
    "large.ubj": (
        "XGBoost UBJSON",
        lambda path: xgboost.Booster(model_file=repeated(DEPTH_10, 4, path)).save_model(path),
    ),
    "small.txt": ("LightGBM text", lambda path: LEAF_WISE.fitted().booster_.save_model(path)),
    "large.txt": (
        "LightGBM text",
        lambda path: lightgbm.Booster(model_file=repeated(LEAF_WISE, 11, path)).save_model(path),
    ),
    "forest.pkl": ("scikit-learn pickle", lambda path: path.write_bytes(pickle.dumps(FOREST.fitted()))),
}


def model_files(writers=WRITERS):
    """Each file's path and description."""
    CACHE.mkdir(exist_ok=True)
    for name, (kind, write) in writers.items():
        if not (CACHE / name).exists():
            write(CACHE / name)
        yield CACHE / name, f"{kind}, {(CACHE / name).stat().st_size / 1e6:.0f} MB"
