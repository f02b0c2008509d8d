"""These tests are collected only by the pytest that ../test_browsers.py starts with no way out."""

import os
import shutil

import pytest
from pages import CHROMIUM_FLAGS, exported, served

collect_ignore_glob = [] if "BROWSER_TESTS_OFFLINE" in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Somewhere for the projects that a module's tests share."""
    path = tmp_path_factory.mktemp("projects")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKELLY_CACHE_DIR", str(path / "cache"))
        patch.setenv("SKELLY_SNAPSHOT", "0")
        yield path


@pytest.fixture(scope="module", params=[exported, served], ids=["file", "live"])
def opened(request):
    """`served` or `exported`: a test that uses it runs with each."""
    return request.param


@pytest.fixture
def tab(browser):
    """Open an address. The test fails on any script error, injection or request elsewhere."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(30_000)
    errors, requests, homes = [], [], ["data:", "blob:"]

    def note(message):
        # The browser logs each refusal and lost connection, which the page itself explains.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", note)
    page.on("request", lambda request: requests.append(request.url))

    def go(address, view=""):
        homes.append(address.partition("?")[0])
        page.goto(f"{address}#{view}")
        return page

    yield go
    injected = page.evaluate("window.ran || document.querySelector('img[src=x]') !== null")
    page.close()
    assert not injected
    assert not errors
    assert requests
    assert not [url for url in requests if not url.startswith(tuple(homes))]
