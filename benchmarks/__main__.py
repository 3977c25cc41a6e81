"""Print one table of speed ratios against the peers. Usage: python -m benchmarks [JOB ...]"""

import argparse
import importlib
import os

from threadpoolctl import threadpool_limits

import treedump

JOBS = (
    "startup",
    "first_run",
    "nodes",
    "predict",
    "wrappers",
    "counters",
    "derived",
    "one_row",
    "shap",
    "shap_peers",
    "permutation",
    "audit",
    "exact",
    "conversion",
    "serving",
)


def seconds_text(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def measure(job, threads):
    module = importlib.import_module(f"benchmarks.{job}")
    treedump.set_threads(threads)
    with threadpool_limits(threads):
        yield from module.run(threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument(
        "--cores", type=int, default=os.cpu_count(), help="for the second run; 1 leaves it out"
    )
    arguments = parser.parse_args()
    cores = arguments.cores
    header = ["job", "case", "fastest peer", "peer", "treedump", "one core", "goal"]
    header += [f"{cores} cores", f"treedump, {cores} cores to 1"] * (cores > 1)
    print("|", " | ".join(header), "|\n|" + " --- |" * len(header))
    for job in arguments.jobs or JOBS:
        on_all = iter(list(measure(job, cores)) if cores > 1 else ())
        for one in measure(job, 1):
            cells = [
                one.job,
                one.case,
                one.peer,
                seconds_text(one.peer_seconds),
                seconds_text(one.our_seconds),
            ]
            cells += [
                f"**{one.ratio:.1f}x**" if one.ratio >= 1 else f"**{one.ratio:.2f}x**",
                f"{one.goal:g}x",
            ]
            if many := next(on_all, None):
                cells += [f"{many.ratio:.1f}x", f"{one.our_seconds / many.our_seconds:.1f}x"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
