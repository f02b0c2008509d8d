"""The report file and the dashboard in Chromium, run by a second pytest with no way out."""

import base64
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import skelly
from skelly.dashboard.export import write_html
from skelly.postprocess.curves import TIME
from skelly.postprocess.plots import PlotRequest, read_plot
from skelly.postprocess.view import View

IS_OFFLINE = "BROWSER_TESTS_OFFLINE" in os.environ
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
SKELLY = [sys.executable, "-m", "skelly"]
HOSTILE = "</script><img src=x onerror=window.ran=1>"
HOSTILE_FILE = "<img src=x onerror=window.ran=1>#?%"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
NAN = math.nan
ROWS = "#trials tr[data-trial]"

if IS_OFFLINE:
    from playwright.sync_api import expect, sync_playwright


@pytest.mark.system
def test_in_real_chromium(offline):
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestInChromium"]
    settings = os.environ | {"BROWSER_TESTS_OFFLINE": "1"}
    done = subprocess.run(
        [*offline, *command], env=settings, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr


def record_study(project):
    """Four trials whose order by name, by rate and by score all differ."""
    ids = {}
    for name, lr, optimizer, loss in [
        ("ash", 0.1, "sgd", 0.9),
        ("birch", 0.0001, "adam", 0.5),
        ("cedar", 0.01, "adam", 0.2),
        ("douglas", 0.001, "sgd", 0.7),
    ]:
        params = {"lr": lr, "optimizer": optimizer, "depth": 3}
        with skelly.trial(project, name=name, params=params) as trial:
            for step in range(5):
                trial.metric(loss=loss + (4 - step) / 10)
        ids[name] = trial.id
    return ids


def record_oddities(project):
    ids = {}
    params = {HOSTILE: HOSTILE, "constructor": 1}
    with (
        contextlib.suppress(RuntimeError),
        skelly.trial(project, name=HOSTILE, tags=[HOSTILE], params=params) as trial,
    ):
        ids["hostile"] = trial.id
        trial.metric({HOSTILE: 1.0, "loss": 2.0})
        trial.debug(HOSTILE)
        for suffix, content in [(".png", PIXEL), (".html", HOSTILE.encode())]:
            file = project.parent / f"{HOSTILE_FILE}{suffix}"
            file.write_bytes(content)
            trial.artifact(file)
        raise RuntimeError(HOSTILE)
    curves = {
        "diverged": [1.0, math.inf, 3.0, math.nan],
        "single": [0.25],
        "spike": [1000.0 if step == 61_803 else 1 + step % 7 / 10 for step in range(100_000)],
    }
    for name, values in curves.items():
        with skelly.trial(project, name=name, params={HOSTILE: name}) as trial:
            for value in values:
                trial.metric(loss=value)
        ids[name] = trial.id
    return ids


def record_nothing(project):
    with skelly.trial(project) as trial:
        pass
    shutil.rmtree(trial.dir)
    return {}


@contextlib.contextmanager
def served(project):
    command = [*SKELLY, "ui", project, "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextlib.contextmanager
def exported(project):
    file = project.with_suffix(".html")
    subprocess.run([*SKELLY, "report", project, "--html", file], check=True)
    yield file.as_uri()


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    recorders = {"study": record_study, "odd": record_oddities, "empty": record_nothing}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKELLY_CACHE_DIR", str(folder / "cache"))
        patch.setenv("SKELLY_SNAPSHOT", "0")
        yield {name: (folder / name, record(folder / name)) for name, record in recorders.items()}


@pytest.fixture(scope="module", params=[exported, served], ids=["file", "live"])
def addresses(request, projects):
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(request.param(path)) for name, (path, _) in projects.items()
        }


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def tab(browser):
    """Open an address. The test fails on any console error, injection or request elsewhere."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(10_000)
    errors, requests, homes = [], [], ["data:", "blob:"]
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def go(address, view=""):
        homes.append(address)
        page.goto(f"{address}#{view}")
        return page

    yield go
    injected = page.evaluate("window.ran || document.querySelector('img[src=x]') !== null")
    page.close()
    assert not injected
    assert not errors
    assert requests
    assert not [url for url in requests if not url.startswith(tuple(homes))]


@pytest.fixture
def visit(tab, addresses, projects):
    """Open a view of a project, as a file or live. `{name}` in the view is that trial's id."""
    return lambda name, view="": tab(addresses[name], view.format(**projects[name][1]))


def names(*words):
    return [re.compile(word) for word in words]


def chart(page):
    return page.locator('.chart[data-metric="loss"]')


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def tick(page, name):
    page.locator(ROWS, has_text=name).get_by_role("checkbox").check()


class Case(NamedTuple):
    """Each seed's rows, and the points to draw by ascending x: (x, y) or (x, y, deviation).

    `numbers` are the seeds, if some repeat. `failed` has the places of trials that raise.
    """

    seeds: list[list[dict]]
    points: list[tuple]
    x: str = "iteration"
    smooth: float = 0
    numbers: tuple = ()
    failed: tuple = ()


def rows(iterations, **columns):
    """None stands for a value that a row lacks."""
    cells = zip(iterations, *columns.values(), strict=True)
    named = (zip(["iteration", *columns], row, strict=True) for row in cells)
    return [{name: value for name, value in row if value is not None} for row in named]


# `skelly plot` computes a curve in Python and the page in JavaScript. Both must draw these.
CURVES = {
    "gaps": Case(
        [rows(range(5), loss=[1, NAN, math.inf, "text", 1e150])],
        [(0, 1), (1, NAN), (2, NAN), (3, NAN), (4, 1e150)],
    ),
    "smoothing starts at the first value and passes over gaps": Case(
        [rows(range(3), loss=[3, NAN, 6])], [(0, 3), (1, NAN), (2, 5)], smooth=0.5
    ),
    "a row that was logged late takes its place before smoothing": Case(
        [rows([0, 2, 1], loss=[3, 11, 6])], [(0, 3), (1, 5), (2, 59 / 7)], smooth=0.5
    ),
    "time starts at the first row": Case(
        [rows([0, 5, 9], loss=[None, 2, 1], other=[0, 0, 0])], [(1, 2), (2, 1)], x="time"
    ),
    "rows of one iteration keep their own times": Case(
        [rows([0, 0, 1], loss=[3, 2, 1])], [(0, 3), (1, 2), (2, 1)], x="time"
    ),
    "an axis is interpolated and never extended": Case(
        [rows(range(5), loss=[9, 8, 7, 6, 5], seen=[None, 10, None, 30, None])],
        [(10, 8), (20, 7), (30, 6)],
        x="seen",
    ),
    "an axis that was logged twice counts as last logged": Case(
        [rows([0, 0, 1], loss=[None, 2, 1], seen=[5, 10, 20])], [(10, 2), (20, 1)], x="seen"
    ),
    "the steps of an epoch are one point, or one gap": Case(
        [rows(range(7), loss=[1, 3, 4, 5, 9, 2, NAN], epoch=[1, 1, 2, 2, 2, 3, 3])],
        [(1, 2), (2, 6), (3, NAN)],
        x="epoch",
    ),
    "iterations may start again in each epoch": Case(
        [rows([0, 1, 0, 1], loss=[8, 6, 4, 2], epoch=[1, 1, 2, 2])], [(1, 7), (2, 3)], x="epoch"
    ),
    "smoothing runs forward in time along an axis that falls": Case(
        [rows(range(2), loss=[3, 6], lr=[0.2, 0.1])], [(0.1, 5), (0.2, 3)], x="lr", smooth=0.5
    ),
    "seeds are interpolated, and a mean ends with the first of them": Case(
        [rows([0, 2, 4], loss=[0, 2, 4]), rows([0, 1, 3], loss=[2, 3, 5])],
        [(0, 1, 2**0.5), (1, 2, 2**0.5), (2, 3, 2**0.5), (3, 4, 2**0.5)],
    ),
    "flat seeds that start and end apart have a flat mean": Case(
        [rows([start, 100 - start], loss=[level] * 2) for start, level in enumerate([1, 4, 7])],
        [(2, 4, 3), (98, 4, 3)],
    ),
    "a mean breaks where one seed does": Case(
        [rows(range(3), loss=[1, NAN, 1]), rows(range(3), loss=[3, 3, 3])],
        [(0, 2, 2**0.5), (1, NAN, NAN), (2, 2, 2**0.5)],
    ),
    "seeds that failed or diverged are left out": Case(
        [rows(range(len(loss)), loss=loss) for loss in ([1, 1], [3, 3], [9], [9, NAN])],
        [(0, 2, 2**0.5), (1, 2, 2**0.5)],
        failed=(2,),
    ),
    "with no better, each seed's longest trial counts": Case(
        [rows(range(len(loss)), loss=loss) for loss in ([9], [1, 1], [3, 3, 3])],
        [(0, 2, 2**0.5), (1, 2, 2**0.5)],
        numbers=(1, 1, 2),
        failed=(0, 1, 2),
    ),
    "repeats of a seed count once": Case(
        [rows([0], loss=[loss]) for loss in (0, 2, 3)], [(0, 2, 2**0.5)], numbers=(1, 1, 2)
    ),
    "a seed with two values at an iteration counts once": Case(
        [rows([0, 0], loss=[1, 3]), rows([0], loss=[4]), rows([0], loss=[6])], [(0, 4, 2)]
    ),
    "seeds are smoothed, then pooled, then averaged": Case(
        [rows(range(2), loss=loss, epoch=[1, 1]) for loss in ([3, 6], [6, 12])],
        [(1, 6, 8**0.5)],
        x="epoch",
        smooth=0.5,
    ),
}


@pytest.fixture(params=CURVES)
def case(request):
    """Record a case's trials in ./proj, with their rows a second apart."""
    case = CURVES[request.param]
    for place, logged in enumerate(case.seeds):
        seed = case.numbers[place] if case.numbers else place
        with contextlib.suppress(MemoryError), skelly.trial("proj", {"seed": seed}) as trial:
            for row in logged:
                skelly.metric(**row)
            if place in case.failed:
                raise MemoryError
        journal = trial.dir / "metrics.jsonl"
        stored = enumerate(map(json.loads, journal.read_text().splitlines()), start=10**9)
        journal.write_text("".join(json.dumps(row | {TIME: at}) + "\n" for at, row in stored))
    for database in Path("proj").glob("skelly.db*"):
        database.unlink()
    return case


def test_the_plot_draws_each_curve(case):
    request = PlotRequest(["loss"], by=["config"], x=case.x, smooth=case.smooth)
    plot = View.read(skelly.Project("proj").index, lambda view: read_plot(view, request))
    [curve] = plot.charts[0].curves
    points = np.column_stack([curve.x, curve.y, *([] if curve.spread is None else [curve.spread])])
    placed = points[~np.isnan(curve.x)]
    np.testing.assert_allclose(placed[placed[:, 0].argsort(kind="stable")], case.points)


@pytest.mark.system
class TestInChromium:
    __test__ = IS_OFFLINE

    def test_the_best_trial_comes_first(self, visit):
        page = visit("study")
        expect(page.locator(ROWS)).to_have_text(names("cedar", "birch", "douglas", "ash"))
        expect(page.locator("#verdict")).to_contain_text("0.2")

    def test_filter_and_sort_are_held_by_the_url(self, visit):
        page = visit("study")
        page.fill("#filter", "adam")
        expect(page.locator(ROWS)).to_have_text(names("cedar", "birch"))
        page.click('#trials th button[data-sort$="lr"]')
        expect(page.locator(ROWS)).to_have_text(names("birch", "cedar"))
        page.reload()
        expect(page.locator(ROWS)).to_have_text(names("birch", "cedar"))
        expect(page.locator("#filter")).to_have_value("adam")
        page.click('#trials th button[data-sort$="lr"]')
        expect(page.locator(ROWS)).to_have_text(names("cedar", "birch"))

    def test_select_and_compare(self, visit):
        page = visit("study")
        expect(chart(page)).to_have_attribute("data-points", "20")
        tick(page, "birch")
        tick(page, "cedar")
        expect(chart(page)).to_have_attribute("data-points", "10")
        page.reload()
        page.click("#compare")
        expect(card(page, "Parameters").locator("tbody tr")).to_have_count(3)
        expect(card(page, "Parameters").locator(".differs th")).to_have_text(["lr"])
        expect(card(page, "Metrics")).to_contain_text(re.compile(r"\+0.3 worse|-0.3 better"))
        expect(chart(page)).to_have_attribute("data-points", "10")
        page.select_option("#compare-a", label="ash")
        expect(card(page, "Parameters").locator(".differs th")).to_have_text(["lr", "optimizer"])

    def test_dragging_on_an_axis_keeps_a_range(self, visit):
        page = visit("study", "page=parameters")
        expect(page.locator(".parallel")).to_contain_text("lr (log)")
        expect(page.locator("#brushed")).to_have_text("4 of 4 trials")
        box = page.locator('[data-axis="lr"]').bounding_box()
        page.mouse.move(box["x"] + 10, box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + 10, box["y"] + 1)
        page.mouse.up()
        page.wait_for_url(re.compile("brush"))
        page.reload()
        listed = card(page, "Parameters and loss").locator("tbody th")
        expect(listed).to_have_text(["cedar", "ash"])
        listed.get_by_text("ash").click()
        expect(card(page, "Parameters")).to_contain_text("sgd")

    def test_the_keyboard_keeps_a_range_and_its_focus(self, visit):
        page = visit("study", "page=parameters")
        axis = page.locator('[data-axis="optimizer"]')
        axis.press("ArrowUp")
        expect(page.locator("#brushed")).to_have_text("2 of 4 trials")
        expect(axis).to_be_focused()
        axis.press("Escape")
        expect(page.locator("#brushed")).to_have_text("4 of 4 trials")

    def test_a_dot_leads_to_its_trial(self, visit):
        page = visit("study", "page=parameters")
        page.select_option("#parameter", "optimizer")
        expect(page.locator(".scatter")).to_have_attribute("aria-label", "loss against optimizer")
        page.locator(".scatter a", has_text="douglas").click()
        expect(page.get_by_role("heading", name="douglas")).to_be_visible()

    def test_hostile_text_stays_text(self, visit):
        expect(visit("odd", "metric=loss").locator("#trials")).to_contain_text(HOSTILE)
        page = visit("odd", "page=parameters&metric=loss")
        expect(card(page, "Parameters and loss").locator("thead")).to_contain_text(HOSTILE)
        visit("odd", "page=compare&a={hostile}&b={diverged}")
        expect(card(page, "Parameters").locator(".differs th")).to_have_text(
            [HOSTILE, "constructor"]
        )
        visit("odd", "page=trial&trial={hostile}")
        for title in ["What ended it", "Parameters", "Metrics", "Log"]:
            expect(card(page, title)).to_contain_text(HOSTILE)
        expect(card(page, "Artifacts")).to_contain_text(f"{HOSTILE_FILE}.html")
        image = page.get_by_alt_text(f"{HOSTILE_FILE}.png")
        image.scroll_into_view_if_needed()
        expect(image).to_have_js_property("naturalWidth", 1)

    def test_nan_is_shown_and_not_drawn(self, visit):
        page = visit("odd", "page=trial&trial={diverged}")
        expect(card(page, "Metrics")).to_contain_text("NaN")
        expect(chart(page)).to_have_attribute("data-max", "3")

    @pytest.mark.parametrize(("name", "peak"), [("single", "0.25"), ("spike", "1000")])
    def test_one_point_is_visible(self, visit, name, peak):
        page = visit("odd", f"page=trial&trial={{{name}}}")
        expect(chart(page)).to_have_attribute("data-max", peak)
        assert int(chart(page).get_attribute("data-points")) < 10_000
        # The grid and the labels are grey, and the rest of the spike's curve lies at the foot.
        page.wait_for_timeout(100)
        coloured = """canvas => {
            const top = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height * 0.6);
            return top.data.some((_, at) => at % 4 === 3 && top.data[at] > 100 &&
                Math.max(...top.data.slice(at - 3, at)) - Math.min(...top.data.slice(at - 3, at)) > 60);
        }"""  # noqa: E501
        assert chart(page).locator("canvas").evaluate(coloured)

    def test_the_page_draws_each_curve(self, tab, case):
        address = write_html(skelly.Project("proj"), "report.html").as_uri()
        axis = TIME if case.x == "time" else case.x
        page = tab(address, f"seeds=mean&x={axis}&smooth={case.smooth}")
        expect(chart(page)).to_have_attribute("data-points", re.compile(r"\d"))
        line = page.evaluate("""() => new Promise((resolve, reject) => {
            setTimeout(reject, 10_000, "nothing was painted");
            Skelly.paint = (plot, [line]) =>
                plot.root.closest(".chart").dataset.metric === "loss" && resolve(line);
            Skelly.refreshCurves();
        })""")
        x, y = (np.array(line[name], float) for name in ("x", "y"))
        spread = [np.array(line["high"], float) - y] if "high" in line else []
        np.testing.assert_allclose(np.column_stack([x, y, *spread]), case.points)

    def test_means_name_their_code_where_it_differs(self, tab, script, python):
        for loss in (1, 2):
            body = f"with skelly.trial(params={{'seed': seed}}): skelly.metric(loss={loss})"
            python(script(f"import skelly\nfor seed in (1, 2):\n    {body}\n"))
        project = skelly.Project("proj")
        page = tab(write_html(project, "report.html").as_uri(), "seeds=mean")
        expect(chart(page)).to_have_attribute("data-points", re.compile(r"\d"))
        labels = page.evaluate("""() => new Promise((resolve, reject) => {
            setTimeout(reject, 10_000, "nothing was painted");
            Skelly.paint = (plot, lines) => resolve(lines.map((line) => line.label));
            Skelly.refreshCurves();
        })""")
        assert set(labels) == {f"code {code} (n=2)" for code in project.trials()["code"]}

    def test_no_page_is_wider_than_a_phone(self, visit):
        for view, last_drawn in [
            ("metric=loss", ".chart canvas"),
            ("page=parameters&metric=loss", ".scatter"),
            ("page=trial&trial={hostile}", "[data-part=provenance] table"),
            ("page=compare&a={hostile}&b={single}", "#compare-a"),
        ]:
            page = visit("odd", view)
            page.set_viewport_size({"width": 375, "height": 700})
            page.reload()
            page.wait_for_selector(last_drawn)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, view

    def test_an_empty_project_says_how_to_begin(self, visit):
        expect(visit("empty").locator(".empty")).to_contain_text("skelly")

    def test_a_link_to_a_missing_trial_leads_back(self, visit):
        page = visit("study", "page=trial&trial=gone")
        page.get_by_text("Choose one from the table").click()
        expect(page.locator(ROWS)).to_have_count(4)

    def test_the_dashboard_shows_changed_code_and_checkpoints(self, tab, script, python):
        source = """
            import skelly
            with skelly.trial("proj") as trial:  # {}
                trial.metric(iteration=7, loss=1.0)
                trial.note("<b>lr</b> too high")
                trial.alert("<i>Spike</i>")
                (trial.dir / "weights.bin").write_bytes(b"0")
                trial.save_checkpoint(trial.dir / "weights.bin", iteration=7, monitor="loss")
        """
        for comment in ["before", HOSTILE]:
            python(script(source.format(comment)), check=True)
        a, b = sorted(folder.name for folder in Path("proj/trials").iterdir())
        with served(Path("proj")) as address:
            page = tab(address, f"page=compare&a={a}&b={b}")
            expect(page.locator(".diff-removed").last).to_contain_text("# before")
            expect(page.locator(".diff-added").last).to_contain_text(HOSTILE)
            page.get_by_role("link", name="Open").first.click()
            expect(card(page, "Checkpoints")).to_contain_text("weights.bin")
            expect(card(page, "Notes")).to_contain_text("<b>lr</b> too high")
            expect(card(page, "Alerts")).to_contain_text("[warn] <i>Spike</i> (iteration 7)")
            expect(card(page, "Provenance")).to_contain_text("train.py")
            page.goto("about:blank")  # Or it would poll a server that has gone.

    def test_a_running_trial_grows_within_three_seconds(self, tab):
        with skelly.trial("proj") as trial, served(Path("proj")) as address:
            trial.metric(loss=1.0)
            for rows, view in enumerate(["", f"page=trial&trial={trial.id}"], start=1):
                page = tab(address, view)
                expect(chart(page)).to_have_attribute("data-points", str(rows))
                trial.debug(f"after row {rows}")
                trial.metric(loss=0.5)
                expect(chart(page)).to_have_attribute("data-points", str(rows + 1), timeout=3000)
            expect(card(page, "Log")).to_contain_text("after row 2")
            page.goto("about:blank")
