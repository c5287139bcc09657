"""Reads the files that declare their columns' types: Parquet and Feather."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._utils._typing import Array
from .._errors import FileError, decoding
from ._source import TableSource

# In nanoseconds, the INT96 dates of Spark and Impala wrap around outside the years 1678 to 2261.
_INT96 = {"coerce_int96_timestamp_unit": "us"}
# These keep deleted rows in their Parquet files, and list the live ones elsewhere.
_LOGS = {
    "Delta Lake": "_delta_log",
    "Apache Iceberg": "metadata/*.metadata.json",
    "Apache Hudi": ".hoodie",
}


class TypedFile(TableSource):
    is_typed = True
    # Text that must be a number is read as in a plain CSV file.
    delimiter = ","

    def __init__(
        self, path: Path, kind: str, schema: Any, batches: Callable[[list[str], int], Iterable[Any]]
    ) -> None:
        """`batches` takes the names of columns, and a number of rows that it may ignore."""
        self._path, self._kind, self._batches = path, kind, batches
        self.names = schema.names
        pandas = schema.pandas_metadata or {}
        self.indices = pandas.get("index_columns", [])
        # Parquet keeps only text as a dictionary.
        self.categorical = {field.name for field in schema if pa.types.is_dictionary(field.type)}
        for column in pandas.get("columns", []):
            if column.get("pandas_type") == "categorical":
                self.categorical.add(column.get("field_name"))

    def blocks(
        self, columns: Sequence[int], n_rows: int, every_row: bool
    ) -> Iterator[tuple[list[Any], Array]]:
        names, done = [self.names[at] for at in columns], 0
        with decoding(self._path, self._kind):
            for batch in self._batches(names, n_rows):
                for start in range(0, len(batch), n_rows):
                    part = batch.slice(start, n_rows)
                    yield [part[name] for name in names], done + 1 + np.arange(len(part))
                    done += len(part)


def open_parquet(path: Path, file: BinaryIO) -> TypedFile:
    with decoding(path, "Parquet"):
        reader = pq.ParquetFile(file, **_INT96)
        return TypedFile(
            path,
            "Parquet",
            reader.schema_arrow,
            lambda names, n: reader.iter_batches(n, columns=names),
        )


def open_feather(path: Path, file: BinaryIO) -> TypedFile:
    with decoding(path, "Feather"):
        reader = pa.ipc.open_file(file)
        numbers = range(reader.num_record_batches)
        return TypedFile(path, "Feather", reader.schema, lambda *_: map(reader.get_batch, numbers))


def parquet_parts(folder: Path) -> list[Path]:
    """Return a folder's files, with part 2 before part 10, or none if it holds no Parquet."""

    def order(path: Path) -> list[Any]:
        runs = re.split(r"([0-9]+)", str(path))
        return [int(run) if at % 2 else run for at, run in enumerate(runs)]

    parts = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(name[0] in "._" for name in path.relative_to(folder).parts)
    ]
    return sorted(parts, key=order) if any(p.suffix.lower() == ".parquet" for p in parts) else []


def _refuse_logged_table(folder: Path, parts: Sequence[Path]) -> None:
    for parent in sorted({parent for part in parts for parent in part.absolute().parents}):
        for name, log in _LOGS.items():
            if any(parent.glob(log)):
                raise FileError(
                    f"{folder} holds files of the {name} table {parent}, in which deleted rows "
                    f"remain. Export the table to plain Parquet with a program that reads {name}."
                )


def open_parts(folder: Path) -> TypedFile:
    """Open a folder of Parquet files. A subfolder such as year=2024 gives its rows a column."""
    import pyarrow.dataset as ds  # which reserves a gigabyte of addresses

    if not (paths := parquet_parts(folder)):
        raise FileError(f"{folder} is a folder with no Parquet files, but a table is needed.")
    _refuse_logged_table(folder, paths)
    with decoding(folder, "Parquet"):
        dataset = ds.dataset(
            list(map(str, paths)),
            format=ds.ParquetFileFormat(**_INT96),
            partitioning="hive",
            partition_base_dir=str(folder),
        )
        parts = list(dataset.get_fragments())
        schemas = [part.physical_schema for part in parts]
        for path, part_schema in zip(paths, schemas, strict=True):
            if odd := set(part_schema.names) ^ set(schemas[0].names):
                raise FileError(f"Only one of {paths[0]} and {path} has the column {min(odd)!r}.")
        schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")

    def batches(names: list[str], n_rows: int) -> Iterator[Any]:
        # One part at a time, since a dataset reads ahead of a slow consumer.
        for part in parts:
            yield from part.to_batches(schema, names, batch_size=n_rows)

    return TypedFile(folder, "Parquet", schema, batches)
