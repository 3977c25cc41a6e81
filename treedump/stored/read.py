"""Read the `treedump` format, which docs/parquet-format.md specifies."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from treedump.errors import ModelFileError, UnsupportedError
from treedump.model import Model
from treedump.schema import CategorySets, Ints, LinearModels, Precision, Trees, build_trees
from treedump.schema.arrays import offsets_of
from treedump.schema.limits import check_expansion
from treedump.stored.columns import NODE_COLUMNS, TREE_COLUMNS, unpacked_size
from treedump.stored.header import METADATA_KEY, from_struct, read_header

_DERIVED = {"depth", "feature_name"}  # For queries; the rest of the file implies them.
_REQUIRED = {"tree", "node", "left", "right", "feature", "threshold", "missing_left", "value", "file_id"}
_REQUIRED |= {"tree_output", "tree_weight", "tree_round"}
_LINEAR = {"linear_constant", "linear_features", "linear_coefficients"}


def decode(data: bytes) -> Model:
    try:
        file = pq.ParquetFile(
            pa.BufferReader(data), page_checksum_verification=True, thrift_string_size_limit=2**31 - 1
        )
        if (text := (file.metadata.metadata or {}).get(METADATA_KEY)) is None:
            raise ModelFileError(
                f"it is a Parquet table of data ({file.metadata.num_rows:,} rows), not a model. "
                "Only the Parquet files that `treedump convert` writes hold one."
            )
        header = read_header(text)
        check_expansion("its node table", unpacked_size(file.metadata), len(data))
        table = file.read(_columns_to_read(file.schema_arrow.names))
    except (pa.ArrowException, OSError) as error:
        raise ModelFileError(
            f"its Parquet cannot be read ({str(error)[:200]}). The file is damaged."
        ) from error
    parts = ("features", "outputs", "provenance", "training", "blockers")
    return Model(
        trees=_trees(table, header.precision), **{name: from_struct(getattr(header, name)) for name in parts}
    )


def _columns_to_read(names: list[str]) -> list[str]:
    if unknown := set(names) - {*_DERIVED, *_REQUIRED, *_LINEAR, *NODE_COLUMNS, *TREE_COLUMNS, "categories"}:
        raise UnsupportedError(
            f"it has the unknown column {min(unknown)!r}, which could change the answers. "
            "Use a newer treedump."
        )
    if absent := (_REQUIRED | (_LINEAR if _LINEAR & set(names) else set())) - set(names):
        raise ModelFileError(f"its node table has no column {min(absent)!r}. The file is damaged.")
    return [name for name in names if name not in _DERIVED]


def _trees(table: pa.Table, precision: Precision) -> Trees:
    tree, node, present = _numbers(table["tree"]), _numbers(table["node"]), set(table.column_names)
    roots = np.flatnonzero(node == 0)
    position = np.cumsum(node == 0) - 1
    if not len(roots) or (tree != position).any() or (node != np.arange(len(node)) - roots[position]).any():
        raise ModelFileError("its rows are not in the order of their trees and nodes. The file is damaged.")
    arguments: dict[str, Any] = {
        **{name: _numbers(table[name]) for name in ("left", "right")},
        **{name: _numbers(table[column]) for column, name in NODE_COLUMNS.items() if column in present},
        **{
            name: _numbers(table[column])[roots] for column, name in TREE_COLUMNS.items() if column in present
        },
    }
    if "class_shares" in arguments:
        arguments["class_shares"] = arguments["class_shares"].reshape(len(node), -1)
    if "categories" in present:
        arguments["category_set"], offsets, values = _lists(table["categories"])
        arguments["sets"] = CategorySets(offsets, values.astype(np.float64))
    if "linear_features" in present:
        arguments["linear_model"], offsets, features = _lists(table["linear_features"])
        arguments["linear"] = LinearModels(
            constant=_numbers(table["linear_constant"])[arguments["linear_model"] >= 0].astype(np.float64),
            offsets=offsets,
            feature=features.astype(np.int32, casting="safe"),
            coefficient=_lists(table["linear_coefficients"])[2].astype(np.float64),
        )
    return build_trees(precision=precision, sizes=np.diff(roots, append=len(node)), **arguments)


def _numbers(column: pa.ChunkedArray) -> NDArray[Any]:
    """A vector, or a matrix if the column holds lists. Null becomes NaN."""
    if not column.type.num_fields:
        return np.asarray(column.to_numpy())
    _, offsets, items = _lists(column)
    if np.ptp(np.diff(offsets)):
        raise ModelFileError("its nodes have different numbers of values. The file is damaged.")
    return items.reshape(len(offsets) - 1, -1)


def _lists(column: pa.ChunkedArray) -> tuple[Ints, Ints, NDArray[Any]]:
    """For each node the number of its list, or -1; the lists' offsets; and their items."""
    has_list = column.is_valid().to_numpy()
    sizes = pc.list_value_length(column).drop_null().to_numpy()
    return (
        np.where(has_list, np.cumsum(has_list) - 1, -1),
        offsets_of(sizes),
        pc.list_flatten(column).to_numpy(),
    )
