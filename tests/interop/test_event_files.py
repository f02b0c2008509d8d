import io
import itertools
import struct
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.summary.writer.record_writer import RecordWriter

from skelly.errors import BadFile
from skelly.interop import event_files
from skelly.interop.event_files import EventFile, frame, is_event_file

RECORDS = [b"first", b"", b"x" * 300, b"\0\0", b"last"]
WHOLE = b"".join(map(frame, RECORDS))
ENDS = list(itertools.accumulate(len(record) + 16 for record in RECORDS))


def stored(data):
    path = Path("events.out.tfevents.1")
    path.write_bytes(data)
    return EventFile(path)


@seed(7)
@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(st.binary(max_size=200), max_size=12), st.integers(1, 300))
def test_records_are_tensorboards_own_wherever_chunks_end(records, chunk_bytes):
    theirs = io.BytesIO()
    for record in records:
        RecordWriter(theirs).write(record)
    assert b"".join(map(frame, records)) == theirs.getvalue()
    file = stored(theirs.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_files, "_CHUNK_BYTES", chunk_bytes)
        assert list(file.records()) == records
    assert not file.is_torn
    assert list(RawEventFileLoader(str(file.path)).Load()) == records


@pytest.mark.parametrize("padding", [b"", bytes(4096)], ids=["cut", "zeroed by a crash"])
def test_a_file_cut_anywhere_gives_its_whole_records(padding):
    for size in range(len(WHOLE)):
        data = WHOLE[:size] + padding
        file = stored(data)
        whole = [r for r, end in zip(RECORDS, ENDS, strict=True) if data[:end] == WHOLE[:end]]
        assert list(file.records()) == whole, size
        assert file.is_torn == (len(data) not in [0, *ENDS]), size


def test_any_flipped_bit_is_reported_with_the_file_and_the_record():
    for offset in range(len(WHOLE)):
        data = bytearray(WHOLE)
        data[offset] ^= 1 << offset % 8
        start = max(end for end in [0, *ENDS] if end <= offset)
        cause = f"record at byte {start} fails" if start else "does not start as"
        with pytest.raises(BadFile, match=rf"tfevents\.1 .*{cause}"):
            list(stored(data).records())


@pytest.mark.parametrize("data", [b"hello", b"step,loss\n1,0.5\n2,0.4\n", b"\x1f\x8b\x08" * 9])
def test_a_foreign_file_is_not_taken_for_a_torn_one(data):
    with pytest.raises(BadFile, match="does not start as a TensorBoard event file"):
        list(stored(data).records())


def test_a_length_beyond_the_file_is_not_allocated():
    length = struct.pack("<Q", 2**32 - 1)
    file = stored(frame(b"a") + length + frame(length)[-4:] + b"rest")
    assert list(file.records()) == [b"a"]
    assert file.is_torn


def test_records_that_are_not_events_are_named():
    with pytest.raises(BadFile, match=r"tfevents\.1 holds TensorFlow records that are not"):
        list(stored(frame(b"\xff\xff\xff")).events())


def test_what_is_appended_meanwhile_waits_for_the_next_reader():
    file = stored(WHOLE)
    file.path.write_bytes(WHOLE + frame(b"more"))
    assert list(file.records()) == RECORDS


def test_markers_and_resource_forks_are_not_event_files():
    names = ["events.out.tfevents.1.a", "._events.out.tfevents.1.a", "x.tfevents.profile-empty"]
    for name in names:
        Path(name).touch()
    assert [is_event_file(Path(name)) for name in names] == [True, False, False]
