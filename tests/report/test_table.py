from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from skelly.report.terminal.screen import Screen
from skelly.report.terminal.table import Column, lay_out


def drawn(fixed, optional, width=80, **options):
    screen = Screen()
    screen.width = width
    lines, left_out = lay_out(screen, fixed, optional, **options)
    return ["".join(segment.text for segment in line) for line in lines], left_out


def test_wide_characters_stay_in_line():
    lines, _ = drawn([Column("损失", ["a", "模型名"]), Column("n", ["1", "20"], right=True)], [])
    assert lines == ["损失     n", "──────────", "a        1", "模型名  20"]


def test_columns_go_on_below_and_the_rest_are_named():
    optional = [Column(letter * 12, ["x"]) for letter in "abcde"]
    lines, left_out = drawn([Column("#", ["1"])], optional, width=40, max_blocks=2)
    assert lines[0].split() == ["#", "a" * 12, "b" * 12]
    assert lines[4].split() == ["#", "c" * 12, "d" * 12]
    assert left_out == ["e" * 12]


def test_a_cut_keeps_the_difference():
    paths = [f"/data/shared/imagenet/fold_{n}/train/shards/index.json" for n in (1, 2)]
    lines, _ = drawn([Column("path", paths)], [])
    assert "_1/" in lines[2]
    assert "_2/" in lines[3]


COLUMNS = st.builds(Column, st.text(), st.lists(st.text(max_size=60), min_size=2, max_size=2))


@given(st.lists(COLUMNS, min_size=1, max_size=6), st.lists(COLUMNS), st.integers(40, 100))
def test_any_table_fits_and_is_inert(fixed, optional, width):
    lines, _ = drawn(fixed, optional, width, max_blocks=3)
    assert max(map(cell_len, lines)) <= width
    assert not set("".join(lines)) & set("\x1b\n\r\t\x9b\u202e")
