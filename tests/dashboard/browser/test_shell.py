"""What surrounds every page: links, history, titles, the theme and the report file's notice."""

import json
import re
from urllib.parse import urlencode

import pytest
from pages import HOSTILE, bring_into_view, exported
from PIL import Image
from playwright.sync_api import expect

import skelly

ROWS = "#trials [data-trial]"
LOSS = '.chart[data-metric="loss"]'
# A view of each page, and what is drawn last on it.
PAGES = {
    "": f"{LOSS} canvas",
    "page=trials": ROWS,
    "page=parameters": "#scatter svg",
    "page=trial&trial={ash}": "[data-part=provenance]",
    "page=compare&a={ash}&b={birch}": "#outcome",
}


@pytest.fixture(scope="module")
def study(folder):
    """Four trials whose order by name, by rate and by score all differ."""
    ids = {}
    for name, lr, optimizer, loss in [
        ("ash", 0.1, "sgd", 0.9),
        ("birch", 0.0001, "adam", 0.5),
        ("cedar", 0.01, "adam", 0.2),
        ("douglas", 0.001, "sgd", 0.7),
    ]:
        params = {"lr": lr, "optimizer": optimizer, "note": HOSTILE * 3}
        with skelly.trial(folder / "study", name=name, params=params) as trial:
            for step in range(5):
                others = {f"layer/{i}": lr * i for i in range(18)}
                trial.metric(others, loss=loss + (4 - step) / 10, acc=loss, epoch=2 * step)
        ids[name] = trial.id
    return ids


@pytest.fixture(scope="module")
def address(folder, study, opened):
    with opened(folder / "study") as found:
        yield found


@pytest.fixture
def visit(tab, address, study):
    return lambda view="": tab(address, view.format(**study))


def rows(*names):
    return ROWS, "text", [re.compile(name) for name in names]


def points(count):
    return LOSS, "attribute", "data-points", str(count)


# Links as skelly 0.1.0 wrote them, each with what must then be on the page.
RELEASED_LINKS = [
    ("page=overview", rows("cedar", "birch", "douglas", "ash"), points(20)),
    ("page=unheard-of", rows("cedar", "birch", "douglas", "ash")),
    ("page=overview&metric=acc", rows("ash", "douglas", "birch", "cedar")),
    ("page=overview&metric=acc&mode=min", rows("cedar", "birch", "douglas", "ash")),
    ("page=overview&filter=adam", rows("cedar", "birch"), ("#filter", "value", "adam")),
    (urlencode({"filter": "lr < 0.1 and optimizer == sgd"}), rows("douglas")),
    ("page=overview&sort=lr&order=asc", rows("birch", "douglas", "cedar", "ash")),
    ("page=overview&sort=name&order=desc", rows("douglas", "cedar", "birch", "ash")),
    ("page=overview&sort=acc&order=desc", rows("ash", "douglas", "birch", "cedar")),
    ("page=overview&selected={ash}%2C{birch}", points(10), ("#trials :checked", "count", 2)),
    ("page=overview&seeds=mean", ("#trials [data-group]", "count", 4)),
    (
        "page=overview&x=epoch&smooth=0.6&log=1",
        (f"{LOSS} figcaption", "text", re.compile("by epoch, log")),
        ("#smooth-weight", "value", "0.6"),
    ),
    ("page=overview&x=logged_at", (f"{LOSS} figcaption", "text", re.compile("by time"))),
    ("page=overview&zoom=0.9%2C2.1", points(8)),
    ("page=overview&theme=dark", ("html", "attribute", "data-theme", "dark")),
    ("page=parameters&param=optimizer", ("#parameter", "text", re.compile("optimizer"))),
    (
        urlencode({"page": "parameters", "brush": json.dumps([["lr", [0.5, 1]]])}),
        ("#brushed", "text", re.compile("2 of 4")),
    ),
    ("page=trial&trial={birch}&selected={ash}", (".trial-title h1", "text", "birch"), points(5)),
    ("page=trial&trial={ash}&filter=adam", (".trial-title h1", "text", "ash")),
    (
        "page=compare&a={ash}&b={cedar}",
        ("#compare-a", "text", re.compile("ash")),
        ("#compare-b", "text", re.compile("cedar")),
        points(10),
    ),
]


def test_links_saved_from_the_released_dashboard_open_their_view(visit):
    for link, *expected in RELEASED_LINKS:
        page = visit(link)
        page.reload()
        for selector, what, *wanted in expected:
            found = page.locator(selector)
            if selector.startswith(LOSS):
                found = found.first
                bring_into_view(page.locator(LOSS).first)
            getattr(expect(found, link), f"to_have_{what}")(*wanted)


def test_back_and_a_reload_return_to_the_place(visit):
    page = visit()
    page.set_viewport_size({"width": 1280, "height": 600})
    page.wait_for_selector(f"{LOSS} canvas")
    page.mouse.move(800, 400)
    page.mouse.wheel(0, 700)
    page.wait_for_timeout(1000)
    place = page.evaluate("scrollY")
    assert place > 500
    is_back = f"() => Math.abs(scrollY - {place}) < 2"

    page.locator(ROWS).get_by_role("link", name="cedar").click()
    expect(page).to_have_title("cedar · study · skelly")
    expect(page.locator("main")).to_be_focused()
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(page).to_have_title("study · skelly")
    page.wait_for_function(is_back)
    page.reload()
    page.wait_for_function(is_back)


def test_tabs_keep_the_view_and_the_keyboard_reaches_them(visit):
    page = visit("filter=adam&page=trial&trial={ash}")
    page.wait_for_selector(".trial-title")
    page.keyboard.press("Tab")
    expect(page.locator("#skip")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_title("Trials · study · skelly")
    expect(page.locator("#header [aria-current]")).to_be_focused()
    expect(page.locator(ROWS)).to_have_count(2)
    assert page.url.endswith("#filter=adam&page=trials")


@pytest.mark.parametrize(("system", "view"), [("dark", ""), ("light", "page=trials&theme=dark")])
def test_the_theme_is_set_before_anything_is_drawn(tab, address, system, view):
    page = tab("about:blank")
    page.emulate_media(color_scheme=system)
    page.add_init_script("""new MutationObserver(() => {
        if (document.body) window.firstTheme ??= document.documentElement.dataset.theme ?? "none";
    }).observe(document, {childList: true, subtree: true})""")
    tab(address, view)
    assert page.evaluate("firstTheme") == "dark"
    page.click("#theme")
    page.reload()
    assert page.evaluate("firstTheme") == "light"


def test_no_page_is_wider_than_a_phone(visit):
    for view, last_drawn in PAGES.items():
        page = visit(view)
        page.set_viewport_size({"width": 375, "height": 2000})
        page.reload()
        page.wait_for_selector(last_drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, view


def test_every_page_of_a_file_says_that_it_is_a_snapshot_of_a_subset(tab, folder, study):
    where = f"lr != 0.01 and note != {HOSTILE!r}"
    with exported(folder / "study", "--where", where, "--by", "optimizer", "--at", "best") as file:
        for view, last_drawn in PAGES.items():
            page = tab(file, view.format(**study))
            page.wait_for_selector(last_drawn)
            expect(page.locator("#snapshot time")).to_be_visible()
            expect(page.locator("#snapshot [data-kind=subset]")).to_contain_text("3 of 4 trials")
            expect(page.locator("#snapshot code").first).to_have_text(where)
        tab(file, "verdict=open")
        expect(page.locator("#verdict")).to_contain_text("--by optimizer")
        expect(page.locator("#verdict")).to_contain_text("--at best")


def test_a_file_names_what_it_left_out(tab, tmp_path):
    with skelly.trial("proj"):
        skelly.metric(loss=1)
        skelly.metric(sample=skelly.Image(Image.effect_noise((1000, 1000), 90)))
    with exported(tmp_path / "proj") as file:
        page = tab(file)
        expect(page.locator("#snapshot [data-kind=left_out]")).to_be_visible()
        expect(page.locator("#snapshot [data-kind=subset]")).to_have_count(0)
