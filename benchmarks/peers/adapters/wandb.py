"""W&B offline. It has no reader for offline runs, so its log is parsed here."""

import json
import struct
from pathlib import Path

import wandb

# The log is in LevelDB's format: blocks of record fragments, each with a 7-byte header.
BLOCK, HEADER, WHOLE, LAST = 32768, 7, 1, 4


def run(project, number, train):
    with wandb.init(dir=project, id=f"trial{number}", config={"number": number}) as active:
        train(lambda step, row: active.log(row, step=step))


def _records(data):
    position, fragments = HEADER, []
    while position + HEADER <= len(data):
        length, kind = struct.unpack_from("<HB", data, position + 4)
        position += HEADER + length
        if position > len(data):
            return
        fragments.append(data[position - length : position])
        if kind in (WHOLE, LAST):
            yield b"".join(fragments)
            fragments = []
        if -position % BLOCK < HEADER:
            position += -position % BLOCK


def _rows(project):
    from wandb.proto.wandb_internal_pb2 import Record

    for path in Path(project).glob("wandb/offline-run-*/*.wandb"):
        trial = int(path.stem.removeprefix("run-trial"))
        for record in map(Record.FromString, _records(path.read_bytes())):
            if items := record.history.item:
                row = {
                    item.key or item.nested_key[0]: json.loads(item.value_json) for item in items
                }
                yield {"trial": trial, "step": row.pop("_step"), **row}


def frame(project):
    import pandas as pd

    return pd.DataFrame(_rows(project))


def best(project):
    lowest = min(_rows(project), key=lambda row: row["loss"])
    return lowest["trial"], lowest["loss"]
