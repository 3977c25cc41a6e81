"""What the benchmarks share: data, trained models, a clock and a result."""

import os
import pickle
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CACHE = Path(__file__).parent / ".models"


@dataclass(frozen=True)
class Result:
    """One line of the table. Each module's `run(threads)` yields these, once the answers have agreed."""

    job: str
    case: str
    peer: str
    peer_seconds: float
    our_seconds: float
    goal: float

    @property
    def ratio(self):
        return self.peer_seconds / self.our_seconds


def timed(function, budget=1.0, most=200):
    """The best time of as many calls as fit the budget, and the answer. Slow peers are called once."""
    # On a busy machine, processor time is the steadier clock for work on one thread.
    clock = time.process_time if os.environ.get("BENCHMARK_CLOCK") == "cpu" else time.perf_counter
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = clock()
        answer = function()
        times.append(clock() - start)
    return min(times), answer


def race(job, case, goal, ours, peers, tolerance=1e-4):
    """Time `ours` against the fastest of `peers` (a name and a function each), whose answers must agree."""
    ours()  # Loads the kernels.
    our_seconds, answer = timed(ours)
    seconds = {}
    for name, peer in peers.items():
        seconds[name], expected = timed(peer)
        np.testing.assert_allclose(
            answer,
            np.reshape(expected, np.shape(answer)),
            rtol=tolerance,
            atol=tolerance,
            err_msg=f"{case}: {name}",
        )
    fastest = min(seconds, key=seconds.get)
    return Result(job, case, fastest, seconds[fastest], our_seconds, goal)


def make_data(n_rows, n_features, n_classes=0, seed=0, dtype=np.float32):
    """Normal features and a noisy target with interactions, to which every feature adds a little less."""
    random = np.random.default_rng(seed)
    rows = random.standard_normal((n_rows, n_features), dtype=np.float32).astype(dtype)
    signal = np.sin(2 * rows) @ (1 / np.sqrt(np.arange(1, n_features + 1))) + rows[:, 0] * rows[:, 1]
    signal += rows[:, 2] * (rows[:, 3] > 0) + random.standard_normal(n_rows) / 2
    if not n_classes:
        return rows, signal
    return rows, np.searchsorted(np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1]), signal)


def trained(name, fit):
    """What `fit()` gives, kept between runs."""
    path = CACHE / f"{name}.pkl"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(fit(), protocol=5))
    return pickle.loads(path.read_bytes())
