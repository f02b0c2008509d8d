"""Opening a table of any format."""

from __future__ import annotations

import re
from pathlib import Path

from skelly.importers.runs import ImportRequest
from skelly.importers.tables.delimited import DelimitedTable
from skelly.importers.tables.json_table import JsonTable, is_json
from skelly.importers.tables.survey import Table
from skelly.importers.text_file import NotAHistory, TextFile

# At the start of a line, or straight after a progress bar.
_PRINTED_DICT = re.compile(r"(?:^|[\]\r]) *\{'[^'\n]+': ", re.MULTILINE)


def open_table(path: Path, request: ImportRequest) -> Table:
    """Look at the start of a CSV, TSV, JSON or JSON Lines file."""
    file = TextFile(path, request.encoding)
    if _PRINTED_DICT.search(file.start) and not file.start.lstrip().startswith(('{"', "[{")):
        raise NotAHistory.at(
            path,
            "it holds printed Python dicts, which are not JSON. If Hugging Face's Trainer printed "
            "them, import its trainer_state.json; otherwise write each with json.dumps.",
        )
    return (
        JsonTable(file) if is_json(file) else DelimitedTable(file, request.separator, request.step)
    )
