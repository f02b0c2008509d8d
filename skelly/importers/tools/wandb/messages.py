"""The protocol buffers in a `.wandb` file, as far as skelly reads them.

They are described here, and built when first needed, so that no release of protobuf is required.
"""

from __future__ import annotations

import functools
from typing import Any

# By message: each field's name, number and type. `*` marks a repeated one.
_SCHEMA = {
    "Record": """history 2 History, summary 3 Changes, output 4 Output, config 5 Changes,
        files 6 Files, stats 7 Stats, artifact 8 Artifact, tensorboard 9 Unread, alert 10 Unread,
        telemetry 11 Telemetry, metric 12 Metric, output_raw 13 Output, run 17 Run, exit 18 Exit,
        preempting 23 Unread, environment 26 Environment, output_logger 27 Line""",
    "Run": """id 1 string, project 3 string, config 4 Changes, group 6 string, job_type 7 string,
        name 8 string, notes 9 string, tags 10 *string, sweep 12 string, host 13 string,
        start 17 Time, git 21 Git""",
    "History": "items 1 *HistoryItem",
    "HistoryItem": """key 1 string, nested_key 2 *string, boolean 4 bool, integer 5 sint64,
        number 6 double, text 7 string, json 8 string, value_json 16 string""",
    "Changes": "update 1 *Item, remove 2 *Item",
    "Item": "key 1 string, nested_key 2 *string, value_json 16 string",
    "Metric": """name 1 string, glob 2 string, step_metric 4 string, summary 7 Summaries,
        goal 8 int32, control 9 Control, is_from_glob 10 bool""",
    "Summaries": "min 1 bool, max 2 bool, mean 3 bool, best 4 bool, last 5 bool",
    "Control": "overwrite 1 bool",
    "Output": "stream 1 int32, time 2 Time, line 3 bytes",
    "Line": "line 1 bytes",
    "Stats": "time 2 Time, items 3 *Item",
    "Exit": "code 1 int32, elapsed_ms 4 int64",
    "Telemetry": "features 3 Features",
    "Features": "gives_steps 61 bool",
    "Environment": """os 1 string, python 2 string, args 5 *string, program 6 string,
        executable 14 string, cpu_count_logical 17 uint32""",
    "Git": "remote 1 string, commit 2 string",
    "Files": "files 1 *File",
    "File": "path 1 string",
    "Artifact": "type 4 string, manifest 12 Manifest, client_id 15 string",
    "Manifest": "entries 4 *Entry",
    "Entry": "path 1 string, local_path 6 string",
    "Time": "seconds 1 int64, nanos 2 int32",
    "Unread": "",
}


@functools.cache
def record_type() -> Any:
    """Return the class of a record, whose `WhichOneof("kind")` names what it holds."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    described: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="wandb", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind in map(str.split, filter(None, fields.split(","))):
            label = described.LABEL_REPEATED if kind[0] == "*" else described.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if (kind := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = described.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(described, f"TYPE_{kind.upper()}")
        if choices := {"Record": message.field[:], "HistoryItem": message.field[2:-1]}.get(
            message_name
        ):
            message.oneof_decl.add(name="kind")
            for field in choices:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()  # Not the default one, which W&B itself may fill.
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))


def seconds(time: Any) -> float:
    """Return a `Time` as Unix time."""
    return float(time.seconds + time.nanos / 1e9)
