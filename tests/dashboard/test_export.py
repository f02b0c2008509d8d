import hashlib
import json
import re
from pathlib import Path

import pytest
from PIL import Image

import skelly
from skelly.dashboard import export, page

HOSTILE = "</script><!--<script><!--SCRIPTS-->"


def embedded(**options):
    text = export.write_html(skelly.Project("proj"), "report.html", **options).read_text("utf-8")
    return json.loads(re.search(r'<script id="data"[^>]*>([^<]*)</script>', text)[1])


def test_the_file_holds_everything_with_users_text_inert():
    with skelly.trial("proj", {"note": HOSTILE}) as trial:
        skelly.metric(loss=0.1234567890123)
        skelly.artifact(Image.new("L", (1, 1)), "dot")
    data = embedded()
    assert data["overview"]["trials"][0]["params"] == {"note": HOSTILE}
    assert data["curves"]["loss"][trial.id] == {"x": [0], "y": [0.1234567890123], "total": 1}
    assert data["verdicts"]["loss"]["best"]["trial_id"] == trial.id
    assert data["details"][trial.id]["artifacts"][0]["image"].startswith("data:image/png;base64,")


def test_when_room_is_short_the_best_trials_get_it_and_spikes_stay(logged, monkeypatch):
    monkeypatch.setattr(export, "_CURVE_POINTS", 40)
    logged("acc", [0.1] * 1000)
    logged("acc", [0.1] * 1000)
    best = logged("acc", [0.2] * 617 + [8.0] + [0.2] * 382)
    curves = embedded()["curves"]["acc"]
    assert max(curves[best.id]["y"]) == 8
    assert len(curves[best.id]["y"]) <= 12
    assert len(curves) < 3


def test_a_curve_keeps_every_finite_value(logged):
    trial = logged("loss", [1.0, 1e200, -1e300, float("inf")])
    assert embedded()["curves"]["loss"][trial.id]["y"] == [1, 1e200, -1e300, None]


def test_the_page_is_told_what_names_mean():
    with skelly.trial("proj"):
        skelly.metric(val_acc=0.5, test_loss=1.0, lr=0.1)
    overview = embedded()["overview"]
    assert overview["seeds"] == ["seed", "skelly_seed"]
    assert {each["name"]: (each["mode"], each["split"]) for each in overview["metrics"]} == {
        "val_acc": ("max", "validation"),
        "test_loss": ("min", "test"),
        "lr": (None, None),
    }


def test_where_narrows_and_mistakes_are_explained(logged):
    for lr in (1, 2):
        logged("acc", [lr], params={"lr": lr})
    assert len(embedded(where="lr == 1")["overview"]["trials"]) == 1
    assert embedded(where="lr == 3")["overview"]["trials"] == []
    with pytest.raises(skelly.SkellyError, match="Did you mean 'acc'"):
        embedded(metric="ac")
    with pytest.raises(skelly.SkellyError, match="Cannot write"):
        export.write_html(skelly.Project("proj"), "missing/report.html")


def test_the_vendored_library_is_as_published():
    folder = Path(page.__file__).with_name("vendor") / "uplot"
    listed = re.findall(r"(\w{64})  (\S+)", (folder / "README.txt").read_text())
    actual = [(hashlib.sha256(f.read_bytes()).hexdigest(), f.name) for f in folder.glob("uPlot*")]
    assert sorted(listed) == sorted(actual)
