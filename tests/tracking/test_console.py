import io
import os
import select
import subprocess
import sys

import pytest

import skelly


def log(reference="last"):
    return (skelly.Project("proj").trial(reference).dir / "log.txt").read_text()


def test_output_logging_workers_bars_and_the_traceback_reach_the_log(python, script):
    done = python(
        script("""
        import logging, multiprocessing, sys, skelly
        logging.basicConfig(format="%(message)s")
        print("before")
        with skelly.trial("proj"):
            print("hello", "wörld")
            logging.warning("careful")
            worker = multiprocessing.get_context("fork").Process(target=print, args=["worker"])
            worker.start()
            worker.join()
            for step in range(1000):
                print(f"\\r{step}/999", end="", file=sys.stderr)
            skelly.debug("once")
            raise ValueError("boom")
        """)
    )
    lines = log().splitlines()
    assert lines[:3] == ["hello wörld", "careful", "worker"]
    assert lines[3].endswith("] once")
    assert lines[4:6] == ["999/999", "Traceback (most recent call last):"]
    assert lines[-1] == "ValueError: boom"
    assert done.stdout.startswith("before\nhello wörld\n")


def test_each_trial_gets_its_own_output_and_capture_can_be_turned_off(monkeypatch):
    with skelly.trial("proj", name="outer"):
        print("a")
        with skelly.trial("proj", name="inner"):
            print("b")
        print("c")
    print("d")
    monkeypatch.setenv("SKELLY_CAPTURE", "0")
    with skelly.trial("proj"):
        print("e")
    assert (log("outer"), log("inner"), log()) == ("a\nc\n", "b\n", "")


def test_secrets_are_masked_in_the_log_and_the_traceback():
    token = "s3cr3t-value-8f3a9c"
    with pytest.raises(ValueError), skelly.trial("proj", {"api_key": token}) as trial:
        print("using", token[:5], end="")
        print(token[5:])
        skelly.debug(token)
        raise ValueError(token)
    assert log().startswith("using ***\n")
    assert not any(token.encode() in p.read_bytes() for p in trial.dir.rglob("*") if p.is_file())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_terminal_and_the_debugger_still_work(script):
    path = script("""
        import sys, skelly
        with skelly.trial("proj"):
            print("terminal:", sys.stdout.isatty(), sys.stdout is sys.__stdout__)
            answer = 41
            breakpoint()
            skelly.metric(answer=answer)
        """)
    ours, theirs = os.openpty()
    process = subprocess.Popen([sys.executable, path], stdin=theirs, stdout=theirs, stderr=theirs)
    seen = b""
    for prompts, typed in enumerate([b"!answer += 1\n", b"continue\n"], start=1):
        while seen.count(b"(Pdb)") < prompts:
            assert select.select([ours], [], [], 60)[0]
            seen += os.read(ours, 4096)
        os.write(ours, typed)
    assert process.wait(60) == 0
    os.close(ours)
    os.close(theirs)
    assert "terminal: True True" in log()
    assert skelly.Project("proj").best("answer", "max").value == 42


def test_capture_returns_after_someone_restores_an_older_write(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    older = sys.stdout.write
    with skelly.trial("proj"):
        sys.stdout.write = older
    with skelly.trial("proj"):
        print("seen")
    assert log() == "seen\n"
