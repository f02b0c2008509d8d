"""A trial's own page."""

import contextlib
import math
import os
import re
import shutil
from pathlib import Path

import PIL.Image
import pytest
from pages import HOSTILE, exported, served
from playwright.sync_api import expect

import skelly

pytestmark = pytest.mark.system

HOSTILE_FILE = "<img src=x onerror=window.ran=1>#?%"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="4" height="4" onload="top.ran=1"/>'


def dig(depth, message):
    if depth:  # Two call sites, since a traceback folds a repeated one.
        return dig(depth - 1, message) if depth % 2 else [dig(depth - 1, message)]
    raise RuntimeError(message)


def save(trial, iteration):
    file = trial.dir / f"weights{iteration}.bin"
    file.write_text(str(iteration))
    trial.save_checkpoint(file, iteration=iteration, monitor="loss")


@pytest.fixture(scope="module")
def study(folder):
    project, ids = folder / "study", {}
    params = {HOSTILE: HOSTILE, "constructor": 2**60 + 1}
    with (
        contextlib.suppress(RuntimeError),
        skelly.trial(project, name=HOSTILE, tags=[HOSTILE], params=params) as trial,
    ):
        ids["hostile"] = trial.id
        for loss in (2.0, math.nan):
            trial.metric({HOSTILE: 1.0, "loss": loss})
        trial.debug(HOSTILE)
        trial.note(HOSTILE)
        skelly.alert(HOSTILE, HOSTILE)
        for suffix, content in [(".svg", SVG), (".html", HOSTILE)]:
            (folder / f"{HOSTILE_FILE}{suffix}").write_text(content)
            trial.artifact(folder / f"{HOSTILE_FILE}{suffix}")
        dig(40, HOSTILE)
    with skelly.trial(project, name="busy") as trial:
        ids["busy"] = trial.id
        for step, loss in enumerate([0.9, 0.5, 0.1, 0.7]):
            trial.metric({"loss": loss, **{f"m{n}": n for n in range(60)}}, iteration=step)
            if step != 2:
                save(trial, step)
        for n in range(250):
            PIL.Image.new("L", (2, 2), n).save(folder / f"epoch_{n}.png")
            (folder / f"part_{n}.txt").write_text("text")
            trial.artifact(folder / f"epoch_{n}.png")
            trial.artifact(folder / f"part_{n}.txt")
        trial.debug("\n".join(f"line {n} of a long log" for n in range(10_000)))
    return project, ids


@pytest.fixture(scope="module")
def address(opened, study):
    with opened(study[0]) as address:
        yield address


@pytest.fixture
def visit(tab, address, study):
    """Open a trial by the link that the first release made."""
    return lambda name: tab(address, f"page=trial&trial={study[1].get(name, name)}")


def part(page, name):
    return page.locator(f'[data-part="{name}"]')


def test_hostile_text_stays_text(visit):
    page = visit("hostile")
    for name in ("error", "alerts", "notes", "parameters", "metrics", "log"):
        part(page, name).scroll_into_view_if_needed()
        expect(part(page, name)).to_contain_text(HOSTILE)
    expect(part(page, "parameters")).to_contain_text(str(2**60 + 1))
    expect(part(page, "metrics")).to_contain_text("NaN")
    expect(part(page, "artifacts")).to_contain_text(f"{HOSTILE_FILE}.html")
    expect(page.get_by_alt_text(f"{HOSTILE_FILE}.svg")).to_have_js_property("naturalWidth", 4)
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")


def test_a_traceback_opens_with_its_error_in_view(visit):
    page = visit("hostile")
    expect(page.locator(".trial-error-line")).to_have_text(f"RuntimeError: {HOSTILE}")
    expect(page.locator(".trial-error-line")).to_be_in_viewport()
    hidden = "pre => [pre.scrollTop, pre.scrollHeight - pre.clientHeight - pre.scrollTop]"
    above, below = page.get_by_label("Traceback").evaluate(hidden)
    assert above > 0
    assert below < 2


def test_every_artifact_is_there_in_natural_order(visit):
    page = visit("busy")
    artifacts = part(page, "artifacts")
    names = artifacts.locator("tbody th")
    expect(names).to_have_text([f"part_{n}.txt" for n in range(25)])
    artifacts.get_by_role("button", name="Last files").click()
    expect(names.last).to_have_text("part_249.txt")
    expect(artifacts.locator("figcaption")).to_have_text(["epoch_249.png"])
    artifacts.get_by_role("slider").fill("9")
    artifacts.get_by_alt_text("epoch_9.png").click()
    page.keyboard.press("ArrowRight")
    enlarged = page.locator("dialog").get_by_alt_text("epoch_10.png")
    expect(enlarged).to_have_js_property("naturalWidth", 2)
    page.keyboard.press("Escape")
    artifacts.get_by_label("Search artifacts").fill("T_201")
    expect(names).to_have_text(["part_201.txt"])


def test_statistics_are_paged_and_searched(visit):
    metrics = part(visit("busy"), "metrics")
    expect(metrics.locator("tbody th")).to_have_text(["loss", *(f"m{n}" for n in range(24))])
    expect(metrics.locator("tbody tr").first.locator("td")).to_have_text(
        ["0.7", "0.1", "0.9", "0.55"]
    )
    metrics.get_by_label("Search statistics").fill("m59")
    expect(metrics.locator("tbody th")).to_have_text(["m59"])


def test_a_best_without_a_checkpoint_names_the_best_that_has_one(visit, address):
    checkpoints = part(visit("busy"), "checkpoints")
    copy = checkpoints.locator('[data-kind="best-unsaved"] button')
    expect(copy).to_have_attribute("title", re.compile("weights1.bin$"))
    path = Path(copy.get_attribute("title"))
    assert path.is_absolute() == address.startswith("http")
    assert not path.is_absolute() or path.read_text() == "1"


def test_the_guide_picks_the_checkpoint(tab, opened):
    with skelly.trial("proj") as trial:
        for step, (guide, score) in enumerate([(2, 0.1), (1, 0.2), (3, 0.3), (2, 0.4)]):
            trial.metric(iteration=step, val_acc=guide, odd=guide, test_acc=score)
            (weights := trial.dir / f"{step}.bin").write_text("1")
            trial.save_checkpoint(weights, iteration=step)
    flags = ["--metric=test_acc", "--at=val_acc", "--at_mode=min"] if opened is exported else []
    with opened(Path("proj").absolute(), *flags) as address:
        view = f"page=trial&trial={trial.id}&metric=test_acc"
        page = tab(address, f"{view}&at=val_acc&at_mode=min")
        best = part(page, "checkpoints").locator("[data-kind=best]")
        expect(best).to_contain_text("at iteration 1")
        tab(address, f"{view}&at=odd")
        expect(best).to_have_count(0)


def test_a_long_log_says_that_it_is_cut(visit):
    log = part(visit("busy"), "log")
    expect(log.locator('[data-kind="log-cut"]')).to_be_visible()
    expect(log).to_contain_text("line 9999 of")
    expect(log).not_to_contain_text("line 0 of")


def test_a_link_to_a_missing_trial_leads_back(visit):
    page = visit("gone")
    page.get_by_text("Choose one from the table").click()
    expect(page.get_by_role("link", name="busy").first).to_be_visible()


def test_a_running_trials_log_artifacts_and_notes_arrive(tab):
    with skelly.trial("proj") as trial, served(Path("proj")) as address:
        trial.debug("\n".join(map(str, range(100))))
        page = tab(address, f"page=trial&trial={trial.id}")
        log = page.get_by_label("Log", exact=True)
        expect(log).to_contain_text("99")
        trial.debug("later")
        trial.note("a note")
        Path("late.txt").touch()
        trial.artifact("late.txt")
        expect(log).to_contain_text("later")
        expect(part(page, "notes")).to_contain_text("a note")
        expect(part(page, "artifacts")).to_contain_text("late.txt")

        log.evaluate("pre => pre.scrollTo(0, 0)")
        expect(page.get_by_role("button", name="Go to the end")).to_be_visible()
        trial.debug("while reading")
        page.get_by_role("button", name="Show new lines").click()
        expect(log).to_contain_text("while reading")


def test_a_resumed_or_deleted_trial_keeps_nothing_of_before(tab):
    def fail(message, **options):
        with contextlib.suppress(RuntimeError), skelly.trial("proj", **options) as trial:
            trial.metric(loss=1)
            raise RuntimeError(message)
        return trial

    first = fail("first")
    with served(Path("proj")) as address:
        page = tab(address, f"page=trial&trial={first.id}")
        error, status = page.locator(".trial-error-line"), page.locator(".trial-title .status")
        expect(error).to_contain_text("first")
        fail("second", resume=first.id)
        expect(error).to_contain_text("second")
        with skelly.trial("proj", resume=first.id):
            expect(status).to_have_text("running")
            assert error.count() == 0
        expect(status).to_have_text("completed")
        expect(part(page, "attempts").locator("tbody tr")).to_have_count(3)
        shutil.rmtree(first.dir)
        expect(page.locator('[data-kind="no-trial"]')).to_be_visible()


def test_a_fork_and_its_parent_link_to_each_other(tab, script, python):
    python(
        script("""
            import skelly
            with skelly.trial("proj", name="root") as root:
                root.metric(iteration=3, loss=1.0, said="inherited")
                (root.dir / "weights.bin").write_text("3")
                root.save_checkpoint(root.dir / "weights.bin", iteration=3)
                root.metric(iteration=4, loss=1.0, said="after the fork")
            with skelly.trial("proj", name="branch", fork=root.id) as fork:
                fork.restore_checkpoint(print)
                fork.metric(iteration=9, loss=0.5, said="its own")
        """),
        check=True,
    )
    with served(Path("proj")) as address:
        page = tab(address, f"page=trial&trial={skelly.Project('proj').trial('root').id}&step=5")
        expect(page.locator(".trial-heading")).to_contain_text(re.compile(r"code \w+ \(root\)"))
        part(page, "lineage").get_by_role("link", name="branch").click()
        expect(part(page, "lineage")).to_contain_text("root at iteration 3")
        page.locator(".media-panel").scroll_into_view_if_needed()
        expect(page.locator(".media-text")).to_have_text("inherited")
        expect(page.locator(".media-step")).to_have_text("step 3 of root")
        expect(part(page, "provenance")).to_contain_text("train.py")


def test_a_report_says_what_it_left_out_of_a_trial(tab):
    with skelly.trial("proj") as large:
        large.metric(loss=1)
        Path("huge.png").write_bytes(os.urandom(600_000))
        large.artifact("huge.png")
    with contextlib.suppress(RuntimeError), skelly.trial("proj") as wordy:
        wordy.metric(loss=2)
        for n in range(100):
            wordy.note(f"{n} " + "<" * 20_000)
    with exported(Path("proj").absolute()) as address:
        page = tab(address, f"page=trial&trial={large.id}")
        expect(part(page, "artifacts").locator(".notice")).to_contain_text("1 of 1 image")
        tab(address, f"page=trial&trial={wordy.id}")
        expect(page.locator('#page [data-kind="left-out"]').first).to_contain_text("traceback")
