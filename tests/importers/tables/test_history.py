import gzip
import json
import math
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import skelly
from skelly.cli.main import main
from skelly.importers import text_file
from skelly.importers.runs import ImportRequest, Skipped
from skelly.importers.tools import history

CLEAN = "step,loss,note\n0,1.5,café\n1,0.25,b\n2,-0.125,c\n"
ROWS = [
    (0, {"loss": 1.5, "note": "café"}),
    (1, {"loss": 0.25, "note": "b"}),
    (2, {"loss": -0.125, "note": "c"}),
]
RECORDS = [{"step": step, **values} for step, values in ROWS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
FRAME = pd.DataFrame(RECORDS)


def write(content, name="history.csv"):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def runs(content, name="history.csv", **flags):
    """Yield each run with its rows, without a project."""
    path = write(content, name)
    for run in history.claim(path.parent, [path], ImportRequest(path, **flags)).runs:
        assert not isinstance(run, Skipped), run.why
        yield run, list(run.rows())


def rows(*args, **flags):
    ((_, found),) = runs(*args, **flags)
    return [(step, values) for step, _, values in found]


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "markdown": "| step | loss | note |\n|--|--:|--|\n|0|1.5|café|\n|1|0.25|b|\n|2|-0.125|c|\n",
    "sep line": "sep=;\r\n" + GERMAN,
    "quoted decimal commas": 'step,loss,note\n0,"1,5",café\n1,"0,25",b\n2,"-0,125",c\n',
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": GERMAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "unended": CLEAN.strip(),
    "capitals": CLEAN.replace("step", "Global Step"),
    "padded": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": "Results, second try, with a new loss, by step\n\n" + CLEAN,
    "title in a spreadsheet": "My run;;\n;;\n" + GERMAN,
    "details": "Model,resnet\nepochs,10\nlr,0.1\nstep,5\n" + CLEAN,
    "comments": "# step, loss, note, and more\n" + CLEAN.replace("1,0.25", "# resumed\n1,0.25"),
    "groups above": "count,scores,\n" + CLEAN,
    "repeated header": CLEAN.replace("1,0.25", HEADER + "\n1,0.25"),
    "header repeated in capitals": CLEAN.replace("1,0.25", HEADER.upper() + "\n1,0.25"),
    "reordered header": CLEAN.replace("2,-0.125,c", "note,step,loss\nc,2,-0.125"),
    "pandas index": FRAME.to_csv(),
    "unicode minus": CLEAN.replace("-", "−"),
    "percent": "step,loss,note\n0,150%,café\n1,25 %,b\n2,-12.5%,c\n",
    "tensors": CLEAN.replace("1.5", "\"tensor(1.5000, device='cuda:0')\""),
    "float steps": CLEAN.replace("\n1,", "\n1.0,"),
    "footer": CLEAN + "Done in five minutes\n",
    "json lines": LINES,
    "json lines from windows": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-16"),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "list": json.dumps(RECORDS, indent=1),
    "json lines under a greeting": "Training on cuda:0\n\n" + LINES,
    "json lines from two loggers": LINES.replace("step", "Step", 1),
    "rows under a header": json.dumps([list(FRAME), *FRAME.values.tolist()]),
    "by epoch": json.dumps({f"epoch_{step}": values for step, values in ROWS}),
    "last comma": f"[{LINES.replace('}', '},')}]",
    "wrapped list": json.dumps({"model": "m", "sizes": [1, 2], "history": RECORDS}),
    "lists": json.dumps(FRAME.to_dict("list")),
    "lists without steps": json.dumps({"history": FRAME[["loss", "note"]].to_dict("list")}),
    "numbers as text": FRAME.astype(str).to_json(orient="records"),
    **{x: FRAME.to_json(orient=x) for x in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_history_reads_the_same_however_it_was_saved(form):
    assert rows(SAVED_AS[form], "training.log") == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "epoch,step,loss\n0,5,.5\n0,9,.4\n",
            [(5, {"epoch": 0, "loss": 0.5}), (9, {"epoch": 0, "loss": 0.4})],
        ),
        ("epoch,step,x\n0,5,1\n1,0,2\n", [(0, {"step": 5, "x": 1}), (1, {"step": 0, "x": 2})]),
        (
            "epoch,loss\n0.5,3\n1.0,2\n",
            [(0, {"epoch": 0.5, "loss": 3}), (1, {"epoch": 1.0, "loss": 2})],
        ),
        ("loss\n0,5\n0,25\n", [(0, {"loss": 0.5}), (1, {"loss": 0.25})]),
        ("Log of 2024\nloss\n0.5\n", [(0, {"loss": 0.5})]),
        ("step,a\n1,2\nstep,b\n2,3\n", [(1, {"a": 2}), (2, {"b": 3})]),
        ('{"step": 4, "loss": 0.5}', [(4, {"loss": 0.5})]),
        ('{"loss": [[5, 0.5]], "acc": [[9, 1]]}', [(5, {"loss": 0.5}), (9, {"acc": 1})]),
        (
            '{"epoch": [7], "a": {"loss": [1]}, "b": {"loss": [2]}}',
            [(7, {"a.loss": 1}), (7, {"b.loss": 2})],
        ),
        ("epoch,0,1\n7,.5,.25\n", [(7, {"0": 0.5, "1": 0.25})]),
        ("step,a,a,a.1\n1,2,3,4\n", [(1, {"a": 2, "a.2": 3, "a.1": 4})]),
        ('step,x,text\n1,2,"a\n\n""b"",c"\n', [(1, {"x": 2, "text": 'a\n\n"b",c'})]),
        ("step,a,b\n1,NA,2\n,n/a,3\n", [(1, {"b": 2}), (1, {"b": 3})]),
        ("step,a,b\n1,2\n2,3,4\n3,5\n", [(1, {"a": 2}), (2, {"a": 3, "b": 4}), (3, {"a": 5})]),
        ("step,n,ok\n1,36893488147419103233,TRUE\n", [(1, {"n": 2**65 + 1, "ok": True})]),
        (
            "step,x,id\n1,2,007\n2,3,a\n3,4,b\n",
            [(1, {"x": 2, "id": "007"}), (2, {"x": 3, "id": "a"}), (3, {"x": 4, "id": "b"})],
        ),
        ('step,x\n"1,000","1,234.5"\n', [(1000, {"x": 1234.5})]),
        ("step;x\n1.000;1.234,5\n2\xa0000;1,234\n", [(1000, {"x": 1234.5}), (2000, {"x": 1.234})]),
        ("step,tag,value\n1,a,.5\n1,b,2\n", [(1, {"a": 0.5}), (1, {"b": 2})]),
        (
            '{"step": 1, "val": {"acc": 0.5}, "x": null}\n{"test": 1}',
            [(1, {"val.acc": 0.5}), (1, {"test": 1})],
        ),
        (
            '{"train": {"loss": [3]}, "val": {"loss": [4]}}',
            [(0, {"train.loss": 3}), (0, {"val.loss": 4})],
        ),
    ],
)
def test_cells_and_steps(text, expected):
    assert repr(rows(text)) == repr(expected)


def test_values_that_are_not_finite_are_kept():
    for text in (
        "step,a,b,c\n1,NaN,inf,-Infinity\n",
        '[{"step":1,"a":NaN,"b":"inf","c":-Infinity}]',
    ):
        assert repr(rows(text)) == repr([(1, {"a": math.nan, "b": math.inf, "c": -math.inf})])


@pytest.mark.parametrize(
    "time",
    ["1706702400", "1706702400000", "2024-01-31T12:00:00Z", "2024-01-31 13:00:00+01:00",
     "31/01/2024 12:00 UTC", "1/31/2024 12:00 UTC", "31 Jan 2024 12:00 UTC"],
)  # fmt: skip
def test_times_are_kept(time):
    ((_, found),) = runs(f"Timestamp,step,loss\n{time},1,0.5\n")
    assert found == [(1, 1706702400, {"loss": 0.5})]


def test_a_duration_and_an_ambiguous_date_stay_metrics(capsys):
    ((_, found),) = runs("step,time,date\n1,12.5,01/02/2024\n")
    assert found == [(1, None, {"time": 12.5, "date": "01/02/2024"})]
    assert "line 2: '01/02/2024' may have its day or its month first" in capsys.readouterr().err


def test_tensorboards_downloads_are_named_after_their_tag():
    csv = "Wall time,Step,Value\n1706702400.5,3,0.25\n"
    for text, suffix in ((csv, "csv"), ("[[1706702400.5, 3, 0.25]]", "json")):
        ((_, found),) = runs(text, f"run-a-tag-val_loss.{suffix}")
        assert found == [(3, 1706702400.5, {"val_loss": 0.25})]


def test_text_among_numbers_is_pointed_out(imported):
    done = imported(write("epoch,loss\n1,0.5\n2,#DIV/0!\n3,0.25\nmean,0.375\n"))
    assert list(done.project.metrics()["loss"]) == [0.5, "#DIV/0!", 0.25]
    assert "line 3: '#DIV/0!' under 'loss' is not a number" in done.err
    assert "whose 'epoch' is not a number (1)" in done.out


def test_flags_settle_what_is_ambiguous(capsys):
    assert rows("step;x\n1;1,234\n", decimal=",") == [(1, {"x": 1.234})]
    assert rows("step;x\n1;1,234\n", decimal=".") == [(1, {"x": 1234})]
    assert rows("step:x\n1:2\n", separator=":") == [(1, {"x": 2})]
    assert rows("шаг,x\n5,2\n".encode("cp1251"), encoding="cp1251", step="ШАГ") == [(5, {"x": 2})]
    assert rows("a,b\n5,2\n", step="row") == [(0, {"a": 5, "b": 2})]
    assert not capsys.readouterr().err
    assert rows("loss,acc\n5,2\n") == [(0, {"loss": 5, "acc": 2})]
    assert "rows are numbered from 0" in capsys.readouterr().err


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_an_accent_far_into_a_file_is_read_and_only_a_guess_is_warned_of(capsys, pack, encoding):
    text = "step,x,note\n" + "".join(f"{step},1,a\n" for step in range(2000)) + "2000,1,café\n"
    assert rows(pack(text.encode(encoding)))[-1] == (2000, {"x": 1, "note": "café"})
    assert ("line 2002 is not UTF-8" in capsys.readouterr().err) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_is_not_detected_anew_for_each_line(monkeypatch, encoding):
    monkeypatch.setattr(text_file, "decoded", detector := Mock(wraps=text_file.decoded))
    text = "step,x,note\n" + "".join(f"{step},1,café\n" for step in range(100))
    assert rows(text.encode(encoding)) == [(step, {"x": 1, "note": "café"}) for step in range(100)]
    assert detector.call_count < 10


def test_a_log_that_was_appended_to_in_another_encoding():
    content = "step,x,Güte\n0,1,损\n".encode() + "1,2,café\n".encode("cp1252")
    assert rows(content) == [(0, {"x": 1, "Güte": "损"}), (1, {"x": 2, "Güte": "café"})]


REFUSED = [
    ("step;x\n1;5\n2;1,234\n", [], "line 3: '1,234' under 'x' is 1234 with a decimal point"),
    ("step;x\n1;1.234\n", [], "--decimal"),
    ("step,x\n1,0.5\n2,0,5\n", [], "line 3: '2,0,5' has 3 cells"),
    (CLEAN[:-8], [], "line 4: the last row has fewer than 3 cells"),
    (CLEAN + '3,0.5,"a\n', [], "line 5: a quote is never closed"),
    (LINES[:-9], [], "line 3: the JSON stops short"),
    (json.dumps(RECORDS)[:-20], [], "the JSON stops short"),
    (gzip.compress(CLEAN.encode())[:-9], [], "cut short"),
    (CLEAN.encode("utf-16")[:-1], [], "cut short"),
    (CLEAN.encode() + b"3,1,\x81\n", [], "--encoding"),
    (CLEAN.encode("cp1252") + b"3,1,\x81\n", [], "line 5: it is neither UTF-8 nor Windows-1252"),
    (b"PK\x03\x04" + bytes(50), [], "Excel workbook"),
    (bytes(range(1, 256)), [], "binary"),
    ("<!DOCTYPE html><title>Sign in</title>", [], "web page"),
    ("", [], "empty"),
    (HEADER + "\n", [], "no rows"),
    ("1,2,3\n4,5,6\n", [], "no header"),
    ("width,height,kind\n1,2,a\n", [], "--step COLUMN"),
    ('{"lr": 0.1, "epochs": 3}', [], "no history"),
    ('{"loss": [1, 2], "val_loss": [1]}', [], "'loss' has 2 but 'val_loss' has 1"),
    ('[{"a":' * 500_000, [], "nested too deeply"),
    (CLEAN, ["--step", "stpe"], "Did you mean 'step'?"),
    (CLEAN, ["--step", "loss"], "not all whole numbers"),
]


@pytest.mark.parametrize(("content", "flags", "cause"), REFUSED, ids=[x[2] for x in REFUSED])
def test_a_bad_file_is_named_and_leaves_no_trial(imported, content, flags, cause):
    done = imported(write(content, "mine.csv"), *flags)
    assert done.code == 1
    assert "mine.csv" in done.err and cause in done.err
    assert not list(Path("proj").glob("trials/*"))


def test_only_a_whole_document_has_a_limit(imported, monkeypatch):
    monkeypatch.setattr(text_file, "MAX_WHOLE_CHARS", 100)
    assert "over the limit" in imported(write(json.dumps(RECORDS, indent=1), "a.json")).err
    assert imported(write(LINES, "a.jsonl")).code == 0


def test_strays_in_a_folder_are_no_failure_but_a_cut_history_is(imported):
    write(CLEAN, "logs/a/run.csv")
    write('{"lr": 0.1, "steps": 5, "layers": [8, 8]}', "logs/a/config.json")
    write('{"name": "x", "files": ["a"], "scripts": {},}', "logs/package.json")
    write("x,y\n1,2\n", "logs/data.csv")
    write('{"text": "a", "score": 1}\n{"text": "b', "logs/corpus.jsonl")
    done = imported("logs")
    assert (done.code, done.err) == (0, "")
    assert list(done.project.trials()["name"]) == ["a/run"]
    write(LINES[:-9], "logs/0.jsonl")
    write(GERMAN + "3;0,5;d\n", "logs/1.csv")
    done = imported("logs")
    assert done.code == 1 and "0.jsonl" in done.err
    assert len(done.project.trials()) == 2


def test_a_long_table_gives_a_trial_for_each_id():
    text = "Run,lr,epoch,loss\na,0.10,0,3\nb,1e-3,0,4\na,0.10,1,2\nb,1e-3,1,1\n"
    assert [(run.name, run.params, found) for run, found in runs(text)] == [
        ("a", {"lr": 0.1}, [(0, None, {"loss": 3}), (1, None, {"loss": 2})]),
        ("b", {"lr": 0.001}, [(0, None, {"loss": 4}), (1, None, {"loss": 1})]),
    ]


@pytest.mark.parametrize("blank", [{}, {"run": None, "loss": None}])
def test_a_blank_record_in_a_long_table_is_no_run_and_changes_no_setting(blank):
    first, second = ({"run": "a", "lr": 0.1, "step": x, "loss": 3 - x} for x in (0, 1))
    ((run, found),) = runs(json.dumps([blank, first, blank, second]))
    assert (run.name, run.params) == ("a", {"lr": 0.1})
    assert found == [(0, None, {"loss": 3}), (1, None, {"loss": 2})]


def test_only_a_run_with_an_id_is_reported_for_holding_nothing(imported):
    done = imported(write("run,step,loss\n,0,n/a\na,0,\nb,0,0.5\n"))
    assert (done.code, list(done.project.trials()["name"])) == (0, ["b"])
    assert "Skipped a: it has no metrics and no parameters" in done.out


def test_values_above_the_first_id_are_a_run_of_their_own():
    found = runs("run,step,loss\n,0,0.25\na,0,0.5\n")
    assert {run.name: rows for run, rows in found} == {
        "history": [(0, None, {"loss": 0.25})],
        "a": [(0, None, {"loss": 0.5})],
    }


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_an_export_comes_back_as_it_was(imported, suffix):
    for lr in (0.1, 1e-5):
        params = {"lr": lr, "version": "1.10", "f": "=1+2", "sizes": [8, 16], "iteration": 3}
        with skelly.trial("first", params=params):
            for step in range(3):
                skelly.metric(iteration=step, loss=-1 / (step + 3), lr=lr / 2, n=2**70 + step)
            skelly.metric(iteration=0, **{"@odd": math.nan, "ok": True, "text": "-a;=b\nc"})
    assert main(["export", "first", f"out.{suffix}"]) == 0
    done = imported(f"out.{suffix}")
    assert (done.code, done.err) == (0, "")
    before, after = (skelly.df_from_proj(x).drop(columns="trial_id") for x in ("first", "proj"))
    pd.testing.assert_frame_equal(after, before, check_like=True, check_exact=True)


def test_an_export_of_the_trials_table_keeps_names_and_statuses(imported):
    with pytest.raises(ValueError), skelly.trial("first", name="mine", params={"lr": 0.1}):
        skelly.metric(loss=0.5)
        raise ValueError
    assert main(["export", "first", "out.csv", "--trials"]) == 0
    before, after = skelly.Project("first").trials(), imported("out.csv").project.trials()
    same = ["name", "status", "started_at", "duration_s", "lr"]
    pd.testing.assert_frame_equal(after[same], before[same])
    assert list(after["loss.min.last"]) == [0.5]


@pytest.mark.parametrize("row", ["{0},0.5,{0}\n", '{{"step": {0}, "loss": 0.5, "run": "a"}}\n'])
def test_memory_does_not_grow_with_the_file(row):
    def peak(count):
        header = "" if row.startswith("{{") else "step,loss,n\n"
        path = write(header + "".join(map(row.format, range(count))))
        tracemalloc.start()
        found = history.claim(path.parent, [path], ImportRequest(path)).runs
        assert sum(1 for run in found for _ in run.rows()) == count
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    # Both files are longer than the read buffer, which is 128 KiB from Python 3.14.
    assert peak(4000) + 100_000 > peak(8000)
