"""Writing W&B's run folders byte by byte, with neither W&B nor the importer's own schema."""

import json
import struct
import zlib
from pathlib import Path

HEADER = b":W&B\xe1\xbe\0"
BLOCK = 2**15
START = 1_700_000_000


def _varint(number):
    number, digits = number % 2**64, bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def message(*fields):
    """Encode pairs of a field's number and its value: an integer, text or a message."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def framed(records):
    """Yield a file's bytes, in pieces that each end with a record. The first is the header."""
    yield HEADER
    size = len(HEADER)
    for record in records:
        piece, is_first = b"", True
        while is_first or record:
            if (room := BLOCK - (size + len(piece)) % BLOCK) < 7:
                piece, room = piece + bytes(room), BLOCK
            data, record = record[: room - 7], record[room - 7 :]
            kind = (2 if record else 1) if is_first else (3 if record else 4)
            piece += struct.pack("<IHB", zlib.crc32(bytes([kind]) + data), len(data), kind) + data
            is_first = False
        size += len(piece)
        yield piece


def _items(values, nested=False, field=1, keys=()):
    """Newer releases spread a dict over items, each with a path of keys."""
    for key, value in values.items():
        if nested and isinstance(value, dict):
            yield from _items(value, nested, field, (*keys, key))
        else:
            path = [(2, part) for part in (*keys, key)] if nested else [(1, key)]
            yield field, message(*path, (16, json.dumps(value)))


def run(id, start=START, config=None, project="p", name=None, tags=(), notes=None, **labels):
    fields = [(1, id), (3, project), (4, message(*_items(config or {}))), (8, name), (9, notes)]
    fields += [(6, labels.get("group")), (7, labels.get("job_type")), *((10, x) for x in tags)]
    git = message((1, labels.get("remote")), (2, labels.get("commit")))
    return message((17, message(*fields, (17, message((1, start))), (21, git))))


def row(step, values, start=START, nested=True):
    own = {"_step": step, "_runtime": step + 1, "_timestamp": start + step + 1}
    return message((2, message(*_items(values | own, nested))))


def summary(values=None, removed=(), nested=False):
    gone = ((2, message((1, key))) for key in removed)
    return message((3, message(*_items(values or {}, nested), *gone)))


def config(values, nested=False):
    return message((5, message(*_items(values, nested))))


def metric(name, step_metric=None, goal=0, summary=None):
    asked = summary and message(({"min": 1, "max": 2}[summary], 1))
    fields = (2 if "*" in name else 1, name), (4, step_metric), (7, asked), (8, goal)
    return message((12, message(*fields)))


def printed(text, stream="stdout"):
    return message((13, message((1, int(stream == "stdout")), (3, text))))


def stats(time, values):
    return message((7, message((2, message((1, time))), *_items(values, field=3))))


def environment(program, *args, cores=0):
    return message((26, message((6, program), *((5, x) for x in args), (17, cores))))


def table_artifact(client_id, staged):
    entries = ((4, message((1, path), (6, local))) for path, local in staged.items())
    return message((8, message((4, "run_table"), (12, message(*entries)), (15, client_id))))


def saved(path):
    return message((6, message((1, message((1, path))))))


def ended(code=0):
    return message((18, message((1, code))))


GIVES_STEPS = message((11, message((3, message((61, 1))))))
SYNCS_TENSORBOARD = message((9, message((1, "runs"))))
PREEMPTING = message((23, b""))


def write_session(records, id="abc", number=0, under="wandb", files=None):
    """Write a session's folder, and return its `.wandb` file."""
    folder = Path(under, f"offline-run-20231114_{number:06}-{id}")
    for name, content in {"requirements.txt": "", **(files or {})}.items():
        (path := folder / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with open(path := folder / f"run-{id}.wandb", "wb") as file:
        file.writelines(framed(records))
    return path
