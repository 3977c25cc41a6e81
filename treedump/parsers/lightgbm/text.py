"""Read LightGBM's text model: a header, a block for each tree, and then parameters and category labels."""

import codecs
import re

from treedump.errors import ModelFileError, damaged_file, unknown_part
from treedump.parsers.boosting import directions_in
from treedump.parsers.json_text import embedded
from treedump.parsers.lightgbm.blocks import read_blocks
from treedump.parsers.lightgbm.saved import Generation, SavedLightGBM
from treedump.schema import Label
from treedump.schema.labels import decoded

_HEADER_KEYS = {
    "average_output",
    "feature_infos",
    "feature_names",
    "label_index",
    "max_feature_idx",
    "monotone_constraints",
    "num_class",
    "num_tree_per_iteration",
    "objective",
    "tree_sizes",  # Lengths in bytes, which any change of line ends or trimming by hand makes wrong.
    "version",
}
_END_OF_TREES = re.compile(rb"\n(end of trees|feature[ _]importances:)")


def read_text(data: bytes) -> SavedLightGBM:
    """Read a text model, with any kind of line ends."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    start, last = data.find(b"\nTree="), data.rfind(b"\nTree=")
    end = _END_OF_TREES.search(data, max(last, 0))
    if end is None:
        place = "the header" if start < 0 else "tree {:,}".format(data.count(b"\nTree=") - 1)
        raise ModelFileError(f"it ends in or after {place}, with no 'end of trees'. The file was cut short.")
    if start < 0:
        raise ModelFileError("it is a LightGBM model with no trees.")
    header, tail = _read_header(data[:start]), data[end.start() :]
    n_classes = _whole_number(header, "num_class")
    header.setdefault("num_tree_per_iteration", str(n_classes))
    if _whole_number(header, "num_tree_per_iteration") != n_classes:
        raise damaged_file("the header's num_class and num_tree_per_iteration differ")
    ranges, codes_seen = _read_feature_infos(header.get("feature_infos", ""))
    parameters = _read_parameters(tail)
    monotone = header.get("monotone_constraints") or parameters.get("monotone_constraints", "")
    return SavedLightGBM(
        format="text",
        version=header.get("version"),
        nodes=read_blocks(data, start, end.start()),
        n_features=_whole_number(header, "max_feature_idx") + 1,
        n_outputs=n_classes,
        names=[name for name in header.get("feature_names", "").split(" ") if name],
        objective=header.get("objective"),
        is_forest="average_output" in header,
        ranges=ranges,
        codes_seen=codes_seen,
        label_lists=_read_label_lists(tail),
        monotone=directions_in(monotone),
        parameters=parameters,
        generation=_generation(header.get("version"), end[1], parameters),
    )


def _generation(version: str | None, last_line: bytes, parameters: dict[str, str]) -> Generation:
    if version not in (None, "v2"):
        return "2.2.3 or later"
    if last_line != b"end of trees":
        return "before 2.2"
    return "2.2.1 to 2.2.3" if "refit_decay_rate" in parameters else "2.2"


def _read_header(data: bytes) -> dict[str, str]:
    # Names may hold Unicode's other line breaks and spaces, so only the plain ones divide.
    stored = data.removeprefix(codecs.BOM_UTF8).lstrip().split(b"\n")[1:]
    lines = [decoded(line.strip(b" \t"), "a line of its header") for line in stored]
    header = dict(line.partition("=")[::2] for line in lines if line)
    if unknown := sorted(header.keys() - _HEADER_KEYS):
        raise unknown_part(f"its header has the unknown field {unknown[0][:60]!r}")
    return header


def _whole_number(header: dict[str, str], key: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", header.get(key, "")):
        raise damaged_file(f"its header's '{key}' is missing or is not a whole number")
    return int(header[key])


def _read_feature_infos(line: str) -> tuple[dict[int, tuple[float, float]], dict[int, int]]:
    """Each entry is "none", a range such as "[0:9.5]", or the category codes seen, such as "-1:0:2"."""
    ranges, codes_seen = {}, {}
    for feature, info in enumerate(line.split()):
        try:
            if info[0] == "[":
                low, high = info[1:-1].split(":")
                ranges[feature] = float(low), float(high)
            elif info != "none":
                codes_seen[feature] = max(map(int, info.split(":")))
        except ValueError:
            raise damaged_file(f"entry {feature} of 'feature_infos' is {info[:60]!r}") from None
    return ranges, codes_seen


def _read_parameters(tail: bytes) -> dict[str, str]:
    _, begins, section = tail.partition(b"\nparameters:")
    section, ends, _ = section.partition(b"\nend of parameters")
    if begins and not ends:
        # The labels of the categories come last, and without them a frame's values would pass for codes.
        raise ModelFileError("it ends within its parameters. The file was cut short.")
    # No name or label is read from here, and a path among the parameters may be in any encoding.
    return dict(re.findall(r"(?m)^\[(\w+): (.*)\]$", section.decode(errors="replace")))


def _read_label_lists(tail: bytes) -> list[list[Label]]:
    _, found, line = tail.rpartition(b"\npandas_categorical:")
    stored = line.partition(b"\n")[0].strip() if found else b"null"
    return [] if stored == b"null" else embedded(stored, list[list[Label]], "pandas_categorical")
