"""A block of a CSV file must never end inside a quoted cell."""

from itertools import product

from treedump.data.delimited import _closed_until


def open_quote(text):
    """A quote opens only as a cell's first character, and two in a row stand for one."""
    opened, at = None, 0
    while at < len(text):
        if text[at] == '"' and opened is None:
            opened = at if at == 0 or text[at - 1] in ",\n" else None
        elif text[at] == '"' and text[at + 1 : at + 2] == '"':
            at += 1
        elif text[at] == '"':
            opened = None
        at += 1
    return opened


def test_every_short_text_is_found_open_or_closed():
    for text in map("".join, product('a",\n', repeat=6)):
        opened, found = open_quote(text), _closed_until(text.encode(), ",")
        assert (found == len(text)) == (opened is None), text
        assert found >= (opened or 0), text
