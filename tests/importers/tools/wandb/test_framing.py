import itertools
import random
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from wandb_files import BLOCK, HEADER, framed

from skelly.errors import BadFile
from skelly.importers.tools.wandb.framing import RecordFile

quick = settings(max_examples=60)
# Sizes that end a record on, just before and just after a block's end.
sizes = st.integers(1, 40) | st.integers(BLOCK - 30, BLOCK) | st.integers(1, 3 * BLOCK)
size_lists = st.lists(sizes, min_size=1, max_size=4)


def records_of(sizes):
    generator = random.Random(0)
    return [generator.randbytes(size - 1) + b"x" for size in sizes]


def opened(content):
    Path("run.wandb").write_bytes(content)
    return RecordFile(Path("run.wandb"))


@quick
@given(size_lists)
@example([BLOCK - 14, 5])  # Fills the block.
@example([BLOCK - 21, 5])  # Leaves room for a fragment with no data.
@example([BLOCK - 17, 5])  # Leaves filler.
def test_any_records_are_read_back(sizes):
    file = opened(b"".join(framed(records := records_of(sizes))))
    assert list(file.records()) == records
    assert not file.is_torn


@quick
@given(size_lists, st.data(), st.booleans())
def test_a_file_cut_anywhere_gives_the_records_before_the_cut(sizes, data, is_zeroed):
    pieces = list(framed(records := records_of(sizes)))
    content, ends = b"".join(pieces), list(itertools.accumulate(map(len, pieces)))
    near = st.builds(int.__add__, st.sampled_from([*ends, BLOCK]), st.integers(-9, 9))
    cut = data.draw(st.integers(0, len(content)) | near)
    cut = min(max(cut, len(HEADER) * is_zeroed, 0), len(content))
    file = opened(content[:cut].ljust(len(content) * is_zeroed, b"\0"))
    assert list(file.records()) == records[: sum(end <= cut for end in ends[1:])]
    is_at_an_edge = cut in ends or cut <= len(HEADER) or not 0 < cut % BLOCK <= BLOCK - 7
    assert file.is_torn or is_at_an_edge


@quick
@given(size_lists, st.data(), st.integers(0, 7))
def test_a_changed_bit_is_reported_or_was_filler(sizes, data, bit):
    pieces = list(framed(records := records_of(sizes)))
    content, ends = bytearray(b"".join(pieces)), list(itertools.accumulate(map(len, pieces)))
    in_header = st.builds(int.__add__, st.sampled_from(ends[:-1]), st.integers(0, 6))
    place = data.draw(st.integers(0, len(content) - 1) | in_header)
    content[place] ^= 1 << bit
    read = []
    try:
        read.extend(opened(content).records())
    except BadFile:
        assert read == records[: sum(end <= place for end in ends[1:])]
    else:
        assert read == records
        assert place % BLOCK > BLOCK - 7


def test_a_missing_block_is_damage():
    content = b"".join(framed(records_of([100] * 1000)))
    with pytest.raises(BadFile):
        list(opened(content[:BLOCK] + bytes(BLOCK) + content[2 * BLOCK :]).records())


def test_a_file_that_grows_is_read_as_it_was():
    pieces = list(framed(records := records_of([5, 6])))
    file = opened(b"".join(pieces[:2]))
    Path("run.wandb").write_bytes(b"".join(pieces))
    assert list(file.records()) == records[:1]


def test_a_later_version_is_told_from_a_foreign_file():
    for content, kind in ((HEADER[:-1] + b"\1", "newer_format"), (b"version https", "bad_file")):
        with pytest.raises(BadFile) as caught:
            list(opened(content).records())
        assert caught.value.kind == kind
