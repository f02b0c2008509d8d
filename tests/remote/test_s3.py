import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from shards import contents, holding, save_shards

import skelly
from skelly.folder.checkpoints.records import is_linked

WITH_S3 = Path(__file__).parents[2] / "scripts" / "with-s3.sh"
SESSION = """
skelly() { "$PYTHON" -m skelly "$@" 2>&1; echo "exit $?"; }
skelly sync proj s3://bucket/a/b > push
skelly sync proj s3://bucket/a/b/ > push-again
skelly sync s3://bucket/a/b pulled > pull
skelly sync s3://bucket/a/b pulled > pull-again
skelly tag proj last --add kept > tag
skelly sync proj s3://bucket/a/b > push-tag
skelly sync s3://bucket/a/b pulled > pull-tag
for step in 0 1; do
    skelly sync shards-$step s3://bucket/shards --format json > push-shards-$step
    skelly sync s3://bucket/shards pulled-shards --format json > pull-shards-$step
done
skelly sync proj s3://bucket > push-to-root
skelly sync proj s3://absent/a > no-bucket
unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
skelly sync proj s3://bucket/a/b > no-credentials
"""


@pytest.mark.system
def test_a_project_goes_to_s3_and_back(save):
    for loss in (0.3, 0.1):
        with skelly.trial("proj") as trial:
            save(loss, 0)
    (trial.dir / "empty").touch()
    (trial.dir / "large [1] é+%.bin").write_bytes(large := os.urandom(2**20) * 101)  # In parts.
    with skelly.trial("shards"):
        for step, ranks in enumerate([3, 2]):
            save_shards(1 - step / 10, step, ranks=ranks, keep_last=1)
            shutil.copytree("shards", f"shards-{step}")
    environment = {**os.environ, "PYTHON": sys.executable}
    subprocess.run([WITH_S3, "sh", "-c", SESSION], env=environment, check=True, timeout=300)

    for name, code, expected in [
        ("push", 0, "of 2 trials to s3://bucket/a/b."),
        ("push-again", 0, "nothing to copy"),
        ("pull", 0, "of 2 trials"),
        ("pull-again", 0, "nothing to copy"),
        ("push-tag", 0, "Copied 1 file"),
        ("pull-tag", 0, "Copied 1 file"),
        ("push-to-root", 0, "of 2 trials"),
        ("no-bucket", 1, "the bucket 'absent' does not exist"),
        ("no-credentials", 1, "Set AWS_ACCESS_KEY_ID"),
    ]:
        *lines, status = Path(name).read_text().splitlines()
        assert status == f"exit {code}" and expected in lines[-1], (name, lines)
        assert code == 0 or len(lines) == 1
    best = skelly.Project("pulled").best("loss")
    assert best.checkpoint.is_relative_to(Path("pulled").absolute())
    assert best.checkpoint.read_text() == "0.1"
    assert (best.trial_dir / "large [1] é+%.bin").read_bytes() == large
    assert (best.trial_dir / "empty").read_bytes() == b""

    for name in [f"{way}-shards-{step}" for way in ("push", "pull") for step in range(2)]:
        (document,) = (x for x in Path(name).read_text().splitlines() if x.startswith("{"))
        files = json.loads(document)["trials"][0]["files"]
        assert {f["bytes"] for f in files if f["path"].startswith("best.ckpt")} == {0}, name
    best = skelly.Project("pulled-shards").best("loss")
    assert contents(best.checkpoint) == holding(0.9)
    assert is_linked(best.checkpoint, best.trial_dir / "best.ckpt")
