"""The filter, the verdict and the comparison on a page are those of the commands."""

import contextlib
import json
import os
import random
import shlex
import subprocess
import sys
from urllib.parse import urlencode

import pytest
from pages import HOSTILE, exported, served
from playwright.sync_api import expect

import skelly
from skelly.cli.main import main
from skelly.folder.trial_dir import TrialDir

SCRIPT = """
import sys
import skelly

for name in sys.argv[2:]:
    with skelly.trial(sys.argv[1], name=name, params={{"seed": 1}}, resume={resume}):
        skelly.metric(loss={loss})
"""


def run(folder, project, names, loss, resume=None, snapshot="1"):
    script = folder / "train.py"
    script.write_text(SCRIPT.format(loss=loss, resume=repr(resume)))
    environment = os.environ | {"SKELLY_SNAPSHOT": snapshot}
    subprocess.run([sys.executable, script, project, *names], env=environment, check=True)


@pytest.fixture(scope="module")
def projects(folder):
    draw, paths = random.Random(0), {name: folder / name for name in ("it's", "tasks", "odd")}
    for name, lr, optimizer, mean in [
        ("ash", 0.1, "sgd", 0.7),
        ("elm", 0.01, "Adam", 0.9),
        ("oak", 0.0, "Adam", 0.71),
    ]:
        for seed in range(5):
            params = {"lr": lr, "optimizer": optimizer, "depth": 3, "seed": seed}
            with skelly.trial(paths["it's"], name=f"{name}{seed}", params=params) as trial:
                score = mean + draw.gauss(0, 0.02)
                skelly.metric(iteration=0, val_acc=score - 0.1, cost=1 / mean)
                if (name, seed) == ("elm", 0):
                    (weights := trial.dir / "weights.bin").write_bytes(b"1")
                    skelly.save_checkpoint(weights, iteration=0, monitor="val_acc")
                skelly.metric(iteration=1, val_acc=score + seed / 100, cost=1 / score)
                skelly.metric(iteration=2, val_acc=score, cost=2 / score)
    for task, scale in [("ant", 1), ("bee", 100)]:
        for algo, mean in [("old", 1), ("new", 2)]:
            for seed in range(5):
                params = {"task": task, "algo": algo, "seed": seed}
                with skelly.trial(paths["tasks"], name=f"{algo}-{task}{seed}", params=params):
                    skelly.metric(reward=scale * draw.gauss(mean, 0.1))
    (paths["tasks"] / "skelly.toml").write_text('per = "task"\n')
    odd = paths["odd"]
    run(folder, odd, ["first", "resumed"], 0.5)
    run(folder, odd, ["resumed"], 0.4, resume="resumed")
    run(folder, odd, ["edited"], 0.3)
    for name, last, more in [("big", 1.0, 0), (HOSTILE, float("nan"), 1)]:
        params = {"id": 2**53 + more, "one": [1, 1.0][more], HOSTILE: name, "__proto__": more}
        with skelly.trial(odd, name=name, params=params) as trial:
            skelly.metric(loss=1 - more / 2, tokens=0)
            skelly.metric(loss=last, tokens=2**53 + more)
        with TrialDir(trial.dir).updating() as record:
            record.provenance["packages"] = {"lib": f"2.{more}.0", f"only{more}": "1"}
    return paths


@pytest.fixture(scope="module")
def addresses(projects, opened):
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(opened(path)) for name, path in projects.items()}


@pytest.fixture
def visit(tab, addresses, projects):
    def go(name="it's", **view):
        for side in view.keys() & {"a", "b"}:
            view[side] = skelly.Project(projects[name]).trial(view[side]).id
        return tab(addresses[name], urlencode(view))

    return go


@pytest.fixture
def printed(capsys, folder, monkeypatch):
    """What a command prints as JSON, from where a report file's paths start."""
    monkeypatch.chdir(folder)

    def run(*words):
        capsys.readouterr()
        assert main([*map(str, words), "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def offered(place):
    """The command that a part of the page gives, as a shell would split it."""
    return shlex.split(place.locator(".command code").first.inner_text())[1:]


def assert_says(page, summary):
    sentence = page.locator("#verdict .sentence").first
    parts = sentence.locator(".claim, .caveats li")
    texts = [caveat["text"] for caveat in summary["caveats"]]
    claim = summary["sentence"].removesuffix(" ".join(["", *texts]))
    expect(parts).to_have_text([claim, *texts])


def pick(page, menu, text):
    page.click(menu)
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def rows(page, title):
    card = page.get_by_role("region", name=title, exact=True)
    expect(card.locator("tbody tr, [data-kind=same]").first).to_be_visible()
    return [row.locator("th, td").all_inner_texts() for row in card.locator("tbody tr").all()]


class TestFilter:
    def test_keeps_the_trials_of_where(self, visit, printed):
        for text in ["adam 1e-3 <= lr < 0.1", "not lr && val_acc.mean > 0.6", "val_acc > 0.75"]:
            kept = printed("ls", "it's", "--where", text)
            page = visit(page="parameters", filter=text)
            expect(page.locator("#filter")).to_have_value(text)
            expect(page.locator("#brushed")).to_contain_text(f"{len(kept)} of {len(kept)} trials")
            assert 0 < len(kept) < 15

    def test_points_at_a_mistake_and_at_a_doubt(self, visit):
        page = visit(page="parameters")
        page.fill("#filter", "'\N{GRINNING FACE}' or lrr < 1")
        expect(page.locator("#filter-error mark")).to_have_text("lrr")
        page.fill("#filter", "optimizer != adma")
        expect(page.locator(".filter-box [data-kind=unknown_value] mark")).to_have_text("adma")

    def test_completes_names_and_values(self, visit):
        page = visit(page="parameters")
        page.wait_for_selector("#brushed")
        page.keyboard.press("/")
        for typed in ["opt", "== s"]:
            page.keyboard.type(typed)
            page.keyboard.press("ArrowDown")
            page.keyboard.press("Enter")
        expect(page.locator("#filter")).to_have_value("optimizer == 'sgd' ")
        expect(page.locator("#brushed")).to_have_text("5 of 5 trials")


class TestVerdict:
    @pytest.mark.parametrize(
        ("view", "flags"),
        [
            ({}, ["--at", "last"]),
            ({"at": "best"}, ["--at", "best"]),
            ({"by": "optimizer"}, ["--by", "optimizer"]),
            ({"metric": "cost", "mode": "min"}, ["--metric=cost", "--mode=min", "--at=last"]),
        ],
    )
    def test_is_that_of_the_report(self, visit, printed, view, flags):
        report = printed("report", "it's", *flags)
        page = visit(verdict="open", **view)
        assert_says(page, report["summary"])
        shown = page.locator("#verdict .headline strong").get_attribute("title")
        assert float(shown) == report["best"]["value"]
        cells = page.locator(".configurations tbody td:nth-child(2)").all_inner_texts()
        means = [each["mean"] for each in report["summary"]["configurations"]]
        assert [float(cell.split()[0]) for cell in cells] == pytest.approx(means, abs=0.006)
        assert printed(*offered(page.locator("#verdict")))["best"] == report["best"]

    def test_follows_the_filter_or_says_that_it_cannot(self, visit, printed, opened):
        text = "optimizer == 'sgd' or lr == 0"
        summary = printed("report", "it's", "--at", "last", "--where", text)["summary"]
        page = visit(filter=text, at="last")
        if opened is served:
            assert_says(page, summary)
            expect(page.locator("#verdict [data-kind=filtered]")).to_contain_text("10 of 15")
        else:
            notice = page.locator("#verdict [data-kind=unfiltered]")
            assert printed(*offered(notice))["summary"] == summary

    def test_the_controls_ask_another_question(self, visit, printed, opened):
        summary = printed("report", "it's", "--at", "last:2", "--ignore", "lr")["summary"]
        page = visit()
        page.click("#verdict-toggle")
        page.fill("#judging-at", "last:2")
        page.keyboard.press("Enter")
        pick(page, "#judging-ignore", "lr")
        if opened is served:
            assert_says(page, summary)
        else:
            notice = page.locator("#verdict [data-kind=left_out]")
            expect(notice).to_contain_text("--ignore lr")
            assert printed(*offered(notice))["summary"] == summary
            expect(page.locator("#verdict .claim")).to_have_count(0)

    def test_a_file_opens_on_the_question_that_it_was_made_with(self, tab, printed, projects):
        flags = ["--by", "optimizer", "--at", "iteration:1", "--where", "seed > 0", "--also=cost"]
        with exported(projects["it's"], *flags) as address:
            pass
        page, summary = tab(address, "verdict=open"), printed("report", "it's", *flags)["summary"]
        assert_says(page, summary)
        cost = page.locator(".configurations tbody td:nth-child(6)").first.inner_text().split()[0]
        assert float(cost) == pytest.approx(
            summary["configurations"][0]["also"]["cost"]["mean"], 1e-3
        )
        expect(page.locator("#judging-at")).to_have_attribute("placeholder", "iteration:1")
        expect(page.locator("#judging-by")).to_contain_text("optimizer")
        pick(page, "#judging-by", "configuration")
        expect(page.locator(".configurations tbody tr")).to_have_count(3)

    def test_a_list_that_cannot_follow_the_verdict_says_so(self, visit, opened):
        page = visit(at="best", group="config")
        if opened is served:
            expect(page.locator(".list-head")).to_contain_text("mean best val_acc")
        expect(page.locator("[data-kind=unheeded]")).to_have_count(int(opened is exported))
        page = visit(at="bogus", group="config")
        expect(page.locator("#verdict .claim")).to_have_count(0)
        expect(page.locator(".list-head")).not_to_contain_text("null")

    def test_each_task_has_its_own(self, visit, printed, opened):
        summary = printed("report", "tasks")["summary"]
        page = visit("tasks", verdict="open")
        assert_says(page, summary)
        claims = [task["sentence"] for task in summary["tasks"]]
        expect(page.locator("#verdict .task .claim")).to_have_text(claims)
        pick(page, "#judging-per", "no task")
        if opened is served:
            assert_says(page, printed("report", "tasks", "--per", "", "--at", "last")["summary"])

    def test_the_filter_says_how_to_find_what_diverged(self, visit):
        page = visit("odd", filter="status == 'diverged'")
        expect(page.locator(".sidebar")).to_contain_text(text := "loss.last in [nan, inf, -inf]")
        expect(visit("odd", filter=text).locator("#trials .status")).to_have_text(["diverged"])

    def test_lists_the_versions_of_the_code(self, visit, printed):
        page = visit("odd", verdict="open")
        assert_says(page, printed("report", "odd", "--at", "last")["summary"])
        expect(page.locator("#verdict .versions")).to_contain_text("edits to train.py")

    def test_an_unknown_direction_is_never_ranked(self, visit):
        page = visit(metric="cost")
        expect(page.locator("[data-kind=no_direction]").first).to_be_visible()
        expect(page.locator("#verdict .claim")).to_have_count(0)
        page = visit(metric="cost", page="compare", a="ash0", b="elm0")
        page.locator("#outcome").get_by_text("Lower is better").click()
        expect(
            page.locator("#outcome :is([data-outcome=better], [data-kind=left_out])")
        ).to_be_visible()

    def test_names_the_best_checkpoint_that_exists(self, visit, projects, folder, opened):
        page = visit()
        path = page.locator("#verdict .unsaved .checkpoint button").get_attribute("title")
        assert os.path.isabs(path) == (opened is served)
        saved = skelly.Project(projects["it's"]).trial("elm0").checkpoints[0].path
        assert (folder / path).samefile(saved)


class TestComparison:
    @pytest.mark.parametrize(
        ("name", "a", "b", "outcome"),
        [
            ("it's", "ash0", "elm3", "better"),
            ("it's", "oak1", "ash1", "undecided"),
            ("tasks", "new-ant0", "old-ant0", "worse"),
            ("odd", "big", HOSTILE, "undecided"),
        ],
    )
    def test_is_that_of_the_command(self, visit, printed, name, a, b, outcome):
        found = printed("compare", name, a, b)
        card = visit(name, page="compare", a=a, b=b).locator("#outcome")
        expect(card.locator("strong[data-outcome]")).to_have_attribute("data-outcome", outcome)
        expect(card.locator(".claim")).to_contain_text(f"B is {found['sentence']}.")
        expect(card.locator(".caveats li")).to_have_text([c["text"] for c in found["caveats"]])
        expect(card.locator(".task-outcomes li")).to_have_count(len(found["tasks"]))
        if found["difference"] is not None:
            size, interval, *_ = card.locator("dd").all_inner_texts()
            numbers = [found[key] for key in ("difference", "ci_low", "ci_high")]
            assert list(map(float, [size, *interval.split(" to ")])) == pytest.approx(numbers, 1e-3)
        words = offered(card)
        assert ("--run" in words) == (outcome == "undecided")
        assert printed(*(word for word in words if word != "--run")) == found

    def test_margin_swap_and_picker(self, visit, printed, opened):
        page = visit(page="compare", a="ash0", b="elm0")
        page.click("#compare-swap")
        expect(page.locator("#outcome [data-outcome=worse]")).to_be_visible()
        pick(page, "#compare-a", "oak2")
        page.fill("#judging-margin", "0.5")
        page.keyboard.press("Enter")
        found = printed("compare", "it's", "oak2", "ash0", "--margin", "0.5")
        mark = "[data-outcome=same]" if opened is served else "[data-kind=left_out]"
        expect(page.locator(f"#outcome {mark}")).to_be_visible()
        assert printed(*offered(page.locator("#outcome"))) == found

    def test_says_what_the_filter_does_to_it(self, visit, opened):
        card = visit(page="compare", a="ash0", b="elm0", filter="seed > 1").locator("#outcome")
        kind, pairs = ("filtered", 3) if opened is served else ("unfiltered", 5)
        expect(card.locator(f"[data-kind={kind}]")).to_be_visible()
        expect(card.locator(".claim")).to_contain_text(f"over {pairs} paired seeds")

    def test_differences_are_those_of_diff(self, visit, printed):
        found = printed("diff", "odd", "big", HOSTILE)
        page = visit("odd", page="compare", a="big", b=HOSTILE)
        for title, key in [("Parameters", "params"), ("Packages", "packages")]:
            wanted = [[name, str(pair["a"]), str(pair["b"])] for name, pair in found[key].items()]
            assert sorted(rows(page, title)) == sorted(wanted)
        assert {row[0] for row in rows(page, "Environment")} == found["environment"].keys()
        assert rows(page, "Metrics")[0][:4] == ["loss", "1", "NaN", "B diverged"]
        expect(page.locator(".gap-better")).to_have_count(0)
        assert ["tokens", str(2**53), str(2**53 + 1), "+1"] in [
            row[:4] for row in rows(page, "Metrics")
        ]
        expect(page.locator(".compare-side .status")).to_have_text(["completed", "diverged"])
        page.uncheck("#only-differences")
        expect(page.get_by_role("rowheader", name="one", exact=True)).to_be_visible()
        page.get_by_role("link", name="Open").last.click()
        expect(page.locator(".trial-title .status")).to_have_text("diverged")

    def test_the_source(self, visit, printed, opened):
        def source(a, b):
            return visit("odd", page="compare", a=a, b=b).get_by_role("region", name="Source")

        expect(source("first", "big").locator("[data-kind=no_copy]")).to_be_visible()
        card = source("first", "resumed")
        expect(card.locator("[data-kind=resumed]")).to_be_visible()
        expect(card.locator("[data-kind=same]")).to_have_count(0)
        edits = printed("diff", "odd", "first", "resumed")["resumed"]
        assert list(edits) == ["b"] and "+        skelly.metric(loss=0.4)" in edits["b"]
        card = source("first", "edited")
        if opened is served:
            expect(card.locator("pre")).to_have_text(
                printed("diff", "odd", "first", "edited")["source"]
            )
        else:
            expect(card.locator("[data-kind=changed]")).to_contain_text("train.py")


class TestParameters:
    def test_a_dragged_range_is_kept_as_values(self, visit):
        page = visit(page="parameters")
        box = page.locator(".handle[data-axis=val_acc]").bounding_box()
        page.mouse.move(box["x"] + 14, box["y"] + 2)
        page.mouse.down()
        page.mouse.move(box["x"] + 14, box["y"] + box["height"] * 0.45, steps=3)
        page.mouse.up()
        expect(page.locator("#brushed")).to_have_text("5 of 15 trials")
        page.fill("#filter", "seed >= 0 and not elm")
        page.keyboard.press("Enter")
        page.reload()
        expect(page.locator("#brushed")).to_have_text("0 of 10 trials")

    def test_a_range_by_keyboard_and_from_an_older_link(self, visit):
        page = visit(page="parameters", brush='[["lr",[0,0.3]]]', param="optimizer")
        expect(page.locator("#brushed")).to_contain_text("10 of 15 trials")
        expect(page.locator(".scatter")).to_have_attribute(
            "aria-label", "val_acc against optimizer"
        )
        page.locator(".handle[data-axis=lr]").press("Escape")
        expect(page.locator("#brushed")).to_contain_text("15 of 15 trials")
        page.locator(".handle[data-axis=optimizer]").press("ArrowDown")
        expect(page.locator("#brushed")).to_have_text("5 of 15 trials")
        page.locator(".scatter circle").last.click(force=True)
        page.wait_for_url("**page=trial**")

    def test_importance_is_that_of_the_report(self, visit, printed):
        page = visit(page="parameters", at="last")
        summary = printed("report", "it's", "--at", "last")["summary"]
        shares = [f"{each['name']}{each['share']:.0%}" for each in summary["importance"]]
        assert shares
        expect(page.locator(".shares li")).to_have_text(shares)
        expect(page.locator("#importance")).to_contain_text(summary["importance_sample"])

    def test_an_unknown_direction_has_no_better_end(self, visit):
        page = visit(page="parameters", metric="cost")
        expect(page.locator("#parallel [data-kind=no_direction]")).to_be_visible()
        expect(page.locator(".ramp-key")).to_have_count(0)
        page.get_by_text("Lower is better").click()
        expect(page.locator("#parallel tbody th").first).to_contain_text("elm")

    def test_hostile_names_stay_text(self, visit):
        page = visit("odd", page="parameters", filter=f"'{HOSTILE}' or big")
        expect(page.locator("#parallel thead")).to_contain_text(HOSTILE)
        expect(page.locator("#brushed")).to_have_text("2 of 2 trials")
