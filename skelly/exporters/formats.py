"""Writing a table as CSV, TSV, JSON Lines or Parquet, a batch at a time."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeVar

import orjson

from skelly.base.values import encode
from skelly.exporters.tables import Cells, ExportTable
from skelly.index.index import OnProgress
from skelly.postprocess.tables.spreadsheet import csv_cell

_NUMBERS_AND_GAPS = {float, int, bool, type(None)}
_DELIMITERS = {"csv": ",", "tsv": "\t"}

_T = TypeVar("_T")


def write_table(table: ExportTable, kind: str, file: IO[bytes], on_progress: OnProgress) -> int:
    """Write as csv, tsv, jsonl or parquet, and return the number of rows."""
    count = 0

    def counted(batches: Iterable[tuple[int, _T]], length: Callable[[_T], int]) -> Iterator[_T]:
        nonlocal count
        done = 0
        for read, batch in batches:
            yield batch
            count, done = count + length(batch), done + read
            on_progress(done, table.total)

    batches = counted(table.batches(), lambda cells: len(cells["trial_id"]))
    if kind == "jsonl":
        for records in counted(table.records(), len):
            _write_all(file, b"".join(orjson.dumps(encode(row)) + b"\n" for row in records))
    elif kind == "parquet":
        from skelly.postprocess.tables.parquet import write_parquet

        write_parquet(file, _samples(table), batches)
    else:
        _write_delimited(table, batches, file, _DELIMITERS[kind])
    return count


def _write_delimited(
    table: ExportTable, batches: Iterable[Cells], file: IO[bytes], delimiter: str
) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        _write_all(file, text.getvalue().encode())

    write([map(csv_cell, table.columns)])
    for batch in batches:
        columns = (v if name == table.time_column else _cells(v) for name, v in batch.items())
        write(zip(*columns, strict=True))


def _cells(values: list[Any]) -> list[Any]:
    if set(map(type, values)) <= _NUMBERS_AND_GAPS:
        return values
    # A trial's rows share its parameters' objects, so there are few to convert.
    distinct = {id(value): value for value in values}
    cells = {key: csv_cell(value, multiline=True) for key, value in distinct.items()}
    return [cells[id(value)] for value in values]


def _write_all(file: IO[bytes], data: bytes) -> None:
    """Under `python -u` standard output is raw, and may take only a part."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _samples(table: ExportTable) -> dict[str, Any]:
    """Give each column the type that it has in a frame, by reading everything once if need be."""
    import pandas as pd

    from skelly.postprocess.tables.columns import exact_array, sample_of

    found: Cells = {name: [] for name in table.columns}
    for batch in [table.samples] if table.samples else (each for _, each in table.batches()):
        for name, values in batch.items():
            found[name] = sample_of(found[name] + values)
    if table.tags_column:
        found[table.tags_column] = [[""]]  # Lists of text, even if all are empty.
    samples = {name: pd.Series(exact_array(values)) for name, values in found.items()}
    return samples | {table.time_column: pd.Series([], dtype="datetime64[us, UTC]")}
