"""Write the `treedump` format, which docs/parquet-format.md specifies."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treedump.model import Model
from treedump.schema import Features, Flags, Floats, Ints, Trees
from treedump.schema.arrays import index_within, offsets_of, spans
from treedump.schema.limits import expansion_limit
from treedump.stored.columns import NODE_COLUMNS, TREE_COLUMNS, unpacked_size
from treedump.stored.header import METADATA_KEY, header_of, header_text


def encode(model: Model) -> bytes:
    """The bytes of a Parquet file that holds the whole model."""
    header, table = header_text(header_of(model)), _node_table(model)
    data = _parquet(table, header, compression="zstd")
    # A file that packs better than any reader should trust is stored as it is.
    if unpacked_size(pq.read_metadata(pa.BufferReader(data))) > expansion_limit(len(data)):
        return _parquet(table, header, compression="none", use_dictionary=["feature_name"])
    return data


def _parquet(table: pa.Table, header: str, **settings: str | list[str]) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink, table.schema, store_schema=False, write_page_checksum=True, **settings
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({METADATA_KEY: header})
    return bytes(sink.getvalue())


def _node_table(model: Model) -> pa.Table:
    """A row for each node of each member's own trees, with null for a statistic that only others have."""
    parts = [member.trees for member in model.members] or [model.trees]
    are_lists = any(part.width > 1 for part in parts)
    tables = []
    for number, (trees, first_tree) in enumerate(zip(parts, offsets_of(list(map(len, parts))), strict=False)):
        member = {"member": np.full(trees.n_nodes, number, dtype=np.int32)} if model.members else {}
        columns = _node_columns(trees, model.features, are_lists)
        tables.append(pa.table({**member, "tree": trees.tree + np.int32(first_tree), **columns}))
    return pa.concat_tables(tables, promote_options="default")


def _node_columns(trees: Trees, features: Features, values_are_lists: bool) -> dict[str, pa.Array | Ints]:
    is_leaf = trees.left < 0
    names = pa.array([features.name(feature) for feature in trees.used_features.tolist()], pa.string())
    name_index = np.searchsorted(trees.used_features, trees.feature).astype(np.int32)
    columns = {
        "node": index_within(np.diff(trees.offsets)),
        "depth": trees.depth,
        "left": trees.from_root(trees.left),
        "right": trees.from_root(trees.right),
        "feature_name": pa.DictionaryArray.from_arrays(name_index, names, mask=is_leaf),
    }
    for column, name in NODE_COLUMNS.items():
        if (array := getattr(trees, name)) is None:
            continue
        if array.ndim == 2 and (values_are_lists or name != "value"):
            columns[column] = _lists(array.ravel(), np.full(len(array), array.shape[1]))
        else:
            columns[column] = pa.array(array.ravel(), from_pandas=name == "threshold")
    for column, name in TREE_COLUMNS.items():
        if (array := getattr(trees, name)) is not None:
            columns[column] = array[trees.tree]
    return columns | _list_columns(trees)


def _list_columns(trees: Trees) -> dict[str, pa.Array | Ints]:
    def gathered(items: Floats | Ints, offsets: Ints, index: Ints) -> pa.Array:
        sizes = np.where(index < 0, 0, np.diff(offsets)[index])
        return _lists(items[spans(offsets[index], sizes)], sizes, index < 0)

    columns = {}
    if trees.sets is not None and trees.category_set is not None:
        columns["categories"] = gathered(trees.sets.values, trees.sets.offsets, trees.category_set)
    if (linear := trees.linear) is not None and (index := trees.linear_model) is not None:
        columns["linear_constant"] = pa.array(linear.constant[index], pa.float64(), mask=index < 0)
        columns["linear_features"] = gathered(linear.feature.astype(np.int32), linear.offsets, index)
        columns["linear_coefficients"] = gathered(linear.coefficient, linear.offsets, index)
    return columns


def _lists(items: Floats | Ints, sizes: Ints, is_null: Flags | None = None) -> pa.Array:
    return pa.LargeListArray.from_arrays(
        offsets_of(sizes), items, mask=None if is_null is None else pa.array(is_null)
    )
