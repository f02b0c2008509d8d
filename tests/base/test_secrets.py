import argparse
import inspect
import os
import tokenize
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.base import secrets
from skelly.base.secrets import MASK, is_secret_name, masked_argv, masked_params, scrub

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_distinctive", ())
    monkeypatch.setattr(secrets, "_remembered", set())
    monkeypatch.setattr(secrets, "_environment_seen", {})


def files_holding(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [(f.name, text) for f in files for text in texts if text.encode() in f.read_bytes()]


SECRET_NAMES = """api_key apiKey --hf-token db.password PGPASSWORD WANDB_API_KEY client_secret token
AWS_SECRET_ACCESS_KEY headers.Authorization DB_PASS password2 ++wandb.key"""
ORDINARY_NAMES = """max_tokens tokenizer pad_token eos_token_id token_dropout key_dim sort_key key
keypoints author secretary num_passes PWD SSH_AUTH_SOCK password_file low_pass
TOKENIZERS_PARALLELISM additional_special_tokens"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_secret_names_are_masked(name):
    assert is_secret_name(name)
    assert masked_params({name: "word"}) == {name: MASK}


@pytest.mark.parametrize("name", ORDINARY_NAMES.split())
def test_ordinary_names_are_not(name):
    assert not is_secret_name(name)
    assert masked_params({name: "layer4_conv2_weight"}) == {name: "layer4_conv2_weight"}


def test_the_value_decides_under_an_ambiguous_name():
    plain = {"use_auth_token": True, "token": 5, "fill_token": "<x>", "api_key": None, "secret": ""}
    assert masked_params(plain) == plain
    hidden = {"password": 123456, "key": KEY, "credentials.openai": KEY}
    assert set(masked_params(hidden).values()) == {MASK}


def test_lists_urls_and_copies_of_a_secret_are_masked_the_same_way_twice():
    params = {
        "note": "uses hunter22",
        "hooks": [{"name": "a", "token": "abc"}, ["--password", "hunter22"]],
        "store": "postgres://me:p@ss@db/x?sslmode=require&access_token=abc",
    }
    expected = {
        "note": "uses ***",
        "hooks": [{"name": "a", "token": MASK}, ["--password", MASK]],
        "store": "postgres://me:***@db/x?sslmode=require&access_token=***",
    }
    assert masked_params(params) == masked_params(params) == masked_params(expected) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--api_key x --user x", "--api_key *** --user x"),
        ("--hf-token=x --max_tokens=9", "--hf-token=*** --max_tokens=9"),
        ("db.password=x +db.user=x", "db.password=*** +db.user=x"),
        ("--use_auth_token --lr 1 --use_auth_token True", None),
        ("token password", None),
    ],
)
def test_command_lines(words, expected):
    assert masked_argv(words.split()) == (expected or words).split()


def test_a_short_flag_is_masked_by_the_parameter_that_it_sets():
    masked_params({"password": "word"})
    assert masked_argv(["-p", "word"]) == ["-p", MASK]


@pytest.mark.parametrize(
    "token",
    [
        "hf_" + "aB3" * 12,
        "ghp_" + "aB3" * 12,
        "sk-proj-" + "aB3" * 12,
        "AKIA" + "AB34" * 4,
        "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + "." + "c" * 12,
    ],
)
def test_tokens_are_known_by_their_shape(token):
    assert scrub(f"login({token!r})") == "login('***')"


def test_the_environment_is_followed_as_it_changes(monkeypatch):
    assert scrub(KEY) == KEY
    monkeypatch.setenv("SOME_API_KEY", KEY)
    monkeypatch.setenv("SOME_SECRET", os.getcwd())
    assert scrub(f"x{KEY} {os.getcwd()}") == f"x*** {os.getcwd()}"


@pytest.mark.parametrize(
    "line",
    [
        "Namespace(user='postgres', password='{}')",
        '{{"user": "postgres", "password": "{}"}}',
        'def train(user="postgres", password: str = "{}"):',
        'add_argument("--password", help="for postgres",\n    default="{}")',
        "postgres --password {} --user postgres",
    ],
)
def test_a_common_word_is_masked_only_beside_its_name(line):
    masked_params({"password": "postgres"})
    assert scrub(line.format("postgres")) == line.format(MASK)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('API_KEY = "{}"', KEY),
        ('os.environ["WANDB_API_KEY"] = "{}"', KEY),
        ('os.getenv("MY_TOKEN", "{}")', KEY),
        ("connect(password='{}')", "hunter22"),
        ("+  password: {}\n", "hunter22"),
        ("https://{}@host/x", KEY),
        ("-----BEGIN PRIVATE KEY-----{}-----END PRIVATE KEY-----", f"\n{KEY}\n{KEY}\n"),
    ],
)
def test_secrets_that_were_never_given_are_found_in_code(line, value):
    assert scrub(line.format(value)) == line.format(MASK)


@pytest.mark.parametrize("module", [argparse, tokenize, urllib.request])
def test_weak_secrets_never_mangle_code(module):
    weak = ("password", "self", "token", "e", "10", "default")
    masked_params({f"{number}.password": value for number, value in enumerate(weak)})
    lines = [line for line in inspect.getsource(module).splitlines() if "://" not in line]
    assert [line for line in lines if scrub(line) != line] == []


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@host/x.git",
        'f"postgres://{user}:{password}@{host}"',
        "task-specific-fine-tuning-of-the-2nd-model sk-learn",
        "token = input_ids[0]\n",
        f"cache_key={KEY} sha256={KEY}",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text) == text


@given(st.text(), st.text())
def test_a_distinctive_secret_never_survives(before, after):
    masked_params({"api_key": KEY})
    assert KEY not in scrub(before + KEY + after)


def test_no_file_of_a_project_holds_a_secret(script, cli, tmp_path):
    script("db: {password: from-config-77}\n", "config.yaml")
    path = script("""
        import dataclasses, os, skelly

        @dataclasses.dataclass
        class Db:
            password: str = ""

        @dataclasses.dataclass
        class Options:
            api_key: str = ""
            hf_token: str = "hard-coded-55"
            db: Db = dataclasses.field(default_factory=Db)

        @skelly.experiment
        def train(options: Options):
            print(options, os.environ["MY_TOKEN"])
            raise ValueError(options.api_key)
    """)
    flags = ["--api_key", "from-flag-66", "--config", "config.yaml"]
    done = cli("run", path, *flags, env={"MY_TOKEN": "from-env-88"})
    given = ("from-flag-66", "hard-coded-55", "from-config-77", "from-env-88")
    assert all(value in done.stdout for value in given), done.stderr
    assert files_holding(tmp_path / "proj", *given) == []


def test_updated_and_resumed_parameters_are_masked_but_stay_real_for_the_script(tmp_path):
    with pytest.raises(KeyError), skelly.trial("proj", {"token": "first-11"}) as first:
        first.update_params({"db": {"password": "second-22"}})
        assert first.params == {"token": "first-11", "db.password": "second-22"}
        raise KeyError
    with pytest.raises(KeyError), skelly.trial("proj", {"token": "third-33"}, resume="auto") as t:
        assert (t.id, t.params["token"]) == (first.id, "third-33")
        raise KeyError
    with skelly.trial("proj", {"api_key": "fourth-44"}, resume=t.id, allow_changes=True) as last:
        assert last.params["api_key"] == "fourth-44"
    assert files_holding(tmp_path, "first-11", "second-22", "third-33", "fourth-44") == []
