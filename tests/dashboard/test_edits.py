from pathlib import Path

import pytest

import skelly


def stored(trial):
    found = skelly.Project("proj").trial(trial.id)
    return found.name, list(found.tags), [note.text for note in found.notes]


@pytest.mark.system
def test_without_the_flag_every_write_is_refused(serve, logged):
    trial = logged("loss", [1], name="old")
    ui = serve()
    assert ui.address.query == ""
    for name in ("labels", "note", "other"):
        refused = ui.edit(name, {"trials": [trial.id], "trial": trial.id, "name": "x", "text": "x"})
        assert (refused.status, b"--edit" in refused.body) == (403, True)
    assert stored(trial) == ("old", [], [])


def test_an_edit_needs_the_token_and_the_pages_own_origin(serve, logged):
    trial = logged("loss", [1])
    ui = serve("--edit", "--allow_host", "lab.example")
    tag = {"trials": [trial.id], "add": ["paper"]}
    origins = [
        None,
        "null",
        "http://other.example",
        "http://127.0.0.1:1",
        "http://127.0.0.1",
        "//[",
    ]
    for headers in [
        *({"Origin": origin} for origin in origins),
        *({"X_Skelly_Edit": token} for token in (None, "", "wröng", ui.edit_token[:-1])),
        {"Origin": "http://lab.example:1", "Host": "lab.example:2"},
        {"Origin": "http://127.0.0.1:9", "Host": f"localhost:{ui.address.port}"},
    ]:
        assert ui.edit("labels", tag, **headers).status == 403, headers
    assert ui("/edit/labels").status == 405
    page = ui(f"/?{ui.address.query}")
    assert ui.edit_token.encode() not in page.body
    assert "Set-Cookie" not in page.headers
    assert stored(trial) == (None, [], [])
    assert ui.edit("labels", tag).status == 200
    assert ui.edit("labels", tag | {"name": "new"}, Origin="https://lab.example").status == 200
    assert stored(trial) == ("new", ["paper"], [])


@pytest.mark.system
def test_edits_do_what_the_commands_do(serve, logged):
    finished, foreign = logged("loss", [1], name="old"), logged("loss", [1], project="elsewhere")
    Path("proj/trials/linked").symlink_to(foreign.dir)
    secret = "hf_" + "a1B2" * 9
    ui = serve("--edit")
    with skelly.trial("proj") as running:
        both = [finished.id, running.id]
        versions = [ui.version()]
        for name, fields in [
            ("labels", {"trials": both, "add": ["a", "b, <c>"]}),
            ("labels", {"trials": both, "remove": ["a"]}),
            ("labels", {"trials": [running.id], "name": "新しい"}),
            ("labels", {"trials": [finished.id], "name": ""}),
            ("labels", {"trials": [finished.id], "name": "  "}),
            ("note", {"trial": running.id, "text": " Two\nlines "}),
        ]:
            assert b'"is_masked":false' in ui.edit(name, fields).body
            version = ui.version()
            assert version not in versions
            versions.append(version)
        skelly.metric(loss=1)
    assert stored(running) == ("新しい", ["b, <c>"], ["Two\nlines"])

    one = {"trials": [finished.id]}
    for status, name, fields in [
        (400, "labels", one | {"name": "best"}),
        (400, "labels", one | {"name": 1}),
        (400, "labels", one | {"add": ["fine", " "]}),
        (400, "labels", one | {"remove": ["unknown"]}),
        (400, "labels", {"trials": both, "name": "twins"}),
        (404, "labels", {"trials": [finished.id, "last"], "add": ["x"]}),
        (404, "labels", {"trials": ["linked"], "add": ["x"]}),
        (404, "labels", {"trials": [str(foreign.dir)], "add": ["x"]}),
        (400, "note", {"trial": finished.id, "text": " "}),
        (400, "note", {"trial": finished.id}),
    ]:
        assert ui.edit(name, fields).status == status, fields
    assert stored(finished) == (None, ["b, <c>"], [])

    for name, fields in [("labels", {"add": [secret]}), ("note", {"text": f"With {secret}"})]:
        reply = ui.edit(name, one | {"trial": finished.id} | fields).body
        assert b'"is_masked":true' in reply
        assert secret not in f"{reply} {stored(finished)}"


@pytest.mark.system
def test_a_read_only_project_is_shown_and_left_as_it_was(serve, logged, private_mounts):
    trial = logged("loss", [1], name="old")
    read_only = 'mount --bind proj proj && mount -o remount,bind,ro proj && exec "$@"'
    ui = serve("--edit", within=[*private_mounts, "sh", "-c", read_only, "sh"])
    assert trial.id in ui.ask("overview")["whole"]["trials"]
    for name in ("labels", "note"):
        refused = ui.edit(name, {"trials": [trial.id], "trial": trial.id, "name": "x", "text": "x"})
        assert b"Read-only file system" in refused.body
    assert stored(trial) == ("old", [], [])
