import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import skelly


@pytest.fixture
def serve():
    servers = []

    def start(*flags):
        command = [sys.executable, "-m", "skelly", "ui", "proj", "--port", "0", *flags]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        address = urlsplit(servers[-1].stdout.readline().strip())
        assert address.hostname == "127.0.0.1"

        def request(path, method="GET", **headers):
            connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=60)
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.body = response.read()
            connection.close()
            return response

        return request

    yield start
    for server in servers:
        server.send_signal(signal.SIGTERM)
        server.communicate(timeout=60)


def test_it_serves_live_data_and_changes_no_trial(serve, eventually):
    with skelly.trial("proj", {"lr": float("inf")}) as trial:
        for step in range(300):
            skelly.metric(iteration=1000 * step, loss=float("nan") if step == 1 else step)
        get = serve()
        overview = json.loads(get("/api/overview").body)
        assert overview["trials"][0]["stats"] == {"loss": [299, 0, 299]}
        assert overview["trials"][0]["params"] == {"lr": {"$float": "inf"}}
        curve = json.loads(get(f"/api/curves?metric=loss&trials={trial.id}").body)[trial.id]
        assert (len(curve["x"]), curve["y"][:3]) == (300, [0, None, 2])
        zoomed = get(f"/api/curves?metric=loss&trials={trial.id}&from=5000&to=6000")
        assert json.loads(zoomed.body)[trial.id]["x"] == [4000, 5000, 6000, 7000]
    changed = eventually(lambda: get(f"/api/overview?since={overview['version']}").body)
    eventually(lambda: json.loads(get("/api/overview").body)["trials"][0]["status"] == "completed")
    version = json.loads(get("/api/overview").body)["version"]
    assert changed and get(f"/api/overview?since={version}").status == 204
    assert json.loads(get("/api/verdict").body)["best"]["value"] == 0
    for method in ("POST", "PUT", "DELETE"):
        assert get(f"/api/trial?id={trial.id}", method).status == 405
    for bad in ("verdict?metric=los", "curves", "curves?metric=loss&points=x", "diff?a=1&b=2"):
        assert get(f"/api/{bad}").status in (400, 404)


def test_it_answers_only_to_its_own_names(serve, logged):
    logged("loss", [1])
    get = serve("--allow_host", "lab.example")
    for host in ("localhost:1", "127.0.0.1", "[::1]:80", "LAB.example"):
        assert get("/", Host=host).status == 200
    for host in ("other.example", "localhost.other.example", "", "[", "192.0.2.1"):
        assert get("/api/overview", Host=host).status == 400


def test_it_serves_nothing_outside_the_project(serve, logged):
    Path("private").mkdir()
    Path("private/key.txt").write_text("PRIVATE")
    Path("page.html").write_text("<script>1</script>")
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1)
        skelly.artifact("page.html", "a b/#1.html")
    foreign = logged("PRIVATE", [1], project="elsewhere", name="PRIVATE")
    (trial.dir / "artifacts/key.txt").symlink_to(Path("private/key.txt").resolve())
    (trial.dir / "artifacts/folder").symlink_to(Path("private").resolve())
    (trial.dir / "log.txt").unlink()
    (trial.dir / "log.txt").symlink_to(Path("private/key.txt").resolve())
    (trial.dir.parent / "linked").symlink_to(foreign.dir)
    shutil.copytree(foreign.dir, trial.dir.parent / "part", copy_function=os.symlink)
    get = serve()

    (artifact,) = json.loads(get(f"/api/trial?id={trial.id}").body)["artifacts"]
    download = get(f"/{artifact['href']}")
    assert download.body == b"<script>1</script>"
    assert download.headers["Content-Type"] == "application/octet-stream"
    names = ["key.txt", "folder/key.txt", "../../../../private/key.txt", "../log.txt", "%00"]
    names += ["%2e%2e/" * 4 + "private/key.txt", str(Path("private/key.txt").resolve())]
    for name in names:
        assert get(f"/files/{trial.id}/{name}").status == 404
    for other in ("linked", "part", f"../../elsewhere/trials/{foreign.id}"):
        assert get(f"/api/trial?id={other}").status == 404
        assert get(f"/api/curves?metric=PRIVATE&trials={other}").body == b"{}"
    assert b"PRIVATE" not in get("/api/overview").body + get(f"/api/trial?id={trial.id}").body


def test_a_busy_port_gets_a_message(cli, logged):
    import socket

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
