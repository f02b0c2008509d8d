import re

import pytest
from pages import HOSTILE, exported, served
from playwright.sync_api import expect

import skelly


@pytest.fixture
def trial(logged):
    return logged("loss", [2], name="old", tags=["draft"])


def editor(tab, address, trial):
    page = tab(address, f"page=trial&trial={trial.id}")
    page.click("#edit-trial")
    return page, page.get_by_role("dialog")


def enter(page, field, text, key="Enter"):
    page.fill(field, text)
    with page.expect_response("**/edit/*"):
        page.press(field, key)
    expect(page.locator("dialog .notice")).to_be_visible()


def test_renaming_tagging_and_adding_a_note(tab, trial):
    with served("proj", "--edit") as address:
        page, dialog = editor(tab, address, trial)
        assert "edit=" in address and "edit=" not in page.url
        expect(page.locator("#edit-name")).to_be_focused()
        enter(page, "#edit-name", "best")
        expect(dialog.locator("[data-kind=refused]")).to_contain_text("best")
        enter(page, "#edit-name", HOSTILE)
        expect(page.locator(".trial-title h1")).to_have_text(HOSTILE)

        page.reload()
        page.click("#edit-trial")
        enter(page, "#edit-tag", HOSTILE)
        dialog.get_by_role("button", name="Remove the tag draft").click()
        expect(page.locator(".trial-title > .tag")).to_have_text([HOSTILE])

        page.fill("#edit-note", "A draft")
        page.keyboard.press("Escape")
        expect(page.locator("#edit-trial")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#edit-note")).to_have_value("A draft")
        enter(page, "#edit-note", HOSTILE, "Control+Enter")
        expect(page.locator("[data-part=notes]")).to_contain_text(HOSTILE)
        enter(page, "#edit-note", "With hf_" + "a1B2" * 9, "Control+Enter")
        expect(dialog.locator("[data-kind=masked]")).to_be_visible()
    stored = skelly.Project("proj").trial(trial.id)
    assert (stored.name, list(stored.tags), len(stored.notes)) == (HOSTILE, [HOSTILE], 2)


def test_tagging_the_selection(tab, trial, logged):
    other, _ = logged("loss", [1]), logged("loss", [3])
    with served("proj", "--edit") as address:
        page = tab(address, f"page=trials&selected={trial.id},{other.id}")
        page.click("#tag-trials")
        enter(page, "#edit-tag", "paper, v2")
        chips = [re.compile("draft1 of 2"), re.compile("paper✕"), re.compile("v2✕")]
        expect(page.locator("dialog .tag")).to_have_text(chips)
    assert len(skelly.Project("proj").trials("'paper' in tags")) == 2


@pytest.mark.parametrize(("flags", "kind"), [((), "read_only"), (("--edit",), "no_token")])
def test_a_page_that_may_not_edit_says_how_to(tab, trial, flags, kind):
    with served("proj", *flags) as address:
        _, dialog = editor(tab, address.partition("?")[0], trial)
        expect(dialog.locator(f"[data-kind={kind}]")).to_contain_text("--edit")
        expect(dialog.locator("form")).to_have_count(0)


def test_a_note_that_could_not_be_sent_is_kept_in_its_box(tab, trial):
    with served("proj", "--edit") as address:
        page, dialog = editor(tab, address, trial)
    page.fill("#edit-note", "A long thought.")
    dialog.get_by_role("button", name="Add note").click()
    expect(dialog.locator("[data-kind=lost]")).to_be_visible()
    with served("proj", "--edit", "--port", re.search(r":(\d+)/", address)[1]):
        dialog.get_by_role("button", name="Add note").click()  # With the earlier start's token.
        expect(dialog.locator("[data-kind=refused]")).to_contain_text("--edit")
    expect(page.locator("#edit-note")).to_have_value("A long thought.")
    assert not skelly.Project("proj").trial(trial.id).notes


def test_a_report_file_offers_no_editing(tab, trial):
    with exported(trial.dir.parents[1]) as address:
        page = tab(address, f"page=trial&trial={trial.id}")
        expect(page.locator(".trial-title h1")).to_have_text("old")
        expect(page.locator("#edit-trial")).to_have_count(0)


def test_a_folder_of_projects_leads_to_each_and_back(tab, logged):
    odd = "<img src=x onerror=window.ran=1> #?%41"
    logged("loss", [1], project="runs/plain")
    with skelly.trial(f"runs/{odd}") as trial, served("runs", "--edit") as address:
        skelly.metric(loss=1)
        page = tab(address, "theme=dark")
        expect(page.locator("#projects tbody tr")).to_have_text(
            [re.compile(f"{re.escape(odd)}11"), re.compile("plain1")]
        )
        page.get_by_role("link", name=odd).click()
        page.locator(f'[data-trial="{trial.id}"] a').click()
        page.click("#edit-trial")
        enter(page, "#edit-name", "renamed")
        expect(page).to_have_title(f"renamed · {odd} · skelly")
        page.keyboard.press("Escape")
        page.click("#projects-link")
        page.get_by_role("searchbox").fill("PLA")
        expect(page.locator("#projects tbody a")).to_have_text(["plain"])
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
