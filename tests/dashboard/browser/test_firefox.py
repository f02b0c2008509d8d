"""Playwright drives only its own build of Firefox, so Debian's is driven by Marionette."""

import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.marionette import Marionette
from pages import HOSTILE, exported, served
from PIL import Image

import skelly

# Beside those with which Marionette switches off updates, telemetry and the like.
PREFERENCES = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disablePrefetch": True,
    "network.prefetch-next": False,
    "network.trr.mode": 5,
    "dom.push.connection.enabled": False,
}


@pytest.fixture(scope="module")
def firefox(folder):
    binary = shutil.which("firefox-esr")
    assert binary, "install Debian's firefox-esr"
    options = {"gecko_log": str(folder / "firefox.log"), "workspace": str(folder)}
    client = Marionette(bin=binary, app="fxdesktop", headless=True, prefs=PREFERENCES, **options)
    try:
        client.start_session()
        client.set_window_rect(width=1280, height=1000)
        yield client
    finally:
        client.cleanup()


@pytest.fixture
def trial():
    for lr in (0.1, 0.2):
        with skelly.trial("proj", {"lr": lr}, name=HOSTILE) as trial:
            for step in range(20):
                skelly.metric(iteration=step, loss=lr / (step + 1))
            skelly.metric(iteration=19, sample=skelly.Image(Image.new("RGB", (24, 16), "red")))
    return trial


def find(firefox, selector, condition=lambda element: True):
    def found(_):
        element = firefox.find_element(By.CSS_SELECTOR, selector)
        firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", [element])
        return condition(element) and element

    missing = (NoSuchElementException, StaleElementException)
    return Wait(firefox, timeout=60, ignored_exceptions=missing).until(found, message=selector)


@pytest.mark.parametrize("opened", [exported, served], ids=["file", "live"])
def test_every_page_is_drawn(firefox, trial, opened):
    def is_coloured(canvas):
        return firefox.execute_script(
            """const [canvas] = arguments;
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            for (let at = 0; at < data.length; at += 4) if (data[at + 2] - data[at] > 100) return true;
            """,  # noqa: E501
            [canvas],
        )

    with opened(trial.dir.parents[1]) as address:
        firefox.navigate(address)
        find(firefox, '.chart[data-metric="loss"][data-points="40"] canvas', is_coloured)
        find(firefox, "[data-media=image] img", lambda img: img.get_property("naturalWidth") == 24)
        find(firefox, "nav a[href*=trials]").click()
        find(firefox, "table#trials [data-trial] a", lambda link: "script" in link.text).click()
        find(firefox, "[data-part=provenance]")
        find(firefox, "nav a[href*=parameters]").click()
        find(firefox, ".page-parameters svg")
        assert not firefox.find_elements(By.CSS_SELECTOR, "[data-kind=fault], img[src=x]")


def test_an_edit_passes_the_origin_check(firefox, trial):
    with served("proj", "--edit") as address:
        firefox.navigate(f"{address}#page=trial&trial={trial.id}")
        find(firefox, "#edit-trial").click()
        find(firefox, "#edit-tag").send_keys("paper")
        find(firefox, "#edit-tag ~ button[aria-disabled=false]").click()
        assert find(firefox, "dialog .notice").get_attribute("data-kind") == "saved"
    assert list(skelly.Project("proj").trial(trial.id).tags) == ["paper"]
