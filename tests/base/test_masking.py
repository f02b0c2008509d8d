"""Which parameters are masked, what the user is told, and how to overrule that."""

import json
from pathlib import Path

import pytest

import skelly
from skelly.base import secrets
from skelly.base.secrets import MASK, masked_argv, masked_params, scrub

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"

SETTINGS = {
    "readout_token": "mean",
    "positive_token": "good",
    "negative_token": "terrible",
    "response_token": "### Response:",
    "instruction_token": "Human:",
    "answer_token": "\u0120Yes",
    "yes_token": "\u2581yes",
    "user_token": "USER:",
    "bot_token": "<|assistant|>",
    "sentinel_token": "extra_id_0",
    "probe_token": "layer12_mean",
    "summary_token": "mean_of_last_four_layers",
    "modifier_token": "<new1>+<new2>",
    "identifier_token": "sks",
    "decoder_start_token": "en_XX",
    "lang_token": "eng_Latn",
    "word_delimiter_token": "|",
    "pad_token": "<pad>",
    "eos_token": "<|im_end|>",
    "cls_token": "[CLS]",
    "class_token": True,
    "stop_token": "eos",
    "step_token": "ki",
    "token": "cls",
    "forced_bos_token_id": 250004,
    "max_tokens": 4096,
    "num_token": 12345678,
    "tokens_per_sample": 512,
    "reg_tokens": 4,
    "sort_key": "length",
    "dataset_text_key": "text",
    "client_key": "client_id",
    "cache_key": KEY,
    "num_secret": 100,
    "n_secret": 1000000,
    "secret_size": 100,
    "lambda_secret": 0.5,
    "beta_secret": 2,
    "max_password": 16,
    "first_pass": "greedy",
    "chat.bot_token": "Assistant:",
    "reply_token": "ASSISTANT_RESPONSE:",
    "task_token": "translate_English_to_German:",
    "model_token": "unused10",
    "turn_token": "USER_TURN_MARKER",
    "concept_token": "sks1person",
    "label_token": "entertaining",
}
SECRETS = {
    "hf_token": "word",
    "hub_token": "word",
    "push_to_hub_token": "word",
    "use_auth_token": "word",
    "github.token": "word",
    "neptune_api_token": "word",
    "refresh_token": "word",
    "bot_token": "123456:ABC-DEF1234ghIkl",
    "acme_token": "hunter22",
    "vendor_token": "qwhzkxnvbtrlpsmdfg",
    "other_token": "my_secret_value",
    "token": "abc123",
    "pad_token": KEY,
    "api_key": 12345,
    "wandb_api_key": "word",
    "client_key": KEY,
    "password": 1234,
    "db_password": "two words",
    "client_secret": "word",
    "secret": 84629173,
    "labelstudio_token": "word",
    "zenodo_token": "my_lab_2024",
    "inhouse_token": "qwertyuiopas",
}


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_distinctive", ())
    monkeypatch.setattr(secrets, "_remembered", set())
    monkeypatch.setattr(secrets, "_environment_seen", {})
    monkeypatch.setattr(secrets, "_marked", {}, raising=False)


def records():
    return [json.loads(path.read_text()) for path in sorted(Path("proj").rglob("trial.json"))]


@pytest.mark.parametrize(("name", "value"), SETTINGS.items())
def test_a_setting_is_kept_everywhere(name, value):
    assert masked_params({name: value}) == {name: value}
    words = [f"--{name}", str(value), f"--{name}={value}", f"model.{name}={value}"]
    assert masked_argv(words) == words
    text = f"train({name}={value!r})\n+{name}: {value}\n"
    assert scrub(text) == text


@pytest.mark.parametrize(("name", "value"), SECRETS.items())
def test_a_secret_is_masked_everywhere(name, value):
    assert masked_params({name: value}) == {name: MASK}
    assert masked_argv([f"--{name}", str(value)]) == [f"--{name}", MASK]
    assert str(value) not in scrub(f"train({name}={value!r})")


@pytest.mark.parametrize(
    "text",
    ["host=db password={} dbname=x", "password={} host=db", "Server=db;Pwd={};", "a=1; PWD={}"],
)
def test_a_connection_string_loses_its_password(text):
    assert scrub(text.format("winter-is-here")) == text.format(MASK)
    code = "connect(host=host, password=word, pwd=other)\nA=1 PWD=/home/me make"
    assert scrub(code) == code


def test_settings_named_like_tokens_are_different_work():
    for word in ("mean", "cls", "mean"):
        with skelly.trial("proj", {"readout_token": word}, resume="auto"):
            skelly.metric(loss=len(word))
    assert [record["params"]["readout_token"] for record in records()] == ["mean", "cls"]


def test_one_line_names_what_was_masked_and_the_way_out(capsys):
    for _ in range(2):
        with skelly.trial("proj", {"api_key": KEY, "token": "good", "lr": 1, "rule": MASK}):
            pass
    (line,) = capsys.readouterr().err.splitlines()
    assert "api_key, token." in line
    assert "skelly.mark_secret('token', False)" in line
    assert KEY not in line


def test_a_secret_added_later_is_announced_too(capsys):
    with skelly.trial("proj", {"lr": 1}) as trial:
        assert capsys.readouterr().err == ""
        trial.update_params({"password": "hunter22"})
    assert "password" in capsys.readouterr().err


def test_a_name_can_be_marked_either_way():
    skelly.mark_secret("token", False)
    skelly.mark_secret("db-login")
    given = {"probe.token": "good", "hf_token": "word", "a.db_login": "me", "db_login.pin": 7}
    assert masked_params(given) == dict.fromkeys(given, MASK) | {"probe.token": "good"}
    assert masked_argv(["--token", "good", "--db_login=me"]) == [
        "--token",
        "good",
        "--db_login=***",
    ]
    assert scrub('f(token="good", db_login="me")') == 'f(token="good", db_login="***")'


@pytest.mark.parametrize("arguments", [("",), (["token"],), ("token", "other")])
def test_a_bad_mark_is_refused(arguments):
    with pytest.raises(skelly.SkellyError, match="mark_secret"):
        skelly.mark_secret(*arguments)


def test_marks_reach_sweeps_resumes_and_reruns(script, cli):
    path = script("""
        import skelly

        skelly.mark_secret("token", False)
        skelly.mark_secret("login")

        @skelly.experiment
        def train(token="fine", login="nobody"):
            print("using", token, login)
            skelly.metric(loss=len(token))
    """)
    login = ("--login", "ada-1815")
    swept = cli("sweep", path, "--grid", "token=good,awful", *login)
    assert swept.returncode == 0, swept.stderr
    assert "mark_secret" in swept.stderr
    first = next(record["id"] for record in records() if record["params"]["token"] == "good")
    assert "using good ada-1815" in cli("run", path, "--resume", first, *login).stdout
    assert cli("rerun", first, *login).returncode == 0
    assert sorted(record["params"]["token"] for record in records()) == ["awful", "good", "good"]
    files = [file for file in Path("proj").rglob("*") if file.is_file()]
    assert [file for file in files if b"ada-1815" in file.read_bytes()] == []


def test_a_doubtful_mask_is_named_when_work_is_skipped_or_grouped(capsys):
    for seed, word in ((1, "good"), (1, "bad"), (2, "bad")):
        params = {"token": word, "api_key": KEY}
        with skelly.trial("proj", params, seed=seed, resume="auto"):
            skelly.metric(loss=1)
    assert "does not record token in full" in capsys.readouterr().err
    skelly.Project("proj").summary("loss")
    assert "may differ in token," in capsys.readouterr().err


def test_the_source_copy_runs_with_its_secrets_masked(script, python):
    path = script(rf"""
        import skelly

        def connect(**options):
            return options

        password1 = pass_word_9 = "x"  # was pass_word_9
        options = connect(
            num_secret=100, response_token="### Response:", api_key="{KEY}",
            secret=84629173, pin_password=pass_word_9,
            password=password1
        )
        print(f"{{pass_word_9}}", "say \"token={KEY}\"", options["response_token"])
        with skelly.trial("proj", options | {{"db_password": "pass_word" "_9"}}):
            pass
    """)
    assert python(path).returncode == 0
    (copy,) = Path("proj").rglob("train.py")
    text = copy.read_text()
    assert [secret for secret in (KEY, "84629173", "was pass_word_9") if secret in text] == []
    assert "num_secret=100" in text
    done = python(copy)
    assert done.stdout == 'x say "token=***" ### Response:\n', done.stderr


def test_tags_and_names_given_later_are_masked(cli, logged):
    token = "hf_" + "aB3" * 12
    logged("loss", [1])
    done = cli("tag", "last", "--add", token, "--add", "plain", "--name", f"with {token}")
    assert token not in done.stdout + done.stderr
    assert MASK in done.stderr
    assert [(r["name"], r["tags"]) for r in records()] == [("with ***", [MASK, "plain"])]
    assert cli("tag", "last", "--remove", token).returncode == 0
    assert records()[0]["tags"] == ["plain"]
