import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from skelly.folder import journal
from skelly.folder.journal import Journal


@given(st.binary() | st.sampled_from([b"[]", b"1", b'{"iteration":1}', b'"a"', b"null"]))
def test_what_is_not_a_row_is_damage_not_a_crash(line):
    assert journal.parse_line(line) is None


@given(st.lists(st.integers(0, 100_000), max_size=8), st.integers(0, 8), st.integers(1, 500))
def test_a_journal_reads_the_same_forwards_and_backwards(sizes, limit, chunk):
    lines = [journal.encode_row(i, 1.0, {"x": "é" * size}) for i, size in enumerate(sizes)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "metrics.jsonl")
        path.write_bytes(b"".join(lines) + b'{"torn')
        read = []
        while batch := journal.read_lines(path, sum(map(len, read)), chunk, closed=False):
            read += batch
        assert read == lines
        assert journal.count_lines(path)[0] == len(lines)
        backwards = [row["iteration"] for row in journal.rows_backwards(path, limit)]
        assert backwards == list(range(len(lines)))[:limit][::-1]


def test_journal_names_round_trip_and_strays_are_ignored():
    for made in (Journal(1), Journal(12), Journal.of_guest(1), Journal.of_guest(2, reopened=True)):
        assert Journal.from_name(made.name) == made
    for stray in ("metrics.jsonl~", "metrics.1.jsonl", "metrics copy.jsonl", "metrics.old.jsonl"):
        assert Journal.from_name(stray) is None
