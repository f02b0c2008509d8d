#!/usr/bin/env bash
# newest_python.sh FOLDER makes a virtual environment with skelly and without torch, on the newest
# Python for which the other dependencies install. It tries $NEWEST_PYTHON alone if that is set, or
# else conda-forge's three newest if micromamba is here, or else each python3.N on the PATH.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
venv=${1:?name the folder for the environment}
interpreter=$PWD/.python-newest

requirements() {
    "$venv/bin/python" - <<'PYTHON'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
for line in project["dependencies"] + project["optional-dependencies"]["dev"]:
    if not re.match("torch|import-linter|mypy|pandas-stubs|ruff", line):
        print(line)
PYTHON
}

try() {
    "$1" -m venv --clear "$venv" &&
        requirements >"$venv/requirements.txt" &&
        "$venv/bin/python" -m pip install --quiet --requirement "$venv/requirements.txt" &&
        "$venv/bin/python" -m pip install --quiet --no-deps --editable . &&
        exit 0
    echo "$0: cannot install skelly's dependencies with $1 ($("$1" --version 2>&1))." >&2
}

if [[ -n ${NEWEST_PYTHON:-} ]]; then
    try "$NEWEST_PYTHON"
elif hash micromamba 2>/dev/null; then
    wanted=python
    for _ in 1 2 3; do
        rm -rf "$interpreter"
        micromamba create --quiet --yes --prefix "$interpreter" --channel conda-forge "$wanted" || break
        try "$interpreter/bin/python"
        wanted="python<$("$interpreter/bin/python" -c 'import sys; print(*sys.version_info[:2], sep=".")')"
    done
else
    echo "$0: there is no micromamba to fetch a Python, so trying those on the PATH." >&2
    for name in $(compgen -c python3. | grep -E '^python3\.[0-9]+$' | sort -urV); do
        try "$name"
    done
fi
echo "$0: no Python worked. Name one, 3.11 or later, with NEWEST_PYTHON=." >&2
exit 1
