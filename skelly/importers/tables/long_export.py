"""What `skelly export --long` wrote. It says what each value is, so nothing is guessed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.importers.runs import SourceRow
from skelly.importers.tables.column_names import named, plain
from skelly.importers.tables.layout import TableLayout
from skelly.importers.tables.long_table import Cells, LongTable
from skelly.importers.tables.survey import Columns, SourceTable
from skelly.postprocess.tables import long_form


def long_columns(table: SourceTable) -> dict[str, str] | None:
    """Return how a table spells each column of a long export, if it has them all."""
    found = {own: named(table.columns, [plain(own)]) for own in long_form.COLUMNS}
    if not all(found.values()):
        return None
    return {own: own if own in spellings else spellings[0] for own, spellings in found.items()}


class LongExport(LongTable):
    """Puts the values of each `metric()` call together again."""

    def __init__(
        self, table: SourceTable, columns: Columns, layout: TableLayout, spelt: dict[str, str]
    ) -> None:
        super().__init__(table, columns, layout, [spelt["trial_id"]])
        self._spelt = spelt

    def _is_setting(self, name: str) -> bool:
        return name not in self._spelt.values()

    def _own_name(self, column: str) -> str:
        if (name := column.removeprefix("param.")) in (*long_form.COLUMNS, long_form.TEXT_COLUMN):
            return name
        return super()._own_name(column)

    def _read(self, records: Iterator[Cells], left_out: dict[str, int]) -> Iterator[SourceRow]:
        def call_of(record: Cells) -> tuple[Value, Value, Value]:
            return record.get("row", ""), record.get("iteration", ""), record.get("logged_at", "")

        spelt = self._spelt.items()
        cells = ({own: each[name] for own, name in spelt if name in each} for each in records)
        for (_, iteration, time), call in itertools.groupby(cells, call_of):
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
            yield step, self._columns[self._spelt["logged_at"]].time(time), values

    def _value(self, record: Cells) -> Value:
        if not self._table.separator:
            return record["value"]
        return long_form.from_cell(str(record.get("value", "")), str(record["type"]))
