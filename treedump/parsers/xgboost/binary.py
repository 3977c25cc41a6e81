"""Read XGBoost's old binary format: its C structs, little-endian. It was the default up to 2.0."""

import struct

import numpy as np

from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.parsers.byte_reader import ByteReader
from treedump.parsers.json_text import embedded
from treedump.parsers.xgboost.kinds import binary_start
from treedump.parsers.xgboost.saved import SavedXGBoost, XGBoostNodes, linear_model_error

# base_score, num_feature, num_class, has_attributes, major and minor version, num_target
_HEADER = struct.Struct("<fIii4xIII104x")
# num_trees, num_parallel_tree, and the size of the prediction buffer that 0.4 could save
_FOREST = struct.Struct("<ii8xq136x")
# num_roots, num_nodes, size_leaf_vector
_TREE = struct.Struct("<ii12xi124x")
_LENGTH = struct.Struct("<Q")
_NODE = np.dtype([("parent", "<i4"), ("left", "<i4"), ("right", "<i4"), ("index", "<u4"), ("number", "<f4")])
_STATISTICS = np.dtype([("gain", "<f4"), ("cover", "<f4"), ("base_weight", "<f4"), ("leaf_children", "<i4")])
_DEFAULT_LEFT = 2**31
_WITH_CONFIG = b"CONFIG-offset:"


def read_binary(data: bytes) -> SavedXGBoost:
    """Read a binary model, from a file or from the buffer within a pickle."""
    if (start := binary_start(data)) is None:
        raise ModelFileError("its header names no objective and booster. The file is cut short or damaged.")
    reader = ByteReader(data, start)
    base_score, n_features, n_classes, has_attributes, major, minor, n_targets = reader.unpack(
        _HEADER, "the header"
    )
    objective, booster = _text(reader, "the objective"), _text(reader, "the booster's name")
    if booster == "gblinear":
        raise linear_model_error()
    n_trees, n_parallel, buffer_size = reader.unpack(_FOREST, "the booster")
    if n_trees < 1:
        raise ModelFileError(f"it is an XGBoost model with {n_trees or 'no'} trees.")
    nodes = _read_nodes(reader, n_trees)
    output = np.frombuffer(reader.take(4 * n_trees, "the trees' outputs"), "<i4")
    weights = np.frombuffer(reader.sized(_LENGTH, "the weights", 4), "<f4") if booster == "dart" else None
    if weights is not None and len(weights) != n_trees:
        raise damaged_file(f"it has {len(weights):,} dart weights for {n_trees:,} trees")
    # In 0.4 the flag said that the prediction buffer follows.
    attributes = _read_attributes(reader) if has_attributes and not buffer_size else {}
    return SavedXGBoost(
        format="binary",
        version=(major, minor) if major else (0,),
        nodes=nodes,
        output=output,
        n_features=n_features,
        n_outputs=max(1, n_classes, n_targets),
        objective=objective,
        base_score=[base_score],
        attributes=attributes,
        n_parallel=n_parallel if (major, minor) >= (1, 6) else None,
        dart_weights=weights,
        config=_read_config(data),
    )


def _text(reader: ByteReader, what: str) -> str:
    """Read a string leniently: none here is a name or a label, and a user's attributes may hold any bytes."""
    return bytes(reader.sized(_LENGTH, what)).decode(errors="backslashreplace")


def _read_nodes(reader: ByteReader, n_trees: int) -> XGBoostNodes:
    sizes, node_parts, statistic_parts = [], [], []
    for tree in range(n_trees):
        name = f"tree {tree}"
        n_roots, n_nodes, width = reader.unpack(_TREE, name)
        if n_roots > 1 or not 0 <= width <= 1:
            raise UnsupportedError(
                f"{name} has {n_roots:,} roots and leaves of {width:,} values. In this old format, treedump "
                "reads only trees with one of each."
            )
        sizes.append(n_nodes)
        node_parts.append(reader.take(n_nodes * _NODE.itemsize, name))
        statistic_parts.append(reader.take(n_nodes * _STATISTICS.itemsize, name))
    nodes = np.frombuffer(b"".join(node_parts), _NODE)
    statistics = np.frombuffer(b"".join(statistic_parts), _STATISTICS)
    number = nodes["number"].copy()
    return XGBoostNodes(
        sizes=np.array(sizes),
        left=nodes["left"].copy(),
        right=nodes["right"].copy(),
        feature=(nodes["index"] % _DEFAULT_LEFT).view(np.int32),
        condition=number,
        default_left=nodes["index"] >= _DEFAULT_LEFT,
        value=number,
        gain=statistics["gain"].copy(),
        cover=statistics["cover"].copy(),
    )


def _read_attributes(reader: ByteReader) -> dict[str, str]:
    (count,) = reader.unpack(_LENGTH, "the attributes")
    return {_text(reader, "an attribute's name"): _text(reader, "an attribute") for _ in range(count)}


def _read_config(data: bytes) -> dict[str, object] | None:
    """A pickle from 1.0 to 1.2 has the model's length, the model, and then the parameters as JSON."""
    if not data.startswith(_WITH_CONFIG):
        return None
    reader = ByteReader(data, len(_WITH_CONFIG))
    reader.sized(_LENGTH, "the model")
    return embedded(data[reader.position :], dict[str, object], "Config")
