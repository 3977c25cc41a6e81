"""Pickles, joblib and skops files, and live objects: each becomes inert records, which a parser reads."""

import re

# Protocols 2 and up say so. The first two start with a global, perhaps inside containers and after keys.
_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|[(\]}]*c[A-Za-z_][\w.]*\r?\n[\w.]+\r?\n|\(+[dl]p\d+\r?\n|\(*[\]}]q[\x00\x01]|\(+[SVXU].*?[pq]",
    re.S,
)


def recognises(data: bytes) -> bool:
    return _PICKLE.match(data, 0, 512) is not None
