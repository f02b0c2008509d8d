import json
from pathlib import Path

import pytest


@pytest.fixture
def journal():
    """Read a trial's rows as any JSON reader would, from all its journals in order of time."""

    def read(trial_dir):
        lines = [
            x
            for path in Path(trial_dir).glob("metrics*.jsonl")
            for x in path.read_bytes().splitlines()
        ]
        return sorted(map(json.loads, lines), key=lambda row: row["logged_at"])

    return read


@pytest.fixture
def stored():
    """Return a value's item, with the content of its file."""

    def encode(value):
        kept = {}

        def keep(content, suffix):
            kept[name := f"{len(kept)}{suffix}"] = content
            return name

        item = value.item(keep)
        return item | {"content": kept.get(item.get("file"))}

    return encode
