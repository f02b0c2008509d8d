import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import skelly
from skelly.cli.main import main
from skelly.dashboard import export
from skelly.postprocess.findings import Question

HOSTILE = "</script><!--<script><!--SCRIPTS--><!--NONCE-->"


def embedded(name="data"):
    text = Path("report.html").read_text("utf-8")
    return json.loads(re.search(f'<script id="{name}"[^>]*>([^<]*)</script>', text)[1])


def write(question=None, where=None):
    export.write_html(skelly.Project("proj"), "report.html", question, where)
    return embedded("about")["snapshot"]


def test_the_file_holds_users_text_inert_and_not_the_projects_path(tmp_path, monkeypatch):
    project = tmp_path / "private-place/proj"
    with skelly.trial(project, {"note": HOSTILE}) as trial:
        skelly.metric(loss=0.5, iteration=0, sample=skelly.Image(Image.new("L", (1, 1)), HOSTILE))
        skelly.artifact(Image.new("L", (1, 1)), "dot")
        (weights := trial.dir / "weights.ckpt").write_text("w")
        skelly.save_checkpoint(weights, iteration=0, monitor="loss")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    export.write_html(skelly.Project(project), "report.html", where=f"note == {HOSTILE!r}")
    data = json.dumps(embedded())
    assert HOSTILE in data and HOSTILE in embedded("about")["snapshot"]["where"]
    assert ".ckpt" in data
    assert "private-place" not in Path("report.html").read_text("utf-8")


def test_each_part_gets_the_room_that_those_before_it_left(logged, monkeypatch):
    rooms = []

    def part(snapshot):
        return SimpleNamespace(snapshot=lambda view, question, room: rooms.append(room) or snapshot)

    thrifty, greedy = part({}), part({"text": "<" * 80, "left_out": ["some logs"]})
    parts = {"a": (thrifty, 1), "b": (greedy, 1), "c": (greedy, 1), "d": (thrifty, 1)}
    monkeypatch.setattr(export, "PARTS", parts)
    monkeypatch.setattr(export, "_DATA_BYTES", 902)
    logged("acc", [1])
    assert write()["left_out"] == ["some logs"] * 2
    assert rooms == [225, 300, 192, 0]


@pytest.mark.system
def test_a_project_too_large_for_the_file_is_cut_to_fit_and_says_so(monkeypatch):
    for number in range(12):
        with skelly.trial("proj", {"n": number}):
            for step in range(300):
                skelly.metric({f"m{i}": step / 7 + i for i in range(60)}, loss=1 / (step + 1))
            noise = Image.effect_noise((128, 128), 50)
            skelly.metric(sample=skelly.Image(noise))
            skelly.artifact(noise, "noise")
    monkeypatch.setattr(export, "_DATA_BYTES", 200_000)
    assert write()["left_out"]
    assert 100_000 < len(json.dumps(embedded(), separators=(",", ":"))) < 220_000


def test_where_is_counted_and_mistakes_are_explained(logged):
    for lr in (1, 2):
        logged("acc", [lr], params={"lr": lr})
    for where, count in [(None, 2), ("lr == 1", 1), ("lr == 3", 0)]:
        about = write(where=where)
        assert (about["where"], about["trials"], about["of_trials"]) == (where, count, 2)
    with pytest.raises(skelly.SkellyError, match="Did you mean 'acc'"):
        write(Question("ac"))
    with pytest.raises(skelly.SkellyError, match="Cannot write"):
        export.write_html(skelly.Project("proj"), "missing/report.html")


@pytest.mark.parametrize("flag", ["--by", "--at", "--per", "--ignore", "--also"])
def test_a_mistyped_flag_of_the_verdict_writes_no_file(logged, capsys, flag):
    logged("acc", [1], params={"lr": 1})
    assert main(["report", "--html", "report.html", flag, "nonesuch"]) == 1
    assert "nonesuch" in capsys.readouterr().err
    assert not Path("report.html").exists()
