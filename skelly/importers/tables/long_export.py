"""What `skelly export --long` wrote. It says what each value is, so nothing is guessed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.importers.runs import SourceRow
from skelly.importers.tables.long_table import Cells, LongTable
from skelly.importers.tables.survey import Table
from skelly.postprocess.tables import long_form


def is_long_export(table: Table) -> bool:
    """Recognise it by its first columns. A wide one could begin so only by logging those names."""
    return tuple(table.columns[: len(long_form.COLUMNS)]) == long_form.COLUMNS


class LongExport(LongTable):
    """Puts the values of each `metric()` call together again."""

    def _is_setting(self, name: str) -> bool:
        return name not in long_form.COLUMNS

    def _own_name(self, column: str) -> str:
        if column == f"param.{long_form.TEXT_COLUMN}":
            return long_form.TEXT_COLUMN
        return super()._own_name(column)

    def _read(self, records: Iterator[Cells], left_out: dict[str, int]) -> Iterator[SourceRow]:
        def call_of(record: Cells) -> tuple[Value, Value, Value]:
            return record.get("row", ""), record.get("iteration", ""), record.get("logged_at", "")

        for (_, iteration, time), call in itertools.groupby(records, call_of):
            values = {}
            for record in call:
                try:
                    values[self._text(str(record["metric"]))] = self._value(record)
                    step = int(iteration)
                except (KeyError, ValueError):
                    raise BadFile.at(
                        self._table.path,
                        f"the row {brief(list(record.values()), 120)} is not as `skelly export "
                        "--long` wrote it. Mend it, or export again.",
                    ) from None
            yield step, self._columns["logged_at"].time(time), values

    def _value(self, record: Cells) -> Value:
        if not self._table.separator:
            return record["value"]
        return long_form.from_cell(str(record.get("value", "")), str(record["type"]))
