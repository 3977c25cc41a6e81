"""What Spark saves of a stage: a line of JSON, and Parquet tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from treedump.errors import ModelFileError, damaged_file
from treedump.parsers.json_text import decode
from treedump.parsers.ragged import Ragged
from treedump.parsers.record import Record
from treedump.parsers.source import Source
from treedump.parsers.spark import METADATA
from treedump.schema import Floats, Label
from treedump.schema.limits import MAX_FEATURES, budget, check_limit
from treedump.stored.columns import unpacked_size

_BYTES_PER_LABEL, _BYTES_PER_MAP_ENTRY = 100, 200
MAX_NESTING = 10
MAX_STAGES = 10_000

_OWN_PACKAGES = ("org.apache.spark.ml.", "pyspark.ml.")
# These stand for the saved model in a folder of theirs.
_HOLDERS = {
    "CrossValidatorModel": "bestModel",
    "TrainValidationSplitModel": "bestModel",
    "RFormulaModel": "pipelineModel",
}
_BYTES_PER_JSON_BYTE = 32


class _Metadata(msgspec.Struct, rename="camel"):
    kind: str = msgspec.field(name="class")
    spark_version: str = ""
    param_map: dict[str, Any] = msgspec.field(default_factory=dict)
    default_param_map: dict[str, Any] = msgspec.field(default_factory=dict)
    num_features: int = 0
    num_classes: int = 0
    num_trees: int = 1


@dataclass(frozen=True, eq=False)
class SparkStage:
    """One saved stage: its folder, its class and its parameters."""

    source: Source
    metadata: _Metadata
    name: str
    """Its class: with the package, unless it is Spark ML's own."""
    params: Record

    @property
    def version(self) -> tuple[int, ...]:
        """The major and minor number of the Spark release that saved it."""
        return tuple(map(int, re.findall(r"[0-9]{1,4}", self.metadata.spark_version)[:2]))

    def table(self, folder: str = "data") -> "SparkTable":
        """Return the Parquet files in one of the stage's folders as one table."""
        paths = sorted(
            path for path in self.source.files if re.fullmatch(rf"{folder}/[^./][^/]*\.parquet", path)
        )
        what = f"the {folder} of its {self.name}"
        if not paths:
            raise damaged_file(f"{what} is missing")
        with _reading(what):
            table = pa.concat_tables(_read_part(self.source.read(path)) for path in paths)
            while any(pa.types.is_struct(kind) for kind in table.schema.types):
                table = table.flatten()
            return SparkTable(
                table.rename_columns([name.removeprefix("nodeData.") for name in table.column_names]), what
            )


def stages_of(source: Source, depth: int = 0) -> Iterator[SparkStage]:
    """The stages that a row goes through, out of any pipelines and tuning results."""
    if depth > MAX_NESTING:
        raise ModelFileError(f"its pipelines are nested more than {MAX_NESTING} deep.")
    stage = _stage(source)
    if stage.name in _HOLDERS:
        yield from stages_of(source.open(_HOLDERS[stage.name]), depth + 1)
    elif stage.name == "PipelineModel":
        uids = stage.params.sequence("stageUids", str)
        check_limit("stages", len(uids), MAX_STAGES)
        for position, uid in enumerate(uids):
            yield from stages_of(source.open(f"stages/{position:0{len(str(len(uids)))}}_{uid}"), depth + 1)
    else:
        yield stage


def _stage(source: Source) -> SparkStage:
    text = source.read(next((path for path in source.files if path.startswith(METADATA)), METADATA))
    budget().spend("metadata", _BYTES_PER_JSON_BYTE * len(text))
    metadata = decode(text, _Metadata)
    check_limit("features", metadata.num_features, MAX_FEATURES)
    name = (metadata.kind.rpartition(".")[2] if metadata.kind.startswith(_OWN_PACKAGES) else metadata.kind)[
        :100
    ]
    return SparkStage(
        source, metadata, name, Record("spark", name, state=metadata.default_param_map | metadata.param_map)
    )


def _read_part(content: bytes) -> pa.Table:
    """Return one Parquet file. Text stays in its dictionary, where a repeated value costs no memory."""
    metadata = pq.read_metadata(pa.BufferReader(content))
    budget().spend("Parquet tables", unpacked_size(metadata))
    leaves = map(metadata.schema.column, range(metadata.num_columns))
    text = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=text, page_checksum_verification=True)
    table = file.read(use_threads=False)
    table.validate(full=True)
    return table


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damaged_file(f"{what} cannot be read ({str(error)[:200]})") from None


@dataclass(frozen=True)
class SparkTable:
    """A stage's table, with structs flattened into columns such as "split.featureIndex".

    Each method checks the type of what it reads.
    """

    columns: pa.Table
    what: str

    def numbers(self, column: str | int, kind: type[int | float] = float) -> NDArray[Any]:
        """Return a column of numbers, by its name or position."""
        return self._numbers(self._column(column), column, kind)

    def lists(self, column: str, kind: type[int | float] = float) -> Ragged:
        """Return a column that holds a list of numbers in each row."""
        items, sizes = self._items(self._column(column), column)
        return Ragged(self._numbers(items, column, kind), sizes)

    def vector(self, column: str) -> Floats:
        """Return the one fitted vector in a column. Spark saves those in their dense form."""
        if self.numbers(f"{column}.type", int).tolist() != [1]:
            raise self._misfit(column)
        return self.lists(f"{column}.values").values

    def labels(self, column: str, *, nested: bool) -> list[list[str]]:
        """The lists of text in a column's one cell."""
        lists = self._items(self._column(column), column)[0] if nested else self._column(column)
        items, sizes = self._items(lists, column)
        if not pa.types.is_dictionary(items.type) or items.null_count or items.type.value_type != pa.string():
            raise self._misfit(column)
        budget().spend("labels", _BYTES_PER_LABEL * len(items))
        distinct = np.array(items.dictionary.to_pylist(), dtype=object)
        return [own.tolist() for own in np.split(distinct[items.indices.to_numpy()], sizes.cumsum())[:-1]]

    def nested_maps(self, column: str) -> dict[int, dict[Label, float]]:
        """Return a column's one cell, which maps integers to maps of numbers."""
        outer = self._column(column)
        is_map = pa.types.is_map(outer.type) and pa.types.is_map(outer.type.item_type)
        if not is_map or len(outer) != 1 or outer.null_count or outer.items.null_count:
            raise self._misfit(column)
        inner = outer.items
        budget().spend("labels", _BYTES_PER_MAP_ENTRY * (len(inner) + len(inner.keys)))
        keys, values = (self._numbers(part, column, float).tolist() for part in (inner.keys, inner.items))
        spans = (slice(*ends) for ends in pairwise(inner.offsets.to_pylist()))
        maps = (dict(zip(keys[span], values[span], strict=True)) for span in spans)
        return dict(zip(self._numbers(outer.keys, column, int).tolist(), maps, strict=True))

    def _column(self, column: str | int) -> pa.Array:
        position = self.columns.schema.get_field_index(column) if isinstance(column, str) else column
        if not 0 <= position < self.columns.num_columns:
            raise damaged_file(f"{self.what} has no column {column!r:.60}")
        with _reading(self.what):
            return self.columns.column(position).combine_chunks()

    def _items(self, lists: pa.Array, column: str) -> tuple[pa.Array, NDArray[Any]]:
        if not pa.types.is_list(lists.type) or lists.null_count:
            raise self._misfit(column)
        return lists.flatten(), np.diff(lists.offsets.to_numpy())

    def _numbers(self, values: pa.Array, column: str | int, kind: type[int | float]) -> NDArray[Any]:
        is_number = pa.types.is_signed_integer(values.type) or (
            kind is float and pa.types.is_floating(values.type)
        )
        if not is_number or values.null_count:
            raise self._misfit(column)
        return np.asarray(values.to_numpy(), dtype=kind)

    def _misfit(self, column: str | int) -> ModelFileError:
        return damaged_file(f"in {self.what}, the column {column!r:.60} does not hold what Spark puts there")
