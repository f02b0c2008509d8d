"""Every block of every page runs, unless a table here or in shell.py says why it cannot."""

import re
import textwrap
from pathlib import Path

import pytest

from skelly.postprocess.defaults import Defaults, read_defaults

from .manual import PAGES, ROOT, blocks, commands, fenced
from .shell import NOT_CHECKED, ONLY_PARSED, check, is_listed, status_of, status_of_parsing

# Pages whose blocks need a set-up of their own, and the tests that give it to them.
RUN_ELSEWHERE = {
    "docs/start/tutorial.md": ["tests/docs/test_tutorial.py"],
    "docs/guides/did-it-help.md": [
        "tests/experiments/test_did_it_help.py",
        "tests/experiments/test_rl.py",
    ],
    "experiments/did_it_help/README.md": ["tests/experiments/test_did_it_help.py"],
    "experiments/rl/README.md": ["tests/experiments/test_rl.py"],
    "docs/guides/wandb.md": ["tests/docs/test_wandb_page.py"],
    "docs/guides/integrations.md": [
        "tests/interop/loggers/test_manual.py",
        "tests/docs/test_recipes.py",
    ],
}

# A page's Python blocks run as one script. This is what it assumes, and what it must leave.
BEFORE = {
    "docs/guides/training-kit.md": """
        from skelly.recipes.classifier import main
        main(["--arch", "MLP", "--epochs", "1"])
        """,
}
AFTER = {
    "docs/start/concepts.md": """
        assert list(skelly.Project("proj").summary("val_loss")["n"]) == [3, 3]
        """,
    "docs/guides/checkpoints.md": """
        assert list(skelly.df_from_proj("proj")["iteration"]) == list(range(5))
        assert skelly.Project("custom").best().checkpoint.read_text() == "0.75"
        """,
    "docs/guides/training-kit.md": """
        assert scores["acc"] == best.value
        """,
}
SHRUNK_PYTHON = {'build_model("ResNet18"': 'build_model("MLP"'}


def pages_with(*languages):
    return [page for page in PAGES if any(blocks(page, language) for language in languages)]


def replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("page", sorted(set(pages_with("python")) - set(RUN_ELSEWHERE)))
def test_python_blocks_run(page, script, own_model_names):
    code = [replaced(block, SHRUNK_PYTHON) for block in blocks(page, "python")]
    before, after = (textwrap.dedent(table.get(page, "")) for table in (BEFORE, AFTER))
    assert status_of(["python", str(script("\n".join([before, *code, after])))]) == 0


@pytest.mark.parametrize("page", sorted(set(pages_with("sh", "yaml")) - set(RUN_ELSEWHERE)))
def test_commands_run(page, workspace):
    for config in blocks(page, "yaml"):
        for name in ("study.yaml", "space.yaml"):
            Path(name).write_text(config, encoding="utf-8")
        assert status_of(["skelly", "sweep", "train.py", "--config", name, "--dry_run"]) == 0
    for words in commands(page):
        check(words)


@pytest.mark.parametrize("page", pages_with("sql"))
def test_queries_run(page, workspace, sql):
    assert all(sql(query) for query in blocks(page, "sql"))


@pytest.mark.parametrize("page", pages_with("toml"))
def test_a_projects_defaults_are_read(page):
    for text in blocks(page, "toml"):
        Path("skelly.toml").write_text(text, encoding="utf-8")
        assert read_defaults(Path("skelly.toml")) != Defaults()


@pytest.mark.parametrize("page", PAGES)
def test_no_example_hides_in_a_block_that_is_not_run(page):
    for language, text in fenced(page):
        if language not in ("python", "sh", "yaml", "sql", "toml"):
            assert language in ("text", "json", "diff"), f"Nothing runs {language!r}:\n{text}"
            assert not re.search(r"^(\$ )?(skelly [a-z]|python |import )", text, re.M), text


def test_every_exemption_is_still_needed():
    everything = [words for page in PAGES for words in commands(page)]
    for pattern in {**ONLY_PARSED, **NOT_CHECKED}:
        assert any(is_listed(words, [pattern]) for words in everything), pattern
    assert {*BEFORE, *AFTER} <= set(pages_with("python"))
    for page, tests in RUN_ELSEWHERE.items():
        assert all(page in (ROOT / test).read_text(encoding="utf-8") for test in tests)


@pytest.mark.parametrize(
    "line", ["skelly run --arch MLP --epoch 1", "skelly sweep train.py --grid rate=1,2"]
)
def test_parsing_alone_catches_a_wrong_flag(line, workspace):
    assert status_of_parsing(line.split()) == 2
