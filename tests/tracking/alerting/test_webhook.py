"""Posting alerts: what is sent, what a bad webhook costs, and where its address must never be."""

import contextlib
import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from webhooks import KEY

import skelly
from skelly.folder import alerts as files
from skelly.tracking.alerting import courier
from skelly.tracking.alerting import webhook as posting


def test_the_message_is_plain_text_within_slacks_limits(webhook, delivered, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter22hunter22")
    with skelly.trial("proj", name="<@U1> é") as trial:
        skelly.metric(iteration=3, loss=1.0)
        skelly.alert("<!channel> & @here", "<https://a.b|c> hunter22hunter22 " + "<" * 1900)
    delivered()
    ((path, headers, _),), (message,) = webhook.requests, webhook.messages
    assert (path, headers["Content-Type"]) == (f"/services/{KEY}", "application/json")
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
    heading, text, place = texts = [block["text"]["text"] for block in message["blocks"]]
    assert heading == "[warn] &lt;!channel&gt; &amp; @here (iteration 3)"
    assert text.startswith("&lt;https://a.b|c&gt; *** ") and text.endswith("&lt;…")
    assert trial.id in place and "&lt;@U1&gt; é" in place
    assert max(map(len, texts)) <= 3000
    assert not any(sign in message["text"] for sign in ("<", "@here", "https://", "hunter22"))


def test_a_login_in_the_address_is_sent_as_one(webhook, delivered, monkeypatch):
    monkeypatch.setenv("SKELLY_ALERT_URL", webhook.url.replace("//", "//me:p%40ss@") + "\n")
    with skelly.trial("proj"):
        skelly.alert("Hello")
    delivered()
    assert webhook.requests[0][1]["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("answer", [302, 307, 403])
def test_a_refusal_or_a_redirect_costs_a_warning(webhook, delivered, alerts, capsys, answer):
    webhook.answers = [answer]
    with skelly.trial("proj"):
        skelly.alert("Hello")
        delivered()
    warning = capsys.readouterr().err
    assert f"answered {answer}" in warning and "127.0.0.1" not in warning and KEY not in warning
    assert (len(webhook.requests), len(alerts())) == (1, 1)


@pytest.mark.parametrize(("answers", "tries", "is_sent"), [([429], 2, True), ([503] * 9, 3, False)])
def test_a_passing_fault_is_tried_again(webhook, monkeypatch, capsys, answers, tries, is_sent):
    monkeypatch.setattr(courier, "_RETRY_AFTER_S", (0.0, 0.0))
    webhook.answers = list(answers)
    courier.main(webhook.url, "{}")
    assert (len(webhook.requests), not capsys.readouterr().out) == (tries, is_sent)


def test_a_webhook_that_is_down_or_silent_is_given_up(webhook, monkeypatch, capsys):
    monkeypatch.setattr(courier, "_RETRY_AFTER_S", ())
    monkeypatch.setattr(courier, "_LIFE_S", 0.3)
    webhook.answers = [None]
    courier.main(webhook.url, "{}")
    assert "no answer" in capsys.readouterr().out
    monkeypatch.setattr(courier, "_LIFE_S", 30)
    with socket.socket() as deaf:  # Ours, and never listening.
        deaf.bind(("127.0.0.1", 0))
        courier.main(f"http://127.0.0.1:{deaf.getsockname()[1]}/", "{}")
    assert "cannot be reached" in capsys.readouterr().out


@pytest.mark.system
def test_a_silent_webhook_holds_up_neither_training_nor_the_exit(webhook, python, eventually):
    webhook.answers = [None] * 3
    code = """if True:
        import skelly
        with skelly.trial("proj"):
            skelly.alert("One")
            skelly.alert("Two")
            raise ValueError("boom")
    """
    done = python("-c", code, timeout=25)  # Less than a courier's life.
    assert done.returncode == 1 and "may not reach" in done.stderr
    eventually(lambda: "[error] Failed: ValueError: boom" in webhook.headings)


@pytest.mark.parametrize("has_threads", [True, False])
def test_a_failure_that_is_found_at_the_exit_is_out_before_it(webhook, python, has_threads):
    code = f"""if True:
        import skelly, threading

        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        skelly.trial("proj").start()
        if not {has_threads}:  # As in Python 3.12.
            threading.Thread.start = refuse
        1 / 0
    """
    done = python("-c", code)
    assert webhook.headings == ["[error] Failed: ZeroDivisionError: division by zero"]
    assert "skelly: warning" not in done.stderr


def test_an_alert_leaves_although_its_process_group_is_killed(webhook, python, eventually):
    code = "import os, skelly; skelly.trial().start().alert('Last'); os.killpg(0, 9)"
    assert python("-c", code, start_new_session=True).returncode == -9
    assert eventually(lambda: webhook.headings) == ["[warn] Last"]


def test_a_loop_of_trials_starts_few_couriers_and_leaves_room_for_a_failure(
    webhook, delivered, eventually, monkeypatch, capsys
):
    monkeypatch.setattr(posting, "_MAX_COURIERS", 2)
    webhook.answers = [None] * 3
    for number in range(5):
        with contextlib.suppress(ZeroDivisionError), skelly.trial("proj"):
            skelly.alert(f"Trial {number}")
            skelly.metric(loss=1 / (4 - number))
    eventually(lambda: "[error] Failed: ZeroDivisionError: division by zero" in webhook.headings)
    webhook.released.set()
    delivered()
    assert len(webhook.requests) == 3 and "too many" in capsys.readouterr().err


def test_with_a_full_disk_it_is_still_posted_and_still_held_back(webhook, delivered, monkeypatch):
    def refuse(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "add_alert", refuse)
    with skelly.trial("proj"):
        for step in range(200):
            skelly.alert(f"Spike at {step}")
    delivered()
    assert len(webhook.requests) == 11


@pytest.mark.parametrize("url", [f"hooks.example/{KEY}", f"file:///{KEY}", f"https://a b/{KEY}"])
def test_a_mistyped_address_stops_a_trial_at_its_start_without_being_shown(monkeypatch, url):
    monkeypatch.setenv("SKELLY_ALERT_URL", url)
    with pytest.raises(skelly.SkellyError) as raised:
        skelly.trial("proj")
    assert raised.value.kind == "setting" and KEY not in str(raised.value)


def test_the_address_is_in_no_file_of_the_project(webhook, script):
    other = "https://chat.example/hooks/older-key"
    Path("job.sh").write_text("python train.py\n")
    path = script(f"""
        import os, sys, skelly
        URL = "{webhook.url}"
        with skelly.trial("proj", params={{"notify": URL}}, tags=[URL]) as trial:
            print(dict(os.environ))
            trial.note(URL)
            skelly.alert(URL, URL)
            raise OSError("Max retries exceeded with url: /services/{KEY}")
    """)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@b"]
    for words in (["init"], ["add", "job.sh"], ["commit", "-m", "Start"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    Path("job.sh").write_text(f"export SKELLY_ALERT_URL='{other}'\n")
    subprocess.run([sys.executable, path, webhook.url], capture_output=True, timeout=60)
    stored = {file.name: file.read_bytes() for file in Path("proj").rglob("*") if file.is_file()}
    assert {"train.py", "log.txt", "uncommitted.diff", "skelly.db"} <= stored.keys()
    assert len(webhook.requests) == 2
    for content in (*stored.values(), *(body for _, _, body in webhook.requests)):
        assert os.path.basename(KEY).encode() not in content and b"older-key" not in content
