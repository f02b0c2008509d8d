"""The panels of images, sound, video, text, tables and histograms."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from pages import HOSTILE, exported, served
from playwright.sync_api import expect

import skelly

pytestmark = pytest.mark.system

POEM = "  two spaces\n\n\ttab" + "\nline" * 20 + "\nthe end"
RED_OF = """image => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    pen.drawImage(image, 0, 0);
    return pen.getImageData(0, 0, 1, 1).data[0];
}"""


def shade(level, caption=None):
    """An image that says by its pixels which it is."""
    return skelly.Image(np.full((8, 8), level, np.uint8), caption=caption)


def rollouts(step, seed):
    rng = np.random.default_rng([step, seed])
    rewards = [*(rng.integers(-300, 3000, 28) / 4), math.nan, None]
    return skelly.Table(
        [
            {"id": f"r{seed}-{step}-{n}", "answer": rng.choice(["Yes", "no", "maybe"]), "reward": r}
            for n, r in enumerate(rewards)
        ]
    )


@pytest.fixture(scope="module")
def study(folder):
    """`early` logs at steps 10, 20 and 30, and `late` at 20 and 40."""
    ids = {}
    for seed, (name, steps) in enumerate({"early": [10, 20, 30], "late": [20, 40]}.items()):
        with skelly.trial(folder / "study", name=name, params={"lr": seed}) as trial:
            for step in steps:
                values = [*np.linspace(0, step * (seed + 1), 100), *[math.nan] * (step // 10)]
                trial.metric(
                    iteration=step,
                    loss=seed + 1 / step,
                    phase="train",
                    samples=[shade(step + 100 * seed + n, f"{name} {step} #{n}") for n in range(2)],
                    generated=f"{name} {step}{POEM}",
                    rollouts=rollouts(step, seed),
                    weights=skelly.Histogram([*values, math.inf]),
                )
            trial.metric(
                {
                    "odd/sound": skelly.Audio(np.zeros(8000), sample_rate=8000, caption=HOSTILE),
                    "odd/clip": skelly.Video(np.arange(192, dtype=np.uint8).reshape(3, 8, 8)),
                    "odd/text": HOSTILE,
                    "odd/one_cell": skelly.Table([{"text": name}]),
                    f"odd/{HOSTILE}": shade(1, HOSTILE),
                    "odd/constructor": skelly.Table(
                        [{HOSTILE: HOSTILE, "__proto__": 2**60 + 1, "frame": shade(7, HOSTILE)}]
                    ),
                },
                iteration=steps[-1],
            )
        ids[name] = trial.id
    return folder / "study", ids


@pytest.fixture(scope="module")
def address(opened, study):
    with opened(study[0]) as address:
        yield address


def panel(page, name):
    found = page.locator(".media-panel").filter(
        has=page.get_by_role("heading", name=name, exact=True)
    )
    # Those above it grow as they load, which can push it off the screen, where it asks nothing.
    loaded = """panel => {
        panel.scrollIntoView({ block: "center" });
        return panel.querySelector('[aria-busy="false"], .media-text, .notice');
    }"""
    page.wait_for_function(loaded, arg=found.element_handle())
    return found


def column(table, name):
    expect(table.locator(".media-rows")).to_have_attribute("aria-busy", "false")
    return table.locator(f'td[data-column="{name}"]')


def test_one_slider_moves_every_panel_and_each_cell_names_its_step(tab, address):
    page = tab(address)
    samples = panel(page, "samples")
    expect(samples.locator(".media-step")).to_have_text(["step 30", "step 40"])
    expect(samples.locator(".is-earlier")).to_have_text(["step 30"])
    assert samples.get_by_role("slider").bounding_box()["width"] > 150
    samples.get_by_role("slider").press("ArrowLeft")
    expect(samples.locator(".media-step")).to_have_text(["step 30", "step 20"])
    expect(samples.locator("figcaption")).to_have_text(
        ["early 30 #0", "early 30 #1", "late 20 #0", "late 20 #1"]
    )
    assert [image.evaluate(RED_OF) for image in samples.locator("img").all()] == [30, 31, 120, 121]
    expect(samples.locator("img").first).to_have_css("image-rendering", "pixelated")
    expect(panel(page, "generated").locator(".media-text")).to_contain_text(["early 30", "late 20"])
    page.wait_for_url(re.compile("step=30"))
    page.reload()
    panel(page, "samples").get_by_role("slider").press("Home")
    expect(samples.locator(".media-step")).to_have_text(["step 10"])
    expect(samples.locator('[data-kind="not-yet"]')).to_have_count(1)


def test_play_runs_to_the_last_step_and_stops(tab, address):
    samples = panel(tab(address, "step=10"), "samples")
    samples.get_by_role("button", name="Play").click()
    expect(samples.locator("output")).to_have_text("step 40")
    expect(samples.get_by_role("button", name="Play")).to_be_visible()


def test_the_keyboard_steps_through_an_enlarged_image(tab, address):
    page = tab(address, "step=20")
    panel(page, "samples").get_by_alt_text("early 20 #0").click()
    caption = page.locator("dialog figcaption")
    expect(caption).to_have_text("early 20 #0")
    assert page.locator("dialog img").bounding_box()["height"] > 500
    for key, shown in [
        ("Shift+ArrowRight", "early 20 #1"),
        ("ArrowRight", "early 30 #1"),
        ("ArrowDown", "late 20 #1"),
        ("ArrowRight", "late 40 #1"),
    ]:
        page.keyboard.press(key)
        expect(caption).to_have_text(shown)
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)


def test_one_trial_over_time(tab, address):
    page = tab(address)
    panel(page, "samples").get_by_role("button", name="early over time").click()
    expect(page.locator("dialog .media-step")).to_have_text(["step 10", "step 20", "step 30"])
    page.locator("dialog").get_by_alt_text("early 10 #1").click()
    expect(page.locator("dialog figcaption")).to_have_text("early 10 #1")


def test_text_keeps_its_whitespace_and_folds_and_a_constant_has_no_slider(tab, address):
    page = tab(address)
    text = panel(page, "generated").locator(".media-text").first
    expect(text).not_to_contain_text("the end")
    text.get_by_role("button", name="Show all").click()
    assert text.locator("div").inner_text() == f"early 30{POEM}"
    expect(panel(page, "odd/one_cell").locator(".of-text .media-text")).to_have_text(
        ["early", "late"]
    )
    phase = panel(page, "phase")
    expect(phase.locator(".media-text")).to_have_text(["train"])
    expect(phase.get_by_role("slider")).to_have_count(0)


def test_a_table_sorts_and_searches_all_its_rows_as_pandas_does(tab, address, study):
    frame = skelly.Project(study[0]).table("rollouts")
    page = tab(address, "step=30")
    table = panel(page, "rollouts")
    at_step = frame[frame["id"].str.match("r0-30|r1-20")]
    expect(table.locator('[data-kind="row-count"]')).to_have_text("60 rows")
    for ascending in (True, False):
        table.locator("th", has=page.get_by_text("reward")).click(position={"x": 2, "y": 2})
        wanted = at_step.sort_values("reward", ascending=ascending, kind="stable")["id"].tolist()
        expect(column(table, "id")).to_have_text(wanted[:20])
    table.get_by_role("button", name="Last rows").click()
    expect(column(table, "id")).to_have_text(wanted[40:])

    table.get_by_label("All steps").check()
    table.get_by_label("Search rows").fill("YES")
    found = frame[frame["answer"] == "Yes"].sort_values("reward", ascending=False, kind="stable")
    expect(table.locator('[data-kind="row-count"]')).to_have_text(f"{len(found)} of 150 rows")
    page.reload()
    expect(column(panel(page, "rollouts"), "id")).to_have_text(found["id"].tolist()[:20])


def test_histograms_share_an_axis_and_count_what_is_not_finite(tab, address):
    page = tab(address, "step=20")
    weights = panel(page, "weights")
    expect(weights.locator(".histogram-facts")).to_have_text(
        [f"100 values in [0, {high}] · 2 NaN · 1 ∞" for high in (20, 40)]
    )
    expect(weights.locator('.heat[data-low="0"][data-high="80"]')).to_have_count(2)
    # Each column is painted up to its largest value, as a share of the common axis.
    tops = """(canvas, xs) => xs.map(x => {
        const pen = canvas.getContext("2d");
        const { data } = pen.getImageData(canvas.width * x, 0, 1, canvas.height);
        return data.filter((value, at) => at % 4 === 3 && value > 0).length / canvas.height;
    })"""
    early = weights.locator("canvas").first
    painted = early.evaluate(tops, [(step - 5) / 45 for step in (10, 20, 30, 45)])
    assert painted == pytest.approx([10 / 80, 20 / 80, 30 / 80, 0], abs=0.02)
    early.click(position={"x": 5, "y": 50})
    expect(weights.locator("output")).to_have_text("step 10")


def test_players_play_and_hostile_text_stays_text(tab, address):
    page = tab(address)
    expect(panel(page, "odd/sound").locator("audio").first).to_have_js_property("duration", 1)
    expect(panel(page, "odd/clip").locator("img").first).to_have_js_property("naturalWidth", 8)
    for name in ("odd/sound", f"odd/{HOSTILE}"):
        expect(panel(page, name).locator("figcaption").first).to_have_text(HOSTILE)
    expect(panel(page, "odd/text").locator(".media-text")).to_have_text(HOSTILE)
    table = panel(page, "odd/constructor")
    expect(column(table, "__proto__").first).to_have_text(str(2**60 + 1))
    expect(table.locator("th", has_text=HOSTILE)).to_have_count(1)
    table.locator("img").first.click()
    assert page.locator("dialog img").evaluate(RED_OF) == 7


def test_no_panel_is_wider_than_a_phone(tab, address):
    page = tab(address)
    page.set_viewport_size({"width": 375, "height": 700})
    for name, drawn in [("rollouts", "td"), ("samples", "img"), ("weights", "canvas")]:
        expect(panel(page, name).locator(drawn).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name


def test_a_slow_picture_is_never_under_another_steps_label(tab, study):
    with served(study[0]) as address:
        page = tab(address, "step=10&search=samples")
        cell = panel(page, "samples").locator(".media-cell").first
        expect(cell.locator("img").first).to_have_js_property("naturalWidth", 8)
        held = []
        page.route("**/media/*/*", lambda route: held.append(route))
        panel(page, "samples").get_by_role("slider").press("ArrowRight")
        expect(cell.locator(".media-step")).to_have_text("step 20")
        expect(cell.locator("img").first).to_have_js_property("naturalWidth", 0)
        assert held
        for route in held:
            route.continue_()
        expect(cell.locator("img").first).to_have_js_property("naturalWidth", 8)
        assert cell.locator("img").first.evaluate(RED_OF) == 20


def test_a_live_panel_follows_the_newest_step_until_it_is_moved(tab):
    with skelly.trial("proj") as trial, served(Path("proj")) as address:
        trial.metric(iteration=1, loss=1, sample=shade(1, "one"))
        page = tab(address)
        sample = panel(page, "sample")
        trial.metric(iteration=2, sample=shade(2, "two"))
        expect(sample.locator("figcaption")).to_have_text("two")
        sample.get_by_role("slider").press("ArrowLeft")
        trial.metric(iteration=3, sample=shade(3, "three"))
        expect(sample.get_by_role("slider")).to_have_attribute("max", "2")
        expect(sample.locator("figcaption")).to_have_text("one")
        sample.get_by_role("button", name="Latest").click()
        expect(sample.locator("figcaption")).to_have_text("three")


def test_panels_off_screen_ask_nothing_and_missing_files_say_so(tab):
    with skelly.trial("proj") as trial:
        images = {f"image{n}": [shade(n)] * 30 for n in range(11)}
        trial.metric(images | {"rows": skelly.Table([{"a": 1}]), "loss": 1})
    for file in (trial.dir / "media").iterdir():
        file.unlink()
    with served(Path("proj")) as address:
        page = tab(address)
        asked = []
        page.on("request", lambda request: asked.append(request.url + (request.post_data or "")))
        expect(panel(page, "image0").locator('[data-kind="missing"]')).to_have_count(12)
        assert not [request for request in asked if "image10" in request]
        tab(address, "search=rows")
        expect(panel(page, "rows").locator('[data-kind="missing"]')).to_be_visible()


def test_media_of_a_trial_that_is_not_drawn_can_be_found(tab, opened):
    for n in range(7):
        with skelly.trial("proj", {"n": n}) as trial:
            trial.metric({"loss": n, "all": shade(n)} | ({"samples": shade(9)} if n == 6 else {}))
    with opened(Path("proj").absolute()) as address:
        page = tab(address, "search=all")
        expect(panel(page, "all")).to_contain_text("5 of the 7 trials")
        tab(address, "search=samples")
        page.get_by_role("button", name="Add the other").click()
        expect(panel(page, "samples").locator("img")).to_have_count(1)
        tab(address, "search=samples&filter=n<6")
        expect(page.locator("[data-kind=no-match]")).to_be_visible()


def test_a_report_says_which_steps_and_rows_it_left_out(tab):
    rng = np.random.default_rng(0)
    with skelly.trial("proj") as trial:
        trial.metric(iteration=0, rows=skelly.Table([{"n": n} for n in range(2500)]))
        for step in range(40):
            noise = rng.integers(0, 256, (300, 300, 3), np.uint8)
            trial.metric(iteration=step, loss=1, noise=skelly.Image(noise, caption=f"at {step}"))
    with exported(Path("proj").absolute()) as address:
        assert Path("proj.html").stat().st_size < 10_500_000
        page = tab(address)
        noise = panel(page, "noise")
        expect(noise.locator("figcaption")).to_have_text("at 39")
        expect(noise.locator('.notice[data-kind="left-out"]')).to_contain_text("of 40 steps")
        expect(panel(page, "rows").locator('[data-kind="left-out"]')).to_contain_text("500 rows")
        tab(address, "step=38")
        expect(panel(page, "noise").locator('.media-gap[data-kind="left-out"]')).to_be_visible()
        expect(noise.locator("img")).to_have_count(0)
