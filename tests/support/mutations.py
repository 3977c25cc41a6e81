"""Damage a model file at random, and hold the outcome to the rule: a model that works, or one error.

Damage is done to bytes, to the values of a JSON document, and to the records that a pickle becomes.
Run `python -m tests.support.mutations ROUNDS [GLOB or FILE...]` for a longer hunt than the test suite's.
It prints each line of source that raised anything but a `TreedumpError`.
"""

import json
import random
import re
import sys
import time
import traceback
import warnings
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import treedump
from tests.support.containers import as_zip
from tests.support.corpus import cases
from tests.support.probes import probe_rows
from treedump.engine.rows import Rows
from treedump.parsers import pickles
from treedump.parsers.pickles import unpickle
from treedump.parsers.record import Record
from treedump.parsers.source import Source, decompress, opened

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
MANIFESTS = re.compile(r"schema\.json|MLmodel|model\.ini|metadata.part")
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


DROPPED = object()
OTHER_VALUES = [
    DROPPED,
    None,
    True,
    0,
    -1,
    3,
    2**70,
    0.5,
    "text",
    [],
    [None],
    [1, "a"],
    [[1], 2],
    {},
    {"a": 1},
]
OTHER_OBJECTS = [
    *OTHER_VALUES,
    *(
        float("nan"),
        10**400,
        b"\xff",
        (1, 2),
        Record("sklearn", "Other"),
        Record("sklearn", "Other", state=None),
    ),
    *(np.array(1.0), np.zeros(0), np.arange(-1, 2), np.full(2, 0.5), np.ones((2, 2)), np.array(["a", "b"])),
    *(np.array([None, {}]), np.zeros(2, [("a", "f8")])),
]
ARRAY_CHANGES = [
    lambda array: array[:-1],
    lambda array: array[..., :0],
    lambda array: array[..., None],
    lambda array: np.concatenate([array, array], axis=-1),
    lambda array: np.zeros(array.shape, "U2"),
    lambda array: np.full(array.shape, np.nan),
    lambda array: np.full(array.shape, 1000),
    lambda array: array.tolist(),
]


def stored_bytes(path):
    """A file's content, or a folder as a zip archive."""
    if not path.is_dir():
        return path.read_bytes()
    with opened(path) as source:
        return as_zip({name: source.read(name) for name in source.files})


def damaged_bytes(data, rng):
    if rng.random() < 0.25:
        return rng.choice(MUTATIONS)(data, rng)
    with opened(data) as source:
        return _with_mutant_member(source, rng) if source.files else _damaged_content(source.data, rng)


def _damaged_content(data, rng):
    if data.lstrip().startswith((b"{", b"[")) and rng.random() < 0.6:
        with suppress(ValueError):  # A dump need not be proper JSON.
            document = json.loads(data)
            with _changed(*rng.choice(_places(document)), rng.choice(OTHER_VALUES)):
                return json.dumps(document).encode()
    return rng.choice(MUTATIONS)(data, rng)


def _with_mutant_member(source, rng):
    """An archive's checksums would otherwise catch every change before the parser saw it."""
    files = {name: source.read(name) for name in source.files}
    names = [name for name, content in files.items() if content]
    chosen = rng.choice(rng.choice([names, list(filter(MANIFESTS.search, names)) or names]))
    return as_zip(files | {chosen: damaged_bytes(files[chosen], rng)})


def _places(root, is_read=lambda record, attribute: True):
    """Pairs of a container and a key: one for each kind of place, as a forest repeats its trees."""
    found, seen, waiting = {}, set(), [(root, ())]
    while waiting:
        value, path = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Record) and isinstance(value.state, dict):
            steps = [(value.state, key, (value.name, key)) for key in value.state if is_read(value, key)]
        elif isinstance(value, dict):
            steps = [(value, key, (*path[-2:], key)) for key in value]
        elif isinstance(value, np.ndarray) and value.dtype == object and value.size:
            steps = [(value, (end,) * value.ndim, (*path, end)) for end in (0, -1)]
        elif isinstance(value, list | tuple) and value:
            ends = range(len(value)) if len(value) < 4 else (0, len(value) - 1)
            steps = [(value, end, (*path, min(end, 3))) for end in ends]
        else:
            continue
        for container, key, kind in steps:
            found.setdefault(kind, (container, key))
            waiting.append((container[key], kind))
    return [place for place in found.values() if not isinstance(place[0], tuple)]


@contextmanager
def _changed(container, key, new):
    before = container.copy()
    if new is not DROPPED:
        container[key] = new
    elif not isinstance(container, np.ndarray):
        del container[key]
    try:
        yield
    finally:
        if isinstance(container, dict):
            container.clear()
            container.update(before)
        else:
            container[:] = before


def record_trials(data, hints):
    """For every attribute that loading reads, a trial with it dropped, and with each other kind of value."""
    if not pickles.recognises(Source(data := decompress(data))):
        return []
    content, read, get = unpickle.unpickle(data), set(), Record.get

    def load():
        with mock.patch.object(unpickle, "unpickle", return_value=content):
            return outcome(data, hints)

    def noting(method):
        return lambda record, key, *rest: read.add((id(record), key)) or method(record, key, *rest)

    def trial(container, key, new):
        with _changed(container, key, new):
            return load()

    with mock.patch.multiple(Record, get=noting(get), __getitem__=noting(Record.__getitem__)):
        load()
    return [
        (f"{key} = {'dropped' if new is DROPPED else repr(new)[:40]!r}", partial(trial, container, key, new))
        for container, key in _places(content.root, lambda record, key: (id(record), key) in read)
        for new in _replacements(container[key])
    ]


def _replacements(value):
    if isinstance(value, np.ndarray) and value.ndim:
        fields = value.dtype.names or ()
        fewer_fields = [value[[name for name in fields if name != lost]] for lost in fields]
        return [*OTHER_OBJECTS, *(change(value) for change in ARRAY_CHANGES), *fewer_fields]
    return OTHER_OBJECTS


def trials(path, hints, rounds):
    """Pairs of a name and a function that gives an `outcome`: up to `rounds` each for bytes and records."""
    data = stored_bytes(path)
    for seed in range(rounds):
        rng = random.Random(f"{path.parent.name} {seed}")
        yield f"seed {seed}", partial(outcome, damaged_bytes(data, rng), hints)
    of_records = record_trials(data, hints)
    yield from random.Random(path.parent.name).sample(of_records, min(len(of_records), rounds))


def outcome(data, hints):
    """The error that the file gets, or None if its model can be put to use. Anything else is raised."""
    try:
        model = treedump.load(data, **hints)
        treedump.importance(model)
        if model.features.count <= 10_000:
            model.predict(_some_rows(model), output="label")
    except treedump.TreedumpError as error:
        return error
    return None


def _some_rows(model):
    """Thresholds on derived features say nothing of the inputs."""
    count = model.features.count
    if model.features.derived:
        return Rows(np.zeros((2, count)), np.arange(count))
    return probe_rows(model.trees, model.features, 8)


def hunt(rounds, patterns):
    files = [(Path(name), {}) for name in patterns if Path(name).exists()]
    lines = set()
    for path, hints in files or [(case.path, case.hints) for case in cases(*patterns)]:
        for name, trial in trials(path, hints, rounds):
            started = time.process_time()
            try:
                trial()
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                places = [
                    f"{at.filename.split('/treedump/')[-1]}:{at.lineno}"
                    for at in frames
                    if "/treedump/" in at.filename
                ]
                if (line := " < ".join(places[:-3:-1])) not in lines:
                    lines.add(line)
                    print(f"{line}: {repr(error)[:90]} [{path.parent.name}, {name}]", flush=True)
            if (seconds := time.process_time() - started) > 3:
                print(f"{path.parent.name}, {name}: took {seconds:.0f} s")


if __name__ == "__main__":
    warnings.simplefilter("error")
    hunt(int(sys.argv[1]), sys.argv[2:])
