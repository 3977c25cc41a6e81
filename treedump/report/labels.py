"""Names and values as they stand in a plot or on a page."""

from rich.cells import cell_len, set_cell_size

from treedump.report.terminal import printable


def clipped(name: object, width: int) -> str:
    """A name cut to `width` character cells. The middle goes, since names often differ only at the end."""
    text = printable(str(name))
    if cell_len(text) <= width:
        return text
    tail = set_cell_size(text[::-1], width // 3)[::-1].lstrip()
    return f"{set_cell_size(text, width - 1 - width // 3).rstrip()}…{tail}"
