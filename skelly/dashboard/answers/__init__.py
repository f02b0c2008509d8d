"""What the pages ask of a project. Each module serves one part of the front end.

A part has `ANSWERS`, which the server offers as `api/NAME`, and `snapshot`, which returns what the
same part of a report file needs to answer by itself, in about `room` bytes.
"""
