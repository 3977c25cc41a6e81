"""Print the peak memory of loading each format, as a multiple of its file. Usage: python -m benchmarks.memory

Each file is loaded in a process of its own, whose peak resident size is read before and after. Linux only.
"""

import pickle
import subprocess
import sys

import catboost
import lightgbm

import treedump
from benchmarks.files import model_files
from benchmarks.harness import CACHE, make_data

GOAL = 5
SMALLEST_BYTES = 20e6  # Below this, what the parser's modules take would count for too much.

MEASURE = """
import re, sys
import onnx  # The one library that a parser imports whose own size would count.
import treedump

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

load = treedump.load
before = peak()
load(sys.argv[1])
print(peak() - before)
"""


def write_catboost(path):
    """A sum of copies of one model gives 10,000 trees of depth 8 without the wait."""
    model = catboost.CatBoostRegressor(iterations=100, depth=8, verbose=0, allow_writing_files=False)
    catboost.sum_models([model.fit(*make_data(3000, 20))] * 100).save_model(str(path))


def write_pickled_booster(path):
    path.write_bytes(pickle.dumps(lightgbm.Booster(model_file=CACHE / "large.txt")))


WRITERS = {
    "large.onnx": ("ONNX", lambda path: treedump.save(treedump.load(CACHE / "large.json"), path)),
    "booster.pkl": ("pickled LightGBM booster", write_pickled_booster),
    "large.cbm": ("CatBoost .cbm", write_catboost),
}


def main():
    print("| file | peak of loading, over the file's size | goal |\n| --- | --- | --- |")
    for path, description in [*model_files(), *model_files(WRITERS)]:
        if (size := path.stat().st_size) >= SMALLEST_BYTES:
            peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, path]))
            print(f"| {description} | {peak / size:.1f} | {GOAL} |", flush=True)


if __name__ == "__main__":
    main()
