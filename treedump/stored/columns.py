"""The stored node table's columns, each with the field of `Trees` that it holds."""

import pyarrow.parquet as pq

NODE_COLUMNS = {
    **{name: name for name in ("feature", "threshold", "missing_left", "value", "file_id")},
    **{name: name for name in ("cover", "count", "hessian", "gain", "impurity", "class_shares")},
    "column": "encoded_column",
    "added": "is_added",
}
TREE_COLUMNS = {f"tree_{name}": name for name in ("output", "weight", "round", "seed")}


def unpacked_size(metadata: pq.FileMetaData) -> int:
    """The bytes that the columns take once they are read."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
