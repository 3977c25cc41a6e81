"""Find installed fonts for the characters that Matplotlib's own font lacks."""

from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_DEFAULT = "DejaVu Sans"


def fonts_for(text: str) -> tuple[list[str], str]:
    """The font families that between them draw `text`, and the characters that no installed font has."""
    families, lacking = [_DEFAULT], _lacking(FT2Font(font_manager.findfont(_DEFAULT)), set(text))
    # Matplotlib's own list of fonts is a cache, which misses those that were installed since.
    for path in sorted(font_manager.findSystemFonts() if lacking else [], key=_plainest_first):
        with suppress(OSError, RuntimeError):  # A bitmap font, or a damaged one.
            font = FT2Font(path)
            if (remaining := _lacking(font, lacking)) != lacking:
                font_manager.fontManager.addfont(path)
                families, lacking = [*families, font.family_name], remaining
        if not lacking:
            break
    return families, "".join(sorted(lacking))


def _lacking(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if not font.get_char_index(ord(character))}


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    """A key that sorts regular sans-serif fonts before the others."""
    return "sans" not in path.lower(), "regular" not in path.lower(), path
