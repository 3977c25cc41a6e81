"""From a file to its node table, against `trees_to_dataframe`."""

import lightgbm
import numpy as np
import xgboost

import treedump
from benchmarks.files import model_files
from benchmarks.harness import race


def summary(is_split, gains):
    return [len(is_split), is_split.sum(), gains[is_split].to_numpy(np.float64).sum()]


def ours(path):
    nodes = treedump.load(path).nodes()
    return summary(nodes.feature.notna(), nodes.gain)


def by_xgboost(path):
    nodes = xgboost.Booster(model_file=path).trees_to_dataframe()
    return summary(nodes.Feature != "Leaf", nodes.Gain)


def by_lightgbm(path):
    nodes = lightgbm.Booster(model_file=path).trees_to_dataframe()
    return summary(nodes.split_feature.notna(), nodes.split_gain)


PEERS = {
    "small.json": ("XGBoost", by_xgboost),
    "large.ubj": ("XGBoost", by_xgboost),
    "small.txt": ("LightGBM", by_lightgbm),
}


def measure(path, case):
    library, peer = PEERS[path.name]
    return race("node table from a file", case, 5, lambda: ours(path), {library: lambda: peer(path)})


def run(threads):
    return (measure(path, case) for path, case in model_files() if path.name in PEERS)
