"""The workspace and the table of trials, live and as a report file."""

import contextlib
import json
import math
import re
import shutil
from urllib.parse import urlencode

import pytest
from pages import HOSTILE, bring_into_view, served
from playwright.sync_api import expect

import skelly
from skelly.dashboard import export
from skelly.folder.record import Attempt, Record
from skelly.postprocess.findings import Question

pytestmark = pytest.mark.system

NAMES = "#trials [data-trial] .name"
LONG = "gpt2-small-openwebtext-warmup2000-{}-cosine-decay-batch512-bf16-seed{}"


def record_study(project):
    """Four trials whose order by name, by rate and by score all differ."""
    for name, lr, optimizer, loss in [
        ("ash", 0.1, "sgd", 0.9),
        ("birch", 0.0001, "adam", 0.5),
        ("cedar", 0.01, "adam", 0.2),
        ("douglas", 0.001, "sgd", 0.7),
    ]:
        with skelly.trial(project, {"lr": lr, "optimizer": optimizer}, name=name) as trial:
            for step in range(5):
                trial.metric(loss=loss + (4 - step) / 10, cost=step * lr)


def record_seeds(project):
    for layers in ([64, 64], [128]):
        for lr in (0.1, 0.01):
            for seed in range(3):
                params, tags = {"layers": layers, "lr": lr, "seed": seed}, ["paper"] * (lr == 0.1)
                with (
                    contextlib.suppress(MemoryError),
                    skelly.trial(project, params, tags=tags) as trial,
                ):
                    trial.metric(loss=lr + len(layers) + seed / 7, acc=lr * len(layers) + seed / 9)
                    if (lr, seed, layers) == (0.1, 2, [128]):
                        raise MemoryError


def record_wide(project):
    for seed in range(2):
        with skelly.trial(project, {"seed": seed}) as trial:
            for step in range(3):
                norms = {f"grad/layer.{n}/{part}": n + step for n in range(150) for part in "qkv"}
                trial.metric(norms | {"train/loss": 3 - step + seed, "val/loss": 4 - step})
            trial.metric({"val/sample": "some text"})
    with skelly.trial(project, name="narrow") as trial:
        trial.metric({"val/loss": 9.0})


def record_oddities(project):
    params = {HOSTILE: HOSTILE, "constructor": 1, "__proto__": 2, "big": 2**53 + 1}
    with skelly.trial(project, params, name=HOSTILE, tags=[HOSTILE]) as trial:
        trial.metric({HOSTILE: 1.0, "__proto__": 1.0, "acc": 0.99996})
    with skelly.trial(project, {"big": 2**53}, name="diverged") as trial:
        trial.metric(acc=0.9, loss=1.0)
        trial.metric(acc=0.1, loss=math.nan)
    with skelly.trial(project, name="parent") as parent:
        parent.metric(iteration=3, acc=0.5)
        (parent.dir / "weights.bin").write_bytes(b"0")
        parent.save_checkpoint(parent.dir / "weights.bin", iteration=3)
    with skelly.trial(project, name="child", fork=f"{parent.id}@3") as trial:
        trial.restore_checkpoint(lambda path: None)
        trial.metric(acc=0.6)
    for optimizer in ("adam", "sgd"):
        for seed in range(2):
            params = {f"setting_{n}": seed for n in range(20)}
            with skelly.trial(project, params, name=LONG.format(optimizer, seed)) as trial:
                trial.metric(acc=0.2)


def record_many(project):
    for number in range(1500):
        attempt = Attempt.new(1, None)
        attempt.status = "completed"
        record = Record.new(attempt)
        record.params = {"number": number}
        folder = project / "trials" / record.id
        folder.mkdir(parents=True)
        (folder / "trial.json").write_bytes(record.encode())
        row = {"iteration": 0, "logged_at": 1.7e9, "values": {"loss": number}}
        (folder / "metrics.jsonl").write_text(json.dumps(row) + "\n")


def record_silent(project):
    with skelly.trial(project) as trial:
        return trial.dir


def record_empty(project):
    shutil.rmtree(record_silent(project))


@pytest.fixture(scope="module")
def address_of(folder, opened):
    """Record and open a project when a test first asks for it."""
    addresses = {}
    with contextlib.ExitStack() as stack:

        def address(record):
            project = folder / record.__name__
            if not project.exists():
                record(project)
            if record not in addresses:
                addresses[record] = stack.enter_context(opened(project))
            return addresses[record]

        yield address


@pytest.fixture
def visit(tab, address_of):
    expect.set_options(timeout=15_000)
    return lambda record, **view: tab(address_of(record), urlencode(view))


def kind(page, name):
    return page.locator(f'[data-kind="{name}"]')


def section(page, key):
    return page.locator(f'[data-section="{key}"]')


def fold(page, key):
    return section(page, key).locator("> h2 button")


def expect_charts(place, names):
    charts = place.locator(".chart")
    expect(charts).to_have_count(len(names))
    for at, name in enumerate(names):
        expect(charts.nth(at)).to_have_attribute("data-metric", name)


def choose(page, menu, *values):
    page.click(menu)
    for value in values:
        page.get_by_role("combobox", name="Search").fill(value.rpartition(":")[2])
        page.click(f'[role=option][data-value="{value}"]')
    if page.get_by_role("listbox").count():
        page.keyboard.press("Escape")


def tick(page, name):
    page.get_by_role("checkbox", name=f"Select {name}", exact=True).check()


@pytest.mark.parametrize("where", ["overview", "trials"])
def test_links_of_the_released_dashboard_open_their_order(visit, where):
    for view, order in [
        ({}, "cedar birch douglas ash"),
        ({"metric": "loss", "mode": "max"}, "ash douglas birch cedar"),
        ({"sort": "lr", "order": "asc"}, "birch douglas cedar ash"),
        ({"sort": "name", "order": "desc"}, "douglas cedar birch ash"),
        ({"sort": "cost", "order": "desc"}, "ash cedar douglas birch"),
        ({"filter": "lr < 0.05 and optimizer == sgd"}, "douglas"),
        ({"filter": "adam", "sort": "loss", "order": "desc"}, "birch cedar"),
    ]:
        expect(visit(record_study, page=where, **view).locator(NAMES)).to_have_text(order.split())


def test_filter_and_sort_are_held_by_the_address(visit):
    page = visit(record_study, page="trials")
    page.fill("#filter", "adam")
    expect(page.locator(NAMES)).to_have_text(["cedar", "birch"])
    page.click('[data-sort="param:lr"]')
    expect(page.locator(NAMES)).to_have_text(["birch", "cedar"])
    page.reload()
    expect(page.locator(NAMES)).to_have_text(["birch", "cedar"])
    page.click('[data-sort="param:lr"]')
    expect(page.locator(NAMES)).to_have_text(["cedar", "birch"])


def test_a_bad_filter_leaves_the_last_good_view_marked(visit):
    page = visit(record_study, filter="lr < 0.005")
    expect(page.locator(NAMES)).to_have_text(["birch", "douglas"])
    page.fill("#filter", "nothing < 0.005")
    expect(page.locator(".filter-box")).to_contain_text("lr < 0.005")
    expect(page.locator("#trial-list")).to_have_class(re.compile("stale"))
    expect(page.locator("#filter-error")).to_contain_text("nothing")
    expect(page.locator(NAMES)).to_have_text(["birch", "douglas"])


def test_a_metric_of_unknown_direction_ranks_once_one_is_chosen(visit):
    page = visit(record_study)
    choose(page, "#metric", "cost")
    expect(page.locator("#ranking-notice")).to_have_attribute("data-kind", "no_direction")
    expect(page.locator(NAMES)).to_have_text(["douglas", "cedar", "birch", "ash"])
    expect(page.locator("#verdict")).to_have_count(0)
    page.get_by_role("button", name="Highest is best").click()
    expect(page.locator(NAMES)).to_have_text(["ash", "cedar", "douglas", "birch"])


def test_a_link_to_a_missing_metric_ranks_by_no_other(visit):
    page = visit(record_study, metric="gone", mode="min")
    expect(page.locator("#ranking-notice")).to_have_attribute("data-kind", "unknown_name")
    expect(page.locator(NAMES)).to_have_text(["douglas", "cedar", "birch", "ash"])
    expect(page.locator("#trials .score")).to_have_count(0)
    page.get_by_role("button", name="Rank as usual").click()
    expect(page.locator(NAMES).first).to_have_text("cedar")


def test_the_selection_is_drawn_keeps_its_colours_and_leads_to_compare(visit):
    page = visit(record_study)
    swatch = page.locator("[data-trial]", has_text="birch").locator(".swatch")
    color = swatch.evaluate("swatch => getComputedStyle(swatch).backgroundColor")
    tick(page, "birch")
    tick(page, "ash")
    expect(page.locator("[data-drawn] .name")).to_have_text(["birch", "ash"])
    expect(swatch).to_have_css("background-color", color)
    page.reload()
    expect(page.locator('.chart[data-metric="loss"]')).to_have_attribute("data-points", "10")
    page.click("#compare")
    expect(page).to_have_url(re.compile("page=compare&a=[^&]+&b="))
    page.go_back()
    page.locator("#header").get_by_role("link", name="Compare").click()
    expect(page.locator("#compare-a")).to_have_text("birch")
    page.go_back()
    page.click("#select-all")
    expect(page.locator("#trials input:checked")).to_have_count(0)
    page.click("#select-all")
    expect(page.locator("#trials input:checked")).to_have_count(4)


def test_a_slash_in_a_menu_is_part_of_the_search(visit):
    page = visit(record_wide)
    page.click("#metric")
    page.keyboard.type("train/lo")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(["train/loss"])
    page.keyboard.press("Enter")
    expect(page.locator("#metric")).to_have_text("train/loss")
    expect(page.locator("#metric")).to_be_focused()
    page.focus("#mode")
    page.keyboard.press("/")
    expect(page.locator("#mode")).to_be_focused()


def test_groups_have_the_means_of_the_summary(visit, folder):
    for view, by in [
        ({"seeds": "mean"}, None),
        ({"group": "lr"}, ["lr"]),
        ({"group": '["layers", "tags"]'}, ["layers", "tags"]),
        ({"group": "layers", "filter": "seed > 0", "metric": "loss"}, ["layers"]),
    ]:
        page = visit(record_seeds, **{"metric": "acc"} | view)
        project = skelly.Project(folder / "record_seeds")
        summary = project.summary(view.get("metric", "acc"), by=by, where=view.get("filter"))
        scores = page.locator("[data-group] .score")
        expect(scores).to_have_text([f"{mean:#.4g}" for mean in summary["mean"]])
        for at, row in enumerate(summary.to_dict("records")):
            mean, std, n = re.findall(r"[\d.]+", scores.nth(at).get_attribute("title"))
            expected = row["mean"], row["std"], row["n"]
            assert (float(mean), float(std), int(n)) == pytest.approx(expected)


def test_the_tables_heading_says_what_a_groups_score_is(visit):
    page = visit(record_seeds, page="trials", group="config", metric="acc")
    expect(page.locator("th.held-score")).to_contain_text("groups: mean last")


def test_a_group_says_what_it_pools_and_opens(visit):
    page = visit(record_seeds, seeds="mean", metric="acc")
    expect(page.locator("[data-group]").first).to_have_attribute(
        "data-group", "layers=[64, 64] lr=0.1"
    )
    expect(kind(page, "pooled")).to_have_count(0)
    choose(page, "#group", "tags")
    expect(page.locator("[data-group] .name")).to_have_text(["paper", "no tags"])
    expect(page.locator("#trials").locator(kind(page, "pooled"))).to_have_text(["pools layers"] * 2)
    expect(page.locator("[data-group]").first).to_contain_text("1 failed")
    page.locator("[data-group] .name").first.click()
    page.reload()
    expect(page.locator(NAMES)).to_have_count(6)
    tick(page, "no tags")
    expect(page.locator("[data-drawn] .name")).to_have_text(["no tags"])
    expect(kind(visit(record_seeds, group="nothing"), "bad-group")).to_be_visible()


def test_versions_of_the_code_are_groups_of_their_own(tab, opened, script, python):
    for loss in (1, 2):
        body = f"with skelly.trial('proj', {{'seed': seed}}): skelly.metric(loss={loss})"
        python(script(f"import skelly\nfor seed in (1, 2):\n    {body}\n"))
    project = skelly.Project("proj")
    labels = [f"code {code}" for code in project.trials()["code"].unique()]
    with opened(project.index.project.path) as address:
        for view in ("seeds=mean", "group=code"):
            page = tab(address, view)
            expect(page.locator("[data-group] .name")).to_have_text(labels)
        page.goto("about:blank")


def test_every_one_of_hundreds_of_metrics_can_be_reached(visit):
    page = visit(record_wide)
    expect_charts(section(page, "leading"), ["val/loss", "train/loss"])
    expect(fold(page, "grad/")).to_have_attribute("aria-expanded", "false")
    expect(section(page, "val/").locator(".media-panel")).to_have_count(1)
    fold(page, "grad/").click()
    layers = section(page, "grad/").locator(".section > h2 span")
    expect(layers).to_have_text([f"layer.{n}" for n in range(30)])
    page.get_by_label("Page of sections").fill("5")
    page.keyboard.press("Enter")
    fold(page, "grad/layer.149/").click()
    fold(page, "val/").click()
    page.reload()
    expect_charts(section(page, "grad/layer.149/"), [f"grad/layer.149/{part}" for part in "kqv"])
    expect_charts(section(page, "val/"), [])
    last = page.locator('.chart[data-metric="grad/layer.149/v"]')
    bring_into_view(last)
    expect(last).to_have_attribute("data-points", "6")
    expect(page.locator("#trials")).to_be_in_viewport()
    expect(page.locator("#search")).to_be_in_viewport()


def test_search_finds_charts_and_text_even_in_a_folded_section(visit):
    page = visit(record_wide, folds='["shut:val/", "shut:"]')
    for search, names in [
        ("loss", ["val/loss", "train/loss"]),
        ("layer.149 -k", ["grad/layer.149/q", "grad/layer.149/v"]),
        ("grad/*.12/q", ["grad/layer.12/q"]),
        (r"/\.(9|10)/k/", ["grad/layer.9/k", "grad/layer.10/k"]),
        ("sample", []),
    ]:
        page.fill("#search", search)
        expect_charts(page, names)
    expect(page.locator(".media-panel")).to_have_count(1)
    page.fill("#search", "/(/")
    expect(kind(page, "bad-search")).to_be_visible()
    page.fill("#search", "nothing")
    page.reload()
    expect(kind(page, "no-match")).to_be_visible()


def test_a_trials_page_has_only_its_own_metrics(visit):
    page = visit(record_wide)
    page.locator(NAMES, has_text="narrow").click()
    expect_charts(page.locator(".metric-sections"), ["val/loss"])


def test_charts_are_built_enlarged_and_pinned(visit, tab, address_of):
    page = visit(record_wide)
    page.get_by_label("Enlarge val/loss").first.click()
    dialog = page.get_by_role("dialog")
    choose(page, "#chart-metrics", "train/loss")
    page.reload()
    expect_charts(dialog, ["val/loss, train/loss"])
    dialog.get_by_label("Pin ").click()
    page.keyboard.press("Escape")
    page.fill("#search", "layer.7/")
    page.get_by_label("Pin grad/layer.7/q").click()
    page.click("#new-chart")
    dialog.get_by_label("Pin ").click()
    together = ", ".join(f"grad/layer.7/{part}" for part in "kqv")
    page.goto("about:blank")
    tab(address_of(record_wide))
    expect_charts(section(page, "pinned"), ["val/loss, train/loss", "grad/layer.7/q", together])
    section(page, "pinned").get_by_label("Pin grad/layer.7/q").click()
    expect_charts(section(page, "pinned"), ["val/loss, train/loss", together])
    visit(record_wide, pins='["gone", {"search": "grad"}, "val/sample"]')
    expect(kind(page, "missing-metric")).to_contain_text("gone")
    expect(kind(page, "too-many")).to_be_visible()
    expect(section(page, "pinned").locator(".media-panel")).to_have_count(1)


def test_columns_are_chosen_and_come_back(visit, tab, address_of):
    page = visit(record_study, page="trials")
    choose(page, "#columns", "mean:cost", "param:optimizer")
    means = page.locator('[data-column="mean:cost"]')
    expect(means).to_have_text(["0.02000", "0.0002000", "0.002000", "0.2000"])
    page.goto("about:blank")
    tab(address_of(record_study)).get_by_role("link", name="Trials").click()
    expect(means).to_have_count(4)
    expect(page.locator('[data-column="param:optimizer"]')).to_have_count(0)
    expect(
        kind(visit(record_study, page="trials", columns='["last:x"]'), "bad-column")
    ).to_be_visible()


@pytest.mark.parametrize("where", ["overview", "trials"])
def test_rows_tell_the_truth_about_odd_trials(visit, where):
    page = visit(record_oddities, page=where, metric="acc")
    rows = page.locator("#trials [data-trial]")
    expect(rows.first.locator(".score")).to_have_text("0.99996")
    expect(rows.first.locator(".tag")).to_have_text(HOSTILE)
    expect(rows.first).to_contain_text("9007199254740993")
    expect(rows.nth(1).locator(kind(page, "diverged"))).to_be_visible()
    expect(rows.nth(1).locator(".alert-mark")).to_be_visible()
    expect(rows.nth(2)).to_contain_text("parent at 3")
    long = page.locator(NAMES, has_text="gpt2")
    assert len(set(long.all_inner_texts())) == 4
    assert long.evaluate_all("names => names.every(n => n.scrollWidth <= n.clientWidth)")


def test_hostile_names_stay_text(visit):
    for name in (HOSTILE, "__proto__"):
        view = {"metric": name, "mode": "max", "group": name, "sort": name, "pins": name}
        page = visit(record_oddities, **view, chart=name)
        expect(page.get_by_role("dialog").locator(".chart")).to_have_attribute("data-metric", name)
        expect(page.locator("[data-group]")).to_have_count(2)
        expect(visit(record_oddities, **view, page="trials").locator("thead")).to_contain_text(
            "__proto__"
        )


@pytest.mark.parametrize("width", [1280, 375])
def test_the_name_and_the_score_stay_in_a_wide_table(visit, width):
    page = visit(record_oddities, page="trials", metric="acc")
    page.set_viewport_size({"width": width, "height": 700})
    page.reload()
    assert page.locator("#trial-table").evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)")
    for part in (".name", ".score", '[data-column="trial:started_at"]'):
        expect(page.locator(f"[data-trial] {part}").first).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_a_phone_the_trials_fold_away(visit):
    page = visit(record_oddities, metric="acc")
    page.set_viewport_size({"width": 375, "height": 700})
    expect(page.locator(".chart").first).to_be_visible()
    expect(page.locator("#trials")).to_be_hidden()
    page.get_by_role("button", name="Trials (8)").click()
    expect(page.locator(NAMES).first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_only_the_rows_in_view_exist_and_back_keeps_the_place(visit):
    for where, box in [("overview", "#trial-list"), ("trials", "#trial-table")]:
        page = visit(record_many, page=where)
        page.locator(box).evaluate("box => box.scrollTop = box.scrollHeight")
        scores = page.locator("#trials .score")
        expect(scores.last).to_have_text("1499")
        assert scores.count() < 60
        page.locator(NAMES).last.click()
        expect(page.locator(box)).to_have_count(0)
        page.go_back()
        expect(scores.last).to_have_text("1499")
    page.click("#select-all")
    expect(kind(page, "undrawn")).to_be_visible()
    assert len(page.url) < 500


def test_projects_with_nothing_to_draw_say_how_to_begin(visit):
    expect(kind(visit(record_empty), "no-trials")).to_contain_text("skelly.trial")
    page = visit(record_silent)
    expect(kind(page, "no-metrics")).to_contain_text("skelly.metric")
    expect(page.locator(NAMES)).to_have_count(1)


def test_a_small_file_says_which_columns_it_lacks(tab, monkeypatch, tmp_path):
    record_wide(tmp_path / "proj")
    monkeypatch.setattr(export, "_DATA_BYTES", 50_000)
    file = export.write_html(skelly.Project(tmp_path / "proj"), tmp_path / "a.html", Question())
    name = "grad/layer.149/v"
    page = tab(file.as_uri(), urlencode({"page": "trials", "columns": f'["last:{name}"]'}))
    expect(page.locator(".trial-table").locator(kind(page, "left-out"))).to_contain_text(name)
    tab(file.as_uri(), urlencode({"metric": name, "mode": "min", "search": name}))
    expect(page.locator("#ranking-notice")).to_have_attribute("data-kind", "left_out")
    expect_charts(page, [name])


def test_the_list_follows_trials_that_start_improve_and_go(tab, tmp_path):
    record_study(tmp_path / "proj")
    with served(tmp_path / "proj") as address:
        page = tab(address, "page=trials")
        expect(page.locator(NAMES)).to_have_count(4)
        with skelly.trial(tmp_path / "proj", name="elm") as trial:
            trial.metric(loss=5.0, cost=7)
            expect(page.locator(NAMES).last).to_have_text("elm", timeout=15_000)
            trial.metric(loss=0.1, cost=8)
            expect(page.locator(NAMES).first).to_have_text("elm", timeout=15_000)
            expect(page.locator('[data-column="last:cost"]').first).to_have_text("8")
        shutil.rmtree(trial.dir)
        expect(page.locator(NAMES)).to_have_count(4, timeout=15_000)
        page.goto("about:blank")
