"""Damage a model file at random, and hold the outcome to the rule: a model that works, or one error.

Run `python -m tests.support.mutations ROUNDS [GLOB...]` for a longer hunt than the test suite's.
"""

import random
import re
import sys
import time
import zipfile
from io import BytesIO

import treedump
from tests.support.corpus import cases
from tests.support.probes import probe_rows
from treedump.parsers.source import decompress

NUMBERS = [
    b"-1",
    b"0",
    b"1",
    b"2",
    b"999",
    b"2147483647",
    b"4294967296",
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"",
]
WORDS = [b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\1\0\0\0", b"\0\0\xc0\x7f", b"\0\0\0\1"]


def cut(data, rng):
    return data[: rng.randrange(len(data))]


def change_byte(data, rng):
    at = rng.randrange(len(data))
    byte = rng.choice([rng.randrange(256), data[at] ^ 1 << rng.randrange(8)])
    return data[:at] + bytes([byte]) + data[at + 1 :]


def change_word(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + rng.choice(WORDS) + data[at + 4 :]


def change_number(data, rng):
    found = re.compile(rb"-?\d[\d.eE+-]*").search(data, rng.randrange(len(data)))
    return data[: found.start()] + rng.choice(NUMBERS) + data[found.end() :] if found else cut(data, rng)


def drop_or_repeat(data, rng):
    """Between two commas or line ends, so that a text format often stays well formed."""
    ends = re.compile(rb"[,\n]").finditer(data, rng.randrange(len(data)))
    first, second = next(ends, None), next(ends, None)
    if second is None:
        return cut(data, rng)
    start, stop = first.end(), second.end()
    return data[:start] + data[start:stop] * rng.choice([0, 2]) + data[stop:]


def swap_reference(data, rng):
    """Make a pickle use another of its objects, so that a field holds the wrong kind of thing."""
    at = data.find(b"h", rng.randrange(len(data))) + 1
    return data[:at] + bytes([rng.randrange(128)]) + data[at + 1 :]


MUTATIONS = [cut, change_byte, change_byte, change_word, change_number, drop_or_repeat, swap_reference]


def mutant(case, seed):
    rng = random.Random(f"{case.name} {seed}")
    data = case.path.read_bytes()
    if data.startswith(b"PK") and seed % 4:
        return _with_mutant_member(data, rng)
    return rng.choice(MUTATIONS)(decompress(data) if seed % 4 else data, rng)


def _with_mutant_member(data, rng):
    """An archive's checksums would otherwise catch every change before the parser saw it."""
    rewritten = BytesIO()
    with zipfile.ZipFile(BytesIO(data)) as source, zipfile.ZipFile(rewritten, "w") as target:
        chosen = rng.choice(["schema.json", rng.choice(source.namelist())])
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, rng.choice(MUTATIONS)(content, rng) if name == chosen else content)
    return rewritten.getvalue()


def outcome(data, hints):
    """The error that the file gets, or None if its model can be put to use. Anything else is raised."""
    try:
        model = treedump.load(data, **hints)
        treedump.importance(model)
        if model.features.count <= 10_000:
            model.predict(probe_rows(model.trees, model.features, 8), output="label")
    except treedump.TreedumpError as error:
        return error
    return None


def hunt(rounds, patterns):
    for case in cases(*patterns):
        for seed in range(rounds):
            started = time.process_time()
            try:
                outcome(mutant(case, seed), case.hints)
            except Exception as error:
                print(case, seed, repr(error))
            if (seconds := time.process_time() - started) > 2:
                print(case, seed, f"took {seconds:.0f} s")


if __name__ == "__main__":
    hunt(int(sys.argv[1]), sys.argv[2:])
