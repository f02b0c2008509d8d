"""A chart's numbers, held to pandas and to the table of cases, and how it is worked."""

import json
import math
import re
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from curve_cases import CURVES, record
from pages import HOSTILE, bring_into_view, exported, served
from playwright.sync_api import expect

import skelly
from skelly.dashboard.export import write_html

pytestmark = pytest.mark.system

LENGTH, EPOCH, SPIKE, ALERT, FORK = 100_000, 10_000, 61_803, 70_000, 40_000
GAP = range(30_000, 30_007)
TABLE = """() => [...document.querySelectorAll(".readout tr")].map(
    (row) => [...row.cells].map((cell) => cell.textContent))"""


def train(trial, seed, steps):
    """Validation has rows of its own, and counts its iterations in epochs."""
    random = np.random.default_rng(seed)
    rewards, noise = random.random(LENGTH) < 0.05, random.normal(0, 0.1, LENGTH)
    for step in steps:
        loss = 1 + seed + math.exp(-step / 2e4) + noise[step]
        if seed == 0:
            loss = 1000.0 if step == SPIKE else math.nan if step in GAP else loss
        trial.metric(iteration=step, loss=loss, reward=int(rewards[step]), epoch=step // EPOCH)
        if step % EPOCH == EPOCH - 1:
            trial.metric(iteration=step // EPOCH, val_loss=seed + 2 + noise[step])
        if (seed, step) == (0, ALERT):
            skelly.alert(HOSTILE, level="warn")
        if (seed, step) == (0, FORK):
            (weights := trial.dir / "weights.bin").write_bytes(b"0")
            trial.save_checkpoint(weights, iteration=step)


@pytest.fixture(scope="module")
def long(folder):
    """Three seeds and a fork of the first: the project, and each one's rows by its name."""
    project, ids = folder / "long", {}
    for seed, name in enumerate(["ash", "birch", "cedar"]):
        with skelly.trial(project, {"lr": 0.1, "seed": seed}, name=name) as trial:
            train(trial, seed, range(LENGTH))
            trial.metric(iteration=LENGTH + seed, test_acc=0.99996 - seed / 10)
        ids[name] = trial.id
    with skelly.trial(project, {"lr": 0.01}, name="twig", fork=ids["ash"]) as trial:
        train(trial, 5, range(skelly.restore_checkpoint(lambda path: None), 60_000))
    ids["twig"] = trial.id
    rows = skelly.Project(project).metrics()
    return project, ids, {name: rows[rows.trial_id == key] for name, key in ids.items()}


@pytest.fixture(scope="module")
def live(long):
    with served(long[0]) as address:
        yield address


@pytest.fixture(scope="module")
def file(long):
    with exported(long[0]) as address:
        yield address


@pytest.fixture(params=["live", "file"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def show(tab, long):
    """Open the overview with some trials chosen, and return the chart of a metric."""

    def go(address, metric, trials=("ash", "birch", "cedar"), **view):
        selected = ",".join(long[1][name] for name in trials)
        return chart(tab(address, urlencode({"selected": selected, **view})), metric)

    return go


def chart(page, metric):
    found = page.locator(f".chart[data-metric={json.dumps(metric)}]").last
    bring_into_view(found)
    expect(found).to_have_attribute("data-points", re.compile(r"\d"), timeout=30_000)
    return settled(found)


def settled(found):
    expect(found).to_have_attribute("aria-busy", "false", timeout=30_000)
    return found


def note(found, kind):
    return found.locator(f".chart-note [data-kind={kind}]")


def number(text):
    return math.nan if text in ("", "NaN or ∞") else float(text.replace(",", "").lstrip("≈"))


def table(page, axis):
    """Return the read-out's numbers by line, with each one's range of x as `first` and `last`."""
    (where, *names), *rows = page.evaluate(TABLE)
    lines = {}
    for label, *cells in rows:
        texts = dict(zip(names, cells, strict=True))
        ends = (where.removeprefix(f"{axis} ") or texts.pop(axis)).split(" to ")
        texts |= {"first": ends[0], "last": ends[-1]}
        lines[label] = {name: number(text) for name, text in texts.items()}
    return lines


def place(found, share):
    found.scroll_into_view_if_needed()
    box = found.locator(".u-over").bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def read(found, share, axis="iteration"):
    """Point at a share of the way along a chart."""
    found.page.mouse.move(0, 0)
    expect(found.locator(".readout")).to_have_count(0)
    # Scrolling puts the read-out away, and is reported a frame late.
    place(found, share)
    found.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    found.page.mouse.move(*place(found, share))
    expect(found.locator(".readout")).to_be_visible()
    expect(found.page.locator(".readout")).to_have_count(1)
    return table(found.page, axis)


def walk(found, count, axis):
    """Step through a chart's first points by keyboard."""
    axes = found.locator(".chart-axes")
    axes.focus()
    found.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    for key in ["Home", *["ArrowRight"] * (count - 1)]:
        axes.press(key)
        yield table(found.page, axis)


def drag(found, start, end):
    found.page.mouse.move(*place(found, start))
    found.page.mouse.down()
    found.page.mouse.move(*place(found, end), steps=2)
    found.page.mouse.up()


def by_iteration(rows, metric):
    return rows[rows.epoch.notna()].set_index("iteration")[metric]


def smooth(values, weight):
    return values.ewm(alpha=1 - weight, ignore_na=True).mean().where(values.notna())


def inside(values, line):
    return values[(values.index >= line["first"]) & (values.index <= line["last"])]


def check(line, values, weight=0):
    """Every number of a row of the read-out is pandas' for the range that it names."""
    part = inside(values, line)
    expected = {"mean": part.mean(), "values": part.count()}
    expected |= {"lowest": part.min(), "highest": part.max()}
    expected |= {"smoothed": inside(smooth(values, weight), line).mean()} if weight else {}
    assert line == pytest.approx(expected | {k: line[k] for k in ("first", "last")}, rel=1e-5)


def test_a_rare_reward_reads_as_its_mean(either, show, long):
    found = show(either, "reward")
    for share in (0.003, 0.5, 0.997):
        lines = read(found, share)
        assert set(lines) == {"ash", "birch", "cedar"}
        for name, line in lines.items():
            check(line, by_iteration(long[2][name], "reward"))
            assert line["mean"] < 0.15
    expect(note(found, "thinned")).to_be_visible()


@pytest.mark.parametrize("metric", ["reward", "loss"])
def test_smoothing_is_of_every_value(live, show, long, metric):
    found = show(live, metric, smooth=0.99)
    for share in (0.001, 0.303, SPIKE / LENGTH):
        for name, line in read(found, share).items():
            check(line, by_iteration(long[2][name], metric), 0.99)


def test_a_file_smooths_a_thinned_curve_roughly_and_says_so(file, show, long):
    found = show(file, "reward", smooth=0.999)
    expect(note(found, "approximate")).to_be_visible()
    for name, line in read(found, 0.5).items():
        exact = inside(smooth(by_iteration(long[2][name], "reward"), 0.999), line).mean()
        assert line["smoothed"] == pytest.approx(exact, abs=0.003)
    expect(found.locator(".readout")).to_contain_text("≈")


def test_a_mean_over_seeds_is_of_every_value(live, show, long):
    found = show(live, "reward", seeds="mean", smooth=0.9)
    raw = pd.DataFrame({n: by_iteration(long[2][n], "reward") for n in ("ash", "birch", "cedar")})
    [line] = read(found, 0.7).values()
    part, smoothed = inside(raw, line), inside(smooth(raw, 0.9), line)
    means = part.mean(axis=1)
    expected = {"first": line["first"], "last": line["last"], "seeds": 3, "points": len(part)}
    expected |= {"mean": means.mean(), "lowest": means.min(), "highest": means.max()}
    expected |= {"mean sd": part.std(axis=1).mean(), "smoothed": smoothed.mean(axis=1).mean()}
    expected |= {"mean sd smoothed": smoothed.std(axis=1).mean()}
    assert line == pytest.approx(expected, rel=1e-5)


def test_a_files_mean_of_thinned_seeds_says_that_it_is_rough(file, show, long):
    found = show(file, "reward", seeds="mean")
    expect(note(found, "approximate")).to_be_visible()
    [line] = read(found, 0.7).values()
    parts = [inside(by_iteration(long[2][n], "reward"), line) for n in ("ash", "birch", "cedar")]
    assert line["mean"] == pytest.approx(np.mean(parts), rel=1e-5)


def test_the_grey_band_is_of_the_other_trials(either, show, long):
    found = show(either, "reward", ["twig"])
    expect(note(found, "band")).to_contain_text("3")
    read(found, 0.8)
    text = found.locator(".readout [data-kind=others]").inner_text()
    count, first, last, *quartiles = map(number, re.findall(r"\d[\d,]*\.?\d*", text))
    others = [by_iteration(long[2][name], "reward") for name in ("ash", "birch", "cedar")]
    means = pd.Series([values.loc[first:last].mean() for values in others])
    assert [count, *quartiles] == pytest.approx([3, *means.quantile([0.5, 0.25, 0.75])], rel=1e-5)


def test_validation_lies_at_the_epoch_that_it_followed(either, show, long):
    found = show(either, "val_loss", ["birch"], x="epoch")
    rows = long[2]["birch"]
    expected = rows.assign(epoch=rows.epoch.ffill()).groupby("epoch").val_loss.mean()
    lines = [each["birch"] for each in walk(found, 10, "epoch")]
    assert [line["first"] for line in lines] == list(expected.index) == list(range(10))
    assert [line["value"] for line in lines] == pytest.approx(list(expected), rel=1e-5)
    expect(note(found, "approximate")).to_have_count(0)


def test_the_steps_of_an_epoch_read_as_their_mean(live, show, long):
    found = show(live, "reward", x="epoch", smooth=0.6)
    for name, line in read(found, 1 / 3, "epoch").items():
        assert (line["first"], line["last"], line["values"]) == (3, 3, EPOCH)
        check(line, long[2][name].dropna(subset="epoch").set_index("epoch").reward, 0.6)


def test_time_is_that_of_each_values_own_row(either, show, long):
    rows = long[2]["birch"]
    rows = rows.set_index((rows.logged_at - rows.logged_at.iloc[0]).dt.total_seconds())
    found = show(either, "val_loss", ["birch"], x="logged_at")
    lines = [each["birch"] for each in walk(found, 10, "time (s)")]
    expected = rows.val_loss.dropna()
    assert [line["first"] for line in lines] == pytest.approx(list(expected.index), abs=3e-6)
    assert [line["value"] for line in lines] == pytest.approx(list(expected), rel=1e-5)

    [line] = read(chart(found.page, "reward"), 0.4, "time (s)").values()
    if "value" in line:  # Beside a pause in logging, a stretch may hold a single value.
        only = line.pop("value")
        line |= {"mean": only, "values": 1, "lowest": only, "highest": only}
    # The frame has whole microseconds, and rows are several apart.
    check(line | {"first": line["first"] - 1.5e-6, "last": line["last"] + 1.5e-6}, rows.reward)


def test_a_spike_and_a_gap_survive(either, show):
    found = show(either, "loss", ["ash"], band=0)
    assert read(found, SPIKE / LENGTH)["ash"]["highest"] == 1000
    expect(note(found, "gaps")).to_contain_text("ash")
    # The grid is grey, the alerts are at the very top, and the rest of the curve is at the foot.
    painted = """(canvas, share) => {
        const over = canvas.parentNode.querySelector(".u-over");
        const left = over.offsetLeft + share * over.offsetWidth;
        const { data } = canvas.getContext("2d").getImageData(left - 3, 40, 6, 1);
        return data.some((alpha, at) => at % 4 === 3 && alpha > 60 && data[at - 1] - data[at - 3] > 60);
    }"""  # noqa: E501
    assert found.locator("canvas").evaluate(painted, SPIKE / LENGTH)
    assert not found.locator("canvas").evaluate(painted, 0.5)

    found = show(either, "loss", ["ash"], zoom="29990,30020")
    found.page.reload()
    line = read(chart(found.page, "loss"), 13 / 30)["ash"]
    assert math.isnan(line.get("value", line.get("mean")))
    assert GAP.start <= line["first"] <= line["last"] < GAP.stop


@pytest.mark.parametrize(("x", "axis"), [("", "iteration"), ("logged_at", "time (s)")])
def test_dragging_loads_the_detail(live, show, long, x, axis):
    found = show(live, "loss", ["birch"], x=x, band=0)
    for _ in range(3):
        before = found.page.url
        drag(found, 0.45, 0.55)
        found.page.wait_for_url(lambda url, before=before: url != before)
        settled(found)
    expect(note(found, "thinned")).to_have_count(0)
    line = read(found, 0.5, axis)["birch"]
    values = by_iteration(long[2]["birch"], "loss")
    assert np.isclose(values if x else values[line["first"]], line["value"], rtol=1e-5).any()
    found.get_by_role("button", name="Reset zoom").click()
    expect(note(found, "thinned")).to_be_visible()


def test_a_zoom_stays_with_its_trial(either, tab, long):
    page = tab(either, f"page=trial&trial={long[1]['ash']}&zoom=100,200&log=1")
    found = chart(page, "loss")
    expect(found.get_by_role("button", name="Reset zoom")).to_be_visible()
    expect(page.locator("#log-scale")).to_be_checked()
    page.wait_for_url(re.compile("zoomed="))
    page.goto(page.url.replace(f"trial={long[1]['ash']}", f"trial={long[1]['birch']}"))
    expect(page.get_by_role("heading", name="birch")).to_be_visible()
    assert read(chart(page, "loss"), 0.9)["birch"]["first"] > 80_000


def test_a_fork_branches_from_its_parent(either, show, long):
    found = show(either, "loss", ["twig"], band=0)
    check(read(found, 0.2)["twig (inherited)"], by_iteration(long[2]["ash"], "loss"))
    check(read(found, 0.9)["twig"], by_iteration(long[2]["twig"], "loss"))
    read(found, FORK / 60_000)
    expect(found.locator(".readout [data-kind=fork]")).to_contain_text("ash")


@pytest.mark.parametrize(
    ("x", "share"), [("iteration", ALERT / LENGTH), ("epoch", ALERT // EPOCH / 9)]
)
def test_an_alert_is_marked_where_it_happened(either, show, x, share):
    found = show(either, "reward", ["ash"], x=x)
    read(found, share, x)
    expect(found.locator(".readout [data-kind=warn]")).to_contain_text(HOSTILE)
    read(found, 0.1, x)
    expect(found.locator(".readout [data-kind=warn]")).to_have_count(0)


def test_a_final_score_is_a_bar(either, show):
    found = show(either, "test_acc")
    expect(found.locator(".chart-bars b")).to_have_count(3)
    expect(found.locator("li", has_text="ash")).to_contain_text("0.99996")
    found = show(either, "test_acc", seeds="mean")
    expect(found.locator(".chart-bars .bar-value")).to_have_text(["0.89996 ± 0.1 sd, 3 seeds"])


def test_the_controls_say_what_they_hide(either, show):
    found = show(either, "reward", ["ash"])
    page = found.page
    page.check("#log-scale")
    expect(note(found, "log")).to_contain_text("ash")
    page.check("#outliers")
    expect(note(chart(page, "loss"), "outliers")).to_be_visible()
    page.fill("#smooth-weight", "0.75")
    page.press("#smooth-weight", "Enter")
    page.wait_for_url(re.compile("smooth=0.75"))
    page.press("#smooth", "End")
    page.wait_for_url(re.compile("smooth=0.999"))


def test_several_metrics_share_a_chart_at_full_size(either, show, long):
    pins = json.dumps([["loss", "reward"]])
    found = show(either, "loss, reward", ["birch", "cedar"], pins=pins)
    expect(found.locator(".of-metrics li")).to_have_text(["loss", "reward"])
    found.get_by_role("button", name=re.compile("full size|enlarge", re.IGNORECASE)).click()
    large = found.page.locator(".chart.large")
    expect(large.locator("canvas")).to_be_visible()
    lines = read(settled(large), 0.5)
    assert len(lines) == 4
    for label, line in lines.items():
        name, metric = label.split(" · ")
        check(line, by_iteration(long[2][name], metric))


def test_a_finger_reads_a_chart(live, browser, long):
    page = browser.new_page(has_touch=True, viewport={"width": 390, "height": 800})
    page.goto(f"{live}#selected={long[1]['birch']}")
    found = chart(page, "reward")
    read(found, 0.1)
    page.touchscreen.tap(*place(found, 0.8))
    expect(found.locator(".readout")).to_contain_text(re.compile("iteration (79|80),"))
    check(table(page, "iteration")["birch"], by_iteration(long[2]["birch"], "reward"))
    box = found.locator(".readout").bounding_box()
    assert 0 <= box["x"] <= box["x"] + box["width"] <= 390
    page.close()


@pytest.mark.parametrize("name", CURVES)
def test_a_file_draws_each_curve(tab, name):
    case = CURVES[name]
    address = write_html(record(case), "report.html").as_uri()
    view = {"seeds": "mean", "x": case.x.replace("time", "logged_at"), "smooth": case.smooth}
    found = chart(tab(address, urlencode(view)), "loss")
    if (bars := found.locator(".bar-value")).count():
        value, spread = re.match(r"(\S+) ± (\S+)", bars.inner_text()).groups()
        np.testing.assert_allclose([(0, float(value), float(spread))], case.points, rtol=1e-3)
        return
    names = ["first", "smoothed", "sd smoothed"] if case.smooth else ["first", "mean", "sd"]
    steps = walk(
        found, len({point[0] for point in case.points}), case.x.replace("time", "time (s)")
    )
    points = [[line[n] for n in names if n in line] for step in steps for line in step.values()]
    for doubt in ("folded", "early", "turns", "passes"):
        expect(note(found, doubt)).to_have_count(int(doubt in case.doubts))
    np.testing.assert_allclose(points, case.points, rtol=1e-5)
    assert int(found.get_attribute("data-points")) == sum(not math.isnan(p[1]) for p in points)


def test_a_file_marks_the_numbers_that_it_estimates(tab):
    with skelly.trial("proj") as trial:
        for step in range(10_000):
            trial.metric(loss=1.0, seen=step**1.5, epoch=step // 37)
            if step % 2000 == 1999:
                trial.metric(iteration=step, score=step)
    address = write_html(skelly.Project("proj"), "report.html").as_uri()
    for metric, x, is_x in [("score", "seen", True), ("loss", "epoch", False)]:
        page = tab(address, urlencode({"metric": "loss", "x": x}))
        chart(page, metric).locator(".chart-axes").press("Home")
        (where, *_), (_, *cells) = page.evaluate(TABLE)
        assert ("≈" in where, {"≈" in cell for cell in cells}) == (is_x, {not is_x})


def test_nothing_of_a_chart_is_out_of_sight(tab, opened):
    ids = []
    for level in range(9):
        with skelly.trial("proj", {"level": level}) as trial:
            for step in range(2 + level):
                trial.metric({f"grad/{n}": n + step for n in range(30)}, loss=1.0 + level)
            trial.metric(tokens=2**60 + level)
        ids.append(trial.id)
    with opened(Path("proj").resolve()) as address:
        page = tab(address, urlencode({"selected": ",".join(ids[:8]), "metric": "loss"}))
        page.set_viewport_size({"width": 1440, "height": 900})
        bars = (found := chart(page, "tokens")).locator(".chart-bars")
        expect(bars.locator("b").last).to_have_text(str(2**60 + 7))
        assert bars.evaluate("(list) => list.scrollHeight <= list.clientHeight")
        expect(note(found, "unchosen")).to_contain_text("1 other")

        view = {"selected": f"{ids[0]},{ids[1]}", "metric": "loss"}
        page.goto(f"{address}#{urlencode(view)}")
        expect(note(chart(page, "loss"), "band")).to_contain_text("only 1")
        view["chart"] = json.dumps([[f"grad/{n}" for n in range(30)]])
        page.goto(f"{address}#{urlencode(view)}")
        pens = page.locator(".chart.large .of-metrics path")
        expect(pens).to_have_count(24)
        assert len({pen.get_attribute("stroke") for pen in pens.all()}) == 24
        expect(page.locator(".large-chart [data-kind=too-many]")).to_be_in_viewport(ratio=1)
        page.goto("about:blank")


def test_each_line_names_its_own_iteration_and_none_is_dropped(tab, opened):
    ids = []
    for level in range(23):
        with skelly.trial("proj", {"level": level}, name=f"{HOSTILE}{level}") as trial:
            for step in (0, 50 + level % 2, 100):
                trial.metric({HOSTILE: 1 + level / 1e7, "__proto__": 1}, iteration=step)
        ids.append(trial.id)
    with opened(Path("proj").resolve()) as address:
        page = tab(
            address, urlencode({"selected": ",".join(ids), "metric": HOSTILE, "mode": "min"})
        )
        lines = read(found := chart(page, HOSTILE), 0.5)
        assert len(lines) >= 20
        for label, line in lines.items():
            level = int(label.removeprefix(HOSTILE))
            assert (line["first"], line["value"]) == (
                50 + level % 2,
                pytest.approx(1 + level / 1e7, abs=1e-9),
            )
        expect(found.locator("[data-kind=more]")).to_contain_text(f"{23 - len(lines)} more")
        expect(chart(page, "__proto__")).to_have_attribute("data-points", "69")
        page.goto("about:blank")


def test_a_curve_grows_and_only_what_changed_and_is_in_view_is_asked_for(tab):
    names = {f"m{number}": 1.0 for number in range(60)}
    with skelly.trial("proj", name="done") as done:
        done.metric(names, loss=1.0)
        done.metric(names, loss=2.0)
    with skelly.trial("proj") as trial, served(Path("proj")) as address:
        trial.metric(names, loss=1.0)
        page, asked = tab(address, "metric=loss"), []
        page.on(
            "request", lambda request: "api/curves" in request.url and asked.append(request.url)
        )
        found = chart(page, "loss")
        expect(found).to_have_attribute("data-points", "3")
        trial.metric(names, loss=0.5)
        expect(found).to_have_attribute("data-points", "4", timeout=30_000)
        assert asked
        assert not [url for url in asked if "m59" in url]

        page.goto(f"{address}#metric=loss&selected={done.id}")
        expect(found).to_have_attribute("data-points", "2")
        expect(page.locator(".chart[aria-busy=true]")).to_have_count(0)
        expect(note(found, "band")).to_be_visible()
        asked.clear()
        with page.expect_response(re.compile("api/band")):
            trial.metric(names, loss=0.25)
        assert not asked
        page.goto("about:blank")
