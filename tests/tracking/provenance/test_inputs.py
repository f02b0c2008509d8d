"""Which files a command names, and which of those it would rather write."""

import os
from pathlib import Path

import pytest

from skelly.tracking.provenance import inputs

FILES = "a.yaml a.json a.csv other.py secrets.yaml conf/b.yaml conf/m/c.yml conf/.hydra/d.yaml"


@pytest.mark.parametrize(
    ("words", "code", "wanted"),
    [
        ("--cfg a.yaml --data a.csv train.py", "", "a.yaml"),
        ("cfg=./a.yaml --deepspeed a.json", "", "a.json a.yaml"),
        ("--out a.yaml --save_to=a.yaml --results a.json secrets.yaml", "", ""),
        ("bash jobs/run.sh", "", "jobs/env.sh jobs/run.sh other.py"),
        ("--config-dir conf", "", "conf/b.yaml conf/m/c.yml"),
        ("", "@hydra.main(\n  config_path='conf')", "conf/b.yaml conf/m/c.yml"),
        ("", "@hydra.main(config_path='.')", "a.yaml"),
        ("", "add_argument('--cfg', default='a.yaml')\njson.load(open('a.json'))", "a.json a.yaml"),
        ("", "with open('a.yaml', 'w') as f:\n  pass\nPATH = 'a.json'\n# 'conf/b.yaml'", ""),
    ],
)
def test_what_is_read_is_named(script, words, code, wanted):
    for name in FILES.split():
        script("", name)
    script(code, "train.py")
    script(
        '. "$(dirname $0)"/../env.sh env.sh\n# conf/b.yaml\npython other.py > a.yaml', "jobs/run.sh"
    )
    script("source jobs/run.sh", "jobs/env.sh")
    found = inputs.named_by(words.split(), [str(Path("train.py").absolute())], os.getcwd())
    assert sorted(map(os.path.relpath, found)) == wanted.split()


def test_a_config_of_each_seed_is_no_version_of_the_code():
    pattern = ["--cfg=s{seed}.yaml", "{model}.yaml", "{seed}"]
    words = inputs.without_seeded(["--cfg=s3.yaml", "cnn.yaml", "3"], pattern)
    assert words == ["--cfg=", "cnn.yaml", "3"]
