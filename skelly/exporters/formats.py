"""Writing a table as CSV, TSV, JSON Lines or Parquet, a batch at a time."""

from __future__ import annotations

import csv
import functools
import io
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import orjson

from skelly.base.values import encode
from skelly.exporters.tables import Batch, Table
from skelly.index.index import OnProgress
from skelly.postprocess.spreadsheet import csv_cell

_NUMBERS_AND_GAPS = {float, int, bool, type(None)}


def write_table(table: Table, kind: str, file: IO[bytes], on_progress: OnProgress) -> int:
    """Write as csv, tsv, jsonl or parquet, and return the number of rows."""
    if kind == "jsonl":
        return _write_json_lines(table, file, on_progress)
    count = 0

    def batches() -> Iterator[Batch]:
        nonlocal count
        for done, total, batch in table.batches():
            yield batch
            count += len(batch["trial_id"])
            on_progress(done, total)

    WRITERS[kind](table, batches(), file)
    return count


def _write_delimited(
    table: Table, batches: Iterable[Batch], file: IO[bytes], delimiter: str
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


def _write_json_lines(table: Table, file: IO[bytes], on_progress: OnProgress) -> int:
    count = 0
    for done, total, records in table.records():
        _write_all(file, b"".join(orjson.dumps(encode(row)) + b"\n" for row in records))
        count += len(records)
        on_progress(done, total)
    return count


def _write_all(file: IO[bytes], data: bytes) -> None:
    """Under `python -u` standard output is raw, and may take only a part."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _write_parquet(table: Table, batches: Iterable[Batch], file: IO[bytes]) -> None:
    import pyarrow.parquet

    from skelly.postprocess.parquet import arrow_array

    schema = _schema(table)
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            arrays = [arrow_array(batch[field.name], field.type) for field in schema]
            writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _schema(table: Table) -> Any:
    """Read everything once, to give each column the type that it has in a frame."""
    import pandas as pd
    import pyarrow

    from skelly.postprocess.columns import exact_array
    from skelly.postprocess.parquet import with_one_type_per_column

    examples: Batch = {name: [] for name in table.columns}
    for *_, batch in table.batches():
        for name, values in batch.items():
            examples[name] = _examples(examples[name] + values)
    if table.tags_column:
        examples[table.tags_column] = [[""]]  # Lists of text, even if all are empty.
    # Repeating a column's examples to fill the frame leaves its type as it is.
    length = max(1, *map(len, examples.values()))
    frame = pd.DataFrame(
        {name: exact_array(((v or [None]) * length)[:length]) for name, v in examples.items()}
    )
    frame[table.time_column] = pd.Series([0] * length, dtype="datetime64[us, UTC]")
    return pyarrow.Schema.from_pandas(with_one_type_per_column(frame), preserve_index=False)


def _examples(values: list[Any]) -> list[Any]:
    """Return a few values that need the same column type as all of them."""
    types = set(map(type, values))
    examples = [kind() for kind in types - {int, list, dict}]
    if int in types:
        integers = [value for value in values if type(value) is int]
        examples += [min(integers), max(integers)]
    if types & {list, dict}:
        examples += {id(v): v for v in values if isinstance(v, list | dict)}.values()
    return examples


WRITERS: dict[str, Callable[[Table, Iterable[Batch], IO[bytes]], None]] = {
    "csv": functools.partial(_write_delimited, delimiter=","),
    "tsv": functools.partial(_write_delimited, delimiter="\t"),
    "parquet": _write_parquet,
}
