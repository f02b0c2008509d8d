"""Audio, histograms and tables."""

import collections
import datetime
import io
import json
import math
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import skelly
from skelly.folder.media import edges_of


def heard(item):
    with wave.open(io.BytesIO(item["content"])) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "int16")
        return samples.reshape(-1, sound.getnchannels()).T.tolist(), sound.getframerate()


def rows_of(item):
    return list(map(json.loads, item["content"].splitlines()))


@pytest.mark.parametrize(
    ("data", "channels", "remark"),
    [
        ([0.0, 0.25, -1.0], [[0, 8192, -32767]], ""),
        (torch.tensor([[[0.0, 0.25, -1.0]]], requires_grad=True).half(), [[0, 8192, -32767]], ""),
        (np.array([[1, 2, 3], [4, 5, 6]], "int16"), [[1, 2, 3], [4, 5, 6]], ""),
        (np.array([[1, 4], [2, 5], [3, 6]]), [[1, 2, 3], [4, 5, 6]], ""),
        (np.array([0, 128, 255], "uint8"), [[-32768, 0, 32512]], ""),
        (np.array([-128, 0, 1], "int8"), [[-32768, 0, 256]], ""),
        (np.array([-(2**31), 2**30, 0], "int32"), [[-32768, 16384, 0]], ""),
        ([1.0, -4.0, 0.0], [[8192, -32767, 0]], "peak of 4"),
        ([math.nan, 1.0, math.inf], [[0, 32767, 0]], "silent"),
    ],
)
def test_audio_is_never_clipped_or_interleaved_wrongly(stored, data, channels, remark):
    item = stored(skelly.Audio(data, np.float32(8_000)))
    assert heard(item) == (channels, 8_000) and item["duration_s"] == 3 / 8_000
    assert remark in item["caption"] if remark else "caption" not in item


def test_audio_is_taken_at_once_and_a_file_as_it_is(stored):
    samples = np.array([1, 2, 3], "int16")
    audio = skelly.Audio(samples, 8_000, "hello")
    samples[:] = 0
    item = stored(audio)
    assert heard(item) == ([[1, 2, 3]], 8_000)
    Path("a.wav").write_bytes(item["content"])
    assert stored(skelly.Audio("a.wav", caption="hello")) == item
    with pytest.raises(skelly.SkellyError) as refusal:
        skelly.Audio("a.wav", 16_000)
    assert refusal.value.kind == "conflict"


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x.tolist(),
        lambda x: (each for each in x),
        lambda x: pd.Series(x, dtype="Float64"),
        lambda x: [x[:30].reshape(5, 6), x[30:]],
        lambda x: torch.nn.Parameter(torch.tensor(x).reshape(10, 10)),
        lambda x: list(torch.tensor(x, requires_grad=True).bfloat16()),
        lambda x: torch.tensor(x).to_sparse(),
    ],
)
def test_a_histogram_is_numpys(stored, form):
    values = np.random.default_rng(0).integers(-40, 40, 100) / 4
    item = stored(skelly.Histogram(form(values), bins=7))
    counts, edges = np.histogram(values, 7)
    assert (item["counts"], edges_of(item)) == (counts.tolist(), edges.tolist())


@settings(max_examples=150)
@given(st.lists(st.floats(), max_size=6), st.sampled_from([1, 3, 64]))
def test_a_histogram_counts_every_value_once_and_in_its_bin(values, bins):
    item = skelly.Histogram(values, bins).item(None)
    finite, edges = list(filter(math.isfinite, values)), edges_of(item)
    apart = [sum(map(math.isnan, values)), values.count(math.inf), values.count(-math.inf)]
    assert [item.get(key, 0) for key in ("nan", "posinf", "neginf")] == apart
    assert len(item["counts"]) == (bins if finite else 0) and sum(item["counts"]) == len(finite)
    assert all(map(math.isfinite, edges)) and edges == sorted(set(edges))
    for count, low, high in zip(item["counts"], edges, edges[1:], strict=False):
        assert sum(low < x < high for x in finite) <= count <= sum(low <= x <= high for x in finite)


Pair = collections.namedtuple("Pair", "text score")
ROWS = [{"text": "a", "score": 1}, {"text": "b", "score": 2}]


@pytest.mark.parametrize(
    ("data", "columns"),
    [
        (ROWS, None),
        (iter(ROWS), None),
        ([{"score": 1, "text": "a", "other": object()}, ROWS[1]], ["text", "score"]),
        ([["a", np.int8(1)], ("b", torch.tensor(2))], ["text", "score"]),
        (zip("ab", [1, 2], strict=True), ("text", "score")),
        ([Pair("a", 1), Pair("b", 2)], None),
        ({"text": np.array(["a", "b"]), "score": torch.tensor([1, 2])}, None),
        (pd.DataFrame(ROWS, index=[7, 3]), None),
        (pd.DataFrame(ROWS).set_index("text"), None),
        (pyarrow.Table.from_pylist(ROWS), None),
    ],
)
def test_every_form_of_table_gives_the_same_file(stored, data, columns):
    item = stored(skelly.Table(data, columns))
    assert item["content"] == b'{"text":"a","score":1}\n{"text":"b","score":2}\n'
    assert (item["columns"], item["rows"]) == (["text", "score"], 2)


def test_cells_keep_their_values_and_are_taken_at_once(stored):
    tokens = [1, 2]
    cells = [math.nan, 2**70, pd.NA, pd.NaT, np.bool_(True), datetime.date(2020, 1, 2), Path("a")]
    cells += [tokens, np.eye(2), {"role": "user"}, {"$float": "nan"}, "\udc80", np.float32(0.5)]
    table = skelly.Table({"cell": cells})
    tokens.clear()
    assert [row["cell"] for row in rows_of(stored(table))] == [
        *({"$float": "nan"}, {"$int": str(2**70)}, None, None, True, "2020-01-02", "a"),
        *([1, 2], [[1, 0], [0, 1]], {"role": "user"}, '{"$float": "nan"}', "\\udc80", 0.5),
    ]


def test_missing_keys_unnamed_columns_and_no_rows(stored):
    assert rows_of(stored(skelly.Table([{"a": 1}, {"b": 2}]))) == [
        {"a": 1, "b": None},
        {"a": None, "b": 2},
    ]
    assert stored(skelly.Table(np.eye(2)))["columns"] == ["0", "1"]
    empty = stored(skelly.Table([], ["a"]))
    assert (empty["columns"], empty["rows"], empty["content"]) == (["a"], 0, b"")


def itself():
    cell = []
    cell.append(cell)
    return cell


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: skelly.Audio([0.0, 0.1]), "sample_rate"),
        (lambda: skelly.Audio([0.0], 0.5), "0.5"),
        (lambda: skelly.Audio(np.zeros((4, 100)), 8_000), "(4, 100)"),
        (lambda: skelly.Audio([], 8_000), "(0,)"),
        (lambda: skelly.Histogram(["1.5"]), "'1.5'"),
        (lambda: skelly.Histogram(None), "None"),
        (lambda: skelly.Histogram({"a": 1}), "{'a': 1}"),
        (lambda: skelly.Histogram([1], bins=0), "bins"),
        (lambda: skelly.Table("a.csv"), "a.csv"),
        (lambda: skelly.Table(["one", "two"]), "'one'"),
        (lambda: skelly.Table([[1, 2], [3]], ["a", "b"]), "Row 1"),
        (lambda: skelly.Table([[1, 2]], ["a", "a"]), "'a'"),
        (lambda: skelly.Table([[1, 2]], "ab"), "'ab'"),
        (lambda: skelly.Table(ROWS, ["scroe"]), "'score'"),
        (lambda: skelly.Table({"a": [1], "b": [1, 2]}), "'b' has 2"),
        (lambda: skelly.Table([{"a": object()}]), "column 'a'"),
        (lambda: skelly.Table([{"a": skelly.Table([])}]), "column 'a'"),
        (lambda: skelly.Table([{"a": itself()}]), "column 'a'"),
    ],
)
def test_bad_data_is_named(make, named):
    with pytest.raises(skelly.SkellyError) as refusal:
        make()
    assert named in str(refusal.value)
