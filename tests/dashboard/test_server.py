import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

import skelly
from skelly.dashboard.live import LiveProject
from skelly.dashboard.query import Query
from skelly.folder import media
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep import editing

WITH_ODD_ANSWERS = """
    import os, time
    from skelly.cli.main import main
    from skelly.dashboard.parts import ANSWERS

    def slow(view, query):
        open("begun", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.01)
        return {"metrics": view.reader.metric_names()}

    ANSWERS.update(slow=slow, broken=lambda view, query: 1 / 0)
    main()
    """


def trials_of(client):
    return client.ask("overview")["whole"]["trials"]


def test_it_follows_a_project_and_refuses_bad_requests(serve, eventually):
    with skelly.trial("proj", {"lr": float("inf"), "seed": 2**53 + 1}) as trial:
        skelly.metric(loss=1.0)
        get = serve()
        running = get.version()
        assert trials_of(get)[trial.id]["params"] == {
            "lr": {"$float": "inf"},
            "seed": {"$int": str(2**53 + 1)},
        }
    eventually(lambda: get.version() != running)
    eventually(lambda: trials_of(get)[trial.id]["status"] == "completed")
    assert eventually(lambda: get(f"/api/version?since={get.version()}").status == 204)

    for query in ("{", "[]", "null", '{"metric":1}', '{"group":[1]}', '"\\ud800"', "[" * 2000):
        assert get(f"/api/overview?q={quote(query)}").status == 400, query
    assert get("/api/nothing").status == 404
    assert {get("/api/overview", method).status for method in ("PUT", "DELETE")} == {405}
    assert get("/api/overview", "POST", json.dumps({"unused": "x" * 10**6})).status == 200
    assert get("/api/overview", "POST", json.dumps({"unused": "x" * 4_000_000})).status == 400
    assert get("/api/overview?id=another").status == 409

    Path("proj").rename("moved")
    eventually(lambda: b"moved or deleted" in get("/api/version").body)
    Path("moved").rename("proj")
    assert list(trials_of(get)) == [trial.id]


def test_the_version_changes_with_all_that_a_page_shows(logged):
    first, second = logged("loss", [1]), logged("loss", [2])
    project = skelly.Project("proj")
    live = LiveProject(project)
    versions = [live.look()]
    live.answer(lambda view, query: {}, Query({"trial": first.id}))
    assert live.look() == versions[0]
    for change in (
        lambda: editing.relabel(project, [second.id], None, add=["paper"]),
        lambda: editing.add_note(TrialDir(first.dir), "A note."),
        lambda: (first.dir / "checkpoints").mkdir(),
        lambda: Path("proj/skelly.toml").write_text('metric = "loss"'),
        lambda: Path("proj/skelly.toml").unlink() or shutil.rmtree(second.dir),
    ):
        change()
        version = live.look()
        assert version not in versions
        assert live.look() == version
        versions.append(version)


def test_requests_share_one_view_until_the_project_changes(logged):
    logged("loss", [1])
    project = skelly.Project("proj")
    live = LiveProject(project)

    def view_in_a_thread():
        def answer(view, query):
            return {"view": view, "metrics": view.metric_names, "at": view.defaults.at}

        live.look()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(live.answer, answer, Query({})).result()

    assert view_in_a_thread()["view"] is view_in_a_thread()["view"]
    Path("proj/skelly.toml").write_text('at = "best"')
    assert view_in_a_thread()["at"] == "best"
    logged("acc", [1])
    assert view_in_a_thread()["metrics"] == ["acc", "loss"]
    Path("proj/skelly.db").unlink()
    assert len(live.answer(lambda view, query: {"all": view.trials}, Query({}))["all"]) == 2


@pytest.mark.system
def test_a_killed_trial_changes_the_version(serve, script, eventually):
    source = "import skelly\nwith skelly.trial('proj') as t:\n print(t.id, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script(source)], **pipes) as trainer:
        trial_id, get = trainer.stdout.readline().strip(), serve()
        assert trials_of(get)[trial_id]["status"] == "running"
        alive = get.version()
        trainer.kill()
    eventually(lambda: get.version() != alive)
    eventually(lambda: trials_of(get)[trial_id]["status"] == "dead")


@pytest.mark.system
def test_a_slow_or_broken_answer_holds_up_no_other(serve, logged, script, eventually):
    logged("loss", [1])
    get = serve(program=[script(WITH_ODD_ANSWERS)])
    broken = get("/api/broken")
    assert (broken.status, b"ZeroDivisionError" in broken.body) == (500, True)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(get.ask, "slow")
        try:
            eventually(Path("begun").exists)
            assert get("/").status == 200
            version = get.version()
            assert version
            assert len(trials_of(get)) == 1
            # The index cannot be written beside a read. The poll does not claim that all is as was.
            logged("acc", [1], project="other").dir.rename("proj/trials/20200101-000000-aaaaaa")
            eventually(lambda: get.version() != version)
            assert trials_of(get)
            assert not slow.done()
        finally:
            Path("go").touch()
        assert slow.result() == {"metrics": ["loss"]}
    eventually(lambda: get.version() not in (None, version))
    assert len(trials_of(get)) == 2


def test_it_answers_only_to_its_own_names(serve, logged):
    logged("loss", [1])
    get = serve("--allow_host", "lab.example")
    for host in ("localhost:1", "127.0.0.1", "[::1]:80", "LAB.example"):
        assert get("/", Host=host).status == 200
    for host in ("other.example", "localhost.other.example", "", "[", "192.0.2.1"):
        assert get("/api/overview", Host=host).status == 400


def test_it_serves_files_inertly_and_nothing_outside_the_project(serve, logged):
    Path("private").mkdir()
    (secret := Path("private/key.txt").resolve()).write_text("PRIVATE")
    Path("page.html").write_text("<script>1</script>")
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1)
        skelly.artifact("page.html", "a b/#1.html")
    content = bytes(range(256)) * 20
    stored = {
        suffix: media.store(TrialDir(trial.dir), content, suffix)
        for suffix in (".png", ".wav", ".svg", ".html")
    }
    foreign = logged("PRIVATE", [1], project="elsewhere", name="PRIVATE")
    foreign_file = media.store(TrialDir(foreign.dir), b"PRIVATE", ".png")
    (trial.dir / "media" / foreign_file).symlink_to(secret)
    (trial.dir / "artifacts/key.txt").symlink_to(secret)
    (trial.dir / "artifacts/folder").symlink_to(secret.parent)
    (trial.dir.parent / "linked").symlink_to(foreign.dir)
    shutil.copytree(foreign.dir, trial.dir.parent / "part", copy_function=os.symlink)
    get = serve()

    download = get(f"/files/{trial.id}/a%20b/%231.html")
    assert (download.body, download.headers["Cache-Control"]) == (b"<script>1</script>", "no-cache")
    files = [get(f"/media/{trial.id}/{name}", Accept_Encoding="gzip") for name in stored.values()]
    assert [file.headers["Content-Type"] for file in (*files, download)] == [
        *("image/png", "audio/wav", "image/svg+xml"),
        *["application/octet-stream"] * 2,
    ]
    assert {(file.body, "immutable" in file.headers["Cache-Control"]) for file in files} == {
        (content, True)
    }
    for file in (*files, download):
        assert file.headers["Content-Security-Policy"].startswith("sandbox;")
        assert file.headers["Content-Disposition"].startswith("attachment")
        assert file.headers["X-Content-Type-Options"] == "nosniff"
    part = get(f"/media/{trial.id}/{stored['.wav']}", Range="bytes=10-19")
    assert (part.status, part.body) == (206, content[10:20])

    names = ["key.txt", "folder/key.txt", "../../../../private/key.txt", "../log.txt", "%00"]
    names += ["%2e%2e/" * 4 + "private/key.txt", str(secret), foreign_file, "x" * 300, ".."]
    paths = [f"/{route}/{trial.id}/{name}" for name in names for route in ("files", "media")]
    others = ("linked", "part", "..", "%00", f"..%2F..%2Felsewhere%2Ftrials%2F{foreign.id}")
    for path in paths + [f"/media/{other}/{foreign_file}" for other in others]:
        refused = get(path)
        assert (refused.status, refused.headers["Cache-Control"]) == (404, "no-cache"), path
    assert list(trials_of(get)) == [trial.id]
    assert b"PRIVATE" not in get("/api/overview").body


@pytest.mark.system
def test_a_folder_of_projects_is_listed_and_each_is_opened_when_asked_for(serve, logged):
    odd = "a b#?%41 é&"
    for name in ("plain", "plain", odd, "damaged", "damaged", ".hidden", "../outside"):
        trial = logged("loss", [1], project=f"runs/{name}")
    Path("runs/linked").symlink_to(trial.dir.parents[1])
    Path("runs/notes").mkdir()
    os.makedirs(b"runs/caf\xe9/trials")
    first, second = Path("runs/damaged/trials").iterdir()
    (first / "trial.json").unlink()
    (second / "trial.json").write_text("{")
    Path("runs/plain/skelly.db").unlink(missing_ok=True)
    get = serve("--edit", folder="runs")

    def listing():
        return {each["name"]: each for each in get.ask("projects")["projects"]}

    with skelly.trial(f"runs/{odd}") as running:
        listed = listing()
    assert [each.get("problem") is None for each in listed.values()] == [True, False, True, True]
    assert [(listed[name]["trials"], listed[name]["running"]) for name in ("plain", odd)] == [
        (2, 0),
        (2, 1),
    ]
    assert listed[odd]["active_at"] > listed["plain"]["active_at"]
    assert listing()[odd]["running"] == 0
    assert not Path("runs/plain/skelly.db").exists()

    under = f"/p/{quote(odd)}"
    about = re.search(rb'id="about"[^>]*>([^<]*)', get(f"{under}/").body)[1]
    assert {"project": odd, "folder": "runs"}.items() <= json.loads(about).items()
    assert running.id in get.ask("overview", under)["whole"]["trials"]
    assert get.ask("overview", "/p/damaged")["whole"]["trials"] == {}
    note = {"trial": running.id, "text": "Seen."}
    assert [get.edit("note", note, where).status for where in (under, "/p/plain")] == [200, 404]
    for name in ("linked", ".hidden", "notes", "..", "%2e%2e", "..%2Foutside", "%00", "x" * 300):
        assert get(f"/p/{name}/api/overview").status == 404, name


def test_a_busy_port_gets_a_message(cli, logged):
    logged("loss", [1])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("ui", "--port", taken.getsockname()[1])
    assert (done.returncode, "Choose another" in done.stderr) == (1, True)


@pytest.mark.system
def test_beyond_loopback_it_needs_its_token(logged, script, offline):
    logged("loss", [1])
    client = script("""
        import http.client, subprocess, sys
        from urllib.parse import urlsplit
        command = [sys.executable, "-m", "skelly", "ui", "--host", "0.0.0.0"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            address = urlsplit(server.stdout.readline().strip())
            def get(path, **headers):
                connection = http.client.HTTPConnection("127.0.0.1", address.port)
                connection.request("GET", path, headers=headers)
                return connection.getresponse()
            assert get("/").status == get("/api/overview?token=wr%C3%B6ng").status == 403
            cookie = get(f"/?{address.query}").headers["Set-Cookie"].partition(";")[0]
            assert get("/api/overview", Cookie=cookie).status == 200
            assert get("/api/overview", Cookie=cookie, Host="other.example").status == 400
        finally:
            server.terminate()
        """)
    subprocess.run([*offline, sys.executable, client], check=True, timeout=120)
