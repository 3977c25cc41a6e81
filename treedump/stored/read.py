"""Read the `treedump` format, which docs/parquet-format.md specifies."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from treedump.errors import NoTreesError, UnsupportedError, damaged_file
from treedump.model import Member, Model
from treedump.rewrite.combine.trees import joined_trees
from treedump.schema import CategorySets, Features, Ints, LinearModels, Precision, Trees, build_trees
from treedump.schema.arrays import index_among, offsets_of
from treedump.schema.limits import check_expansion
from treedump.schema.validate import validate
from treedump.stored import v2
from treedump.stored.columns import NODE_COLUMNS, TREE_COLUMNS, unpacked_size
from treedump.stored.header import MEMBER_PARTS, METADATA_KEY, MODEL_PARTS, from_struct, read_header

_FOR_QUERIES = {"depth", "feature_name"}  # The rest of the file implies them.
_REQUIRED = {"tree", "node", "left", "right", "feature", "threshold", "missing_left", "value", "file_id"}
_REQUIRED |= {"tree_output", "tree_weight", "tree_round"}
_LISTS = {"categories", "linear_features", "linear_coefficients"}
_LINEAR = {"linear_constant", "linear_features", "linear_coefficients"}
_KNOWN = {"member", *_FOR_QUERIES, *_REQUIRED, *_LINEAR, *_LISTS, *NODE_COLUMNS, *TREE_COLUMNS}


def decode(data: bytes) -> Model:
    """The model in a Parquet file's bytes, validated like that of any other format."""
    try:
        file = pq.ParquetFile(
            pa.BufferReader(data), page_checksum_verification=True, thrift_string_size_limit=2**31 - 1
        )
        if (text := (file.metadata.metadata or {}).get(METADATA_KEY)) is None:
            raise NoTreesError(
                f"it is a Parquet table of data ({file.metadata.num_rows:,} rows), not a model. "
                "Only the Parquet files that `treedump convert` writes hold one.",
                "data",
            )
        header = read_header(text)
        check_expansion("its node table", unpacked_size(file.metadata))
        table = file.read(_columns_to_read(file.schema_arrow))
    except (pa.ArrowException, OSError) as error:
        raise damaged_file(f"its Parquet cannot be read ({str(error)[:200]})") from error
    parts = {name: from_struct(getattr(header, name)) for name in MODEL_PARTS}
    if header.members or "member" in table.column_names:
        members = tuple(_members(table, header.members, parts["features"]))
        return Model(trees=joined_trees(members), members=members, **parts)
    return Model(trees=_trees(table, header.precision), **parts)


def _members(table: pa.Table, members: tuple[v2.Member, ...], features: Features) -> Iterator[Member]:
    owner = _numbers(table["member"]) if "member" in table.column_names else np.empty(0)
    if not np.array_equal(np.unique(owner), np.arange(len(members))) or (np.diff(owner) < 0).any():
        raise damaged_file("its rows are not in the order of its members")
    starts = owner.searchsorted(np.arange(len(members) + 1)).tolist()
    for stored, (start, stop) in zip(members, pairwise(starts), strict=True):
        rows = table.slice(start, stop - start)
        absent = [name for name in set(rows.column_names) - _REQUIRED if rows[name].null_count == len(rows)]
        trees = _trees(rows.drop_columns(absent), stored.precision)
        member = Member(trees=trees, **{name: from_struct(getattr(stored, name)) for name in MEMBER_PARTS})
        validate(trees, features, member.outputs, member.training)
        yield member


def _columns_to_read(schema: pa.Schema) -> list[str]:
    names = schema.names
    if unknown := set(names) - _KNOWN:
        raise UnsupportedError(
            f"it has the unknown column {min(unknown)!r}, which could change the answers. "
            "Use a newer treedump."
        )
    for column in schema:
        is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
        kind = column.type.value_type if is_list else column.type
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
        fits = is_number and (column.name in ("value", "class_shares") or is_list == (column.name in _LISTS))
        if (not fits and column.name not in _FOR_QUERIES) or names.count(column.name) > 1:
            raise damaged_file(f"its column {column.name!r} is not what it should be")
    return [name for name in names if name not in _FOR_QUERIES]


def _trees(table: pa.Table, precision: Precision) -> Trees:
    present = set(table.column_names)
    if absent := (_REQUIRED | (_LINEAR if _LINEAR & present else set())) - present:
        raise damaged_file(f"its node table has no column {min(absent)!r}")
    tree, node = _numbers(table["tree"]), _numbers(table["node"])
    roots = np.flatnonzero(node == 0)
    position = np.cumsum(node == 0) - 1
    if (
        not len(roots)
        or (tree != tree[0] + position).any()
        or (node != np.arange(len(node)) - roots[position]).any()
    ):
        raise damaged_file("its rows are not in the order of their trees and nodes")
    arguments: dict[str, Any] = {
        **{name: _numbers(table[name]) for name in ("left", "right")},
        **{name: _numbers(table[column]) for column, name in NODE_COLUMNS.items() if column in present},
        **{
            name: _numbers(table[column])[roots] for column, name in TREE_COLUMNS.items() if column in present
        },
    }
    if "class_shares" in arguments:  # Version 1 stored the shares of a lone class as plain numbers.
        arguments["class_shares"] = arguments["class_shares"].reshape(len(node), -1)
    if "categories" in present:
        arguments["category_set"], offsets, values = _lists(table["categories"])
        arguments["sets"] = CategorySets(offsets, values.astype(np.float64))
    if "linear_features" in present:
        arguments["linear_model"], offsets, features = _lists(table["linear_features"])
        arguments["linear"] = LinearModels(
            constant=_numbers(table["linear_constant"])[arguments["linear_model"] >= 0].astype(np.float64),
            offsets=offsets,
            feature=features.clip(-1, 2**31 - 1).astype(np.int32),
            coefficient=_lists(table["linear_coefficients"])[2].astype(np.float64),
        )
    return build_trees(precision=precision, sizes=np.diff(roots, append=len(node)), **arguments)


def _numbers(column: pa.ChunkedArray) -> NDArray[Any]:
    """A vector, or a matrix if the column holds lists. Null becomes NaN."""
    if not column.type.num_fields:
        return np.asarray(column.to_numpy())
    _, offsets, items = _lists(column)
    if column.null_count or not len(column) or np.ptp(np.diff(offsets)):
        raise damaged_file("its nodes have different numbers of values")
    return items.reshape(len(column), offsets[1])


def _lists(column: pa.ChunkedArray) -> tuple[Ints, Ints, NDArray[Any]]:
    """For each node the number of its list, or -1; the lists' offsets; and their items."""
    has_list = column.is_valid().to_numpy()
    sizes = pc.list_value_length(column).drop_null().to_numpy()
    return index_among(has_list), offsets_of(sizes), pc.list_flatten(column).to_numpy()
