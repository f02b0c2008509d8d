"""The page is green only while what it shows is true, and mends itself after any outage."""

import contextlib
import re
import shutil
import signal
import sys
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pages import served, serving
from playwright.sync_api import expect

import skelly
from skelly.cli.main import main

ROWS = "#trials [data-trial]"


@pytest.fixture
def first(logged):
    return logged("loss", [3, 2], name="first")


def expect_state(page, state):
    expect(page.locator("#live")).to_have_attribute("data-state", state)


def expect_points(page, count):
    expect(page.locator('.chart[data-metric="loss"]')).to_have_attribute("data-points", str(count))


def on_port_of(address):
    return "--port", str(urlsplit(address).port)


def test_a_server_that_dies_and_returns(tab, first, logged):
    with serving("proj") as (server, address):
        page = tab(address)
        expect_points(page, 2)
        expect_state(page, "live")
        server.kill()
        killed_at = datetime.now(timezone.utc)
    expect_state(page, "lost")
    since = page.locator("#stale time").get_attribute("datetime").replace("Z", "+00:00")
    assert datetime.fromisoformat(since).timestamp() < killed_at.timestamp() + 1
    expect_points(page, 2)

    logged("loss", [1], name="second")
    page.get_by_role("link", name="first").click()  # This is asked while nothing answers.
    with served("proj", *on_port_of(address)):
        expect(page.locator("[data-part=provenance]")).to_be_visible()
        expect_state(page, "live")
        expect(page.locator("#stale")).to_have_count(0)
        page.go_back()
        expect(page.locator(ROWS)).to_have_count(2)
        expect_points(page, 3)


def test_a_frozen_server(tab, first, logged):
    with serving("proj") as (server, address):
        page = tab(address)
        expect_points(page, 2)
        server.send_signal(signal.SIGSTOP)
        try:
            logged("loss", [1])
            expect_state(page, "lost")
        finally:
            server.send_signal(signal.SIGCONT)
        expect_points(page, 3)
        expect_state(page, "live")


@pytest.mark.parametrize("successor", ["another project", "a newer skelly"])
def test_another_server_on_the_port_is_not_mixed_in(tab, first, logged, script, successor):
    with served("proj") as address:
        page = tab(address, "page=trials")
        expect(page.locator(ROWS)).to_have_count(1)
    project, launcher = "proj", "from skelly.cli.main import main\n"
    if successor == "another project":
        project = "other"
    else:
        static = Path(skelly.__file__).with_name("dashboard") / "static"
        with open(shutil.copytree(static, Path("static")) / "main.js", "a") as newer:
            newer.write("// A change.\n")
        launcher += (
            "import pathlib, skelly.dashboard.page as p; p._STATIC = pathlib.Path('static')\n"
        )
    logged("loss", [1], project=project, name="second")
    program = [sys.executable, script(launcher + "main()")]
    with serving(project, *on_port_of(address), program=program):
        expect_state(page, "replaced")
        expect(page.locator(ROWS)).to_have_text([re.compile("first")])
        page.get_by_role("button", name="Reload").click()
        expect(page.locator(ROWS).first).to_contain_text("second")
        expect(page).to_have_title(f"Trials · {project} · skelly")
        expect_state(page, "live")


@pytest.mark.parametrize("answer", ["overview", "curves"])
def test_a_dropped_request_is_sent_again(tab, first, logged, answer):
    with served("proj") as address:
        page = tab(address)
        expect_points(page, 2)
        page.route(f"**/api/{answer}?*", lambda route: route.abort())
        logged("loss", [1])
        expect_state(page, "updating")
        expect_points(page, 2)
        page.unroute_all()
        expect_points(page, 3)
        expect_state(page, "live")


def test_a_request_that_is_never_answered_times_out(tab, first, logged):
    with served("proj") as address:
        page = tab(address)
        expect_points(page, 2)
        page.route("**/api/overview?*", lambda route: None, times=1)
        logged("loss", [1])
        expect_state(page, "updating")
        expect(page.locator("#stale time")).to_be_visible()
        expect_points(page, 3)
        expect_state(page, "live")


def test_a_slow_reply_does_not_replace_a_later_one(tab, first, logged):
    logged("loss", [1], name="second")
    with served("proj") as address:
        page, held = tab(address), []
        expect(page.locator(ROWS)).to_have_count(2)
        page.route(re.compile("api/overview.*first"), lambda route: held.append(route))
        page.fill("#filter", "first")
        expect_state(page, "updating")
        page.fill("#filter", "second")
        expect(page.locator(ROWS)).to_have_text([re.compile("second")])
        held[0].continue_()
        with page.expect_response("**/api/version?*"):
            expect_state(page, "live")
        expect(page.locator(ROWS)).to_have_text([re.compile("second")])


def test_a_fault_shows_in_its_own_part_until_it_is_over(tab, first):
    with served("proj") as address:
        page = tab(address, "page=trials")
        page.route("**/api/curves?*", lambda route: route.fulfill(status=500, body="A fault."))
        page.get_by_role("link", name="Overview").click()
        expect(page.locator(".chart [data-kind=error]")).to_contain_text("A fault.")
        expect(page.locator(ROWS)).to_have_count(1)
        page.unroute_all()
        expect_points(page, 2)


@pytest.mark.parametrize("answer", ["overview", "media_names"])
def test_a_fault_is_said_on_a_trials_page_and_is_not_green(tab, first, answer):
    with served("proj") as address:
        page = tab(address, f"page=trial&trial={first.id}")
        expect_points(page, 2)
        page.route(f"**/api/{answer}?*", lambda route: route.fulfill(status=500, body="A fault."))
        assert main(["tag", first.id, "--add", "paper"]) == 0
        expect(page.locator("[data-kind=unreadable]")).to_contain_text("A fault.")
        expect_state(page, "updating")
        page.unroute_all()
        expect(page.locator("[data-kind=unreadable]")).to_have_count(0)
        expect_state(page, "live")


def test_a_quick_resume_a_tag_a_note_and_a_deletion_all_show(tab):
    with contextlib.suppress(MemoryError), skelly.trial("proj") as trial:
        skelly.metric(iteration=0, loss=3)
        raise MemoryError
    with served("proj") as address:
        page = tab(address, f"page=trial&trial={trial.id}")
        expect(page.locator("[data-part=error]")).to_contain_text("MemoryError")
        with skelly.trial("proj", resume=trial.id):
            skelly.metric(iteration=0, loss=7.5)  # It has as many rows as before.
        expect(page.locator(".trial-title .status")).to_have_text("completed")
        expect(page.locator("[data-part=error]")).to_have_count(0)
        expect(page.locator("[data-part=metrics]")).to_contain_text("7.5")
        assert main(["tag", trial.id, "--add", "paper"]) == main(["note", trial.id, "Seen."]) == 0
        expect(page.locator(".trial-title .tag")).to_have_text("paper")
        expect(page.locator("[data-part=notes]")).to_contain_text("Seen.")
        shutil.rmtree(trial.dir)
        expect(page.locator("[data-kind=no-trial]")).to_be_visible()
        Path("proj").rename("moved")
        expect(page.locator("#stale")).to_contain_text("moved or deleted")


def test_a_hidden_tab_rests_and_then_catches_up(tab, first, logged):
    hide = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
        return document.getElementById("live").dataset.state;
    }"""
    with served("proj") as address:
        page, asked = tab(address), []
        expect_points(page, 2)
        with page.expect_response("**/api/version?*"):
            pass
        page.evaluate(hide, True)
        page.on("request", lambda request: "api/version" in request.url and asked.append(request))
        logged("loss", [1])
        page.wait_for_timeout(2500)
        assert asked == []
        page.evaluate(hide, False)
        expect_points(page, 3)
        expect_state(page, "live")


def test_an_idle_poll_is_under_a_kilobyte_with_its_headers(tab, first):
    with served("proj", "--edit") as address:
        page = tab(address)
        expect_points(page, 2)
        with page.expect_response(lambda reply: reply.status == 204) as idle:
            pass
        sizes = idle.value.request.sizes()
        assert 200 < sum(sizes.values()) < 1000
