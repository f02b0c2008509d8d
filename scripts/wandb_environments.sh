#!/usr/bin/env bash
# Makes two environments with the real W&B, which .venv must not have: the tests need it absent too.
set -euo pipefail
cd "$(dirname "$0")/.."

packages_of() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# The newest, over all that .venv has. It is pinned, so that a release cannot fail an old commit.
.venv/bin/python -m venv --clear .venv-wandb-newest
echo "import site; site.addsitedir(r'$(packages_of .venv)')" >"$(packages_of .venv-wandb-newest)/base.pth"
.venv-wandb-newest/bin/python -m pip install --quiet "wandb==${NEWEST_WANDB:-0.32.0}"

# One of April 2024, which wrote its files from Python. It needs pkg_resources and NumPy 1, and so a
# Python before 3.13.
"${OLD_WANDB_PYTHON:-.venv/bin/python}" -m venv --clear .venv-wandb-old
.venv-wandb-old/bin/python -m pip install --quiet wandb==0.16.6 "numpy<2" "setuptools<80" pandas pillow
