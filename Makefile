PYTHON ?= python3
BIN := .venv/bin
LOWEST_PYTHON ?= python3.10
LOWEST := .venv-lowest
INSTALL_LOWEST := $(LOWEST)/bin/python -m pip install --constraint $(LOWEST)/pins.txt
NEWEST := .venv-newest

.PHONY: install run bytecode test test-system test-gpu test-lowest test-newest lint front-end schema bench bench-parts bench-scale

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

run: install
	$(BIN)/skelly run --arch ResNet18
	$(BIN)/skelly report proj/

# Tests start hundreds of processes, which must not each compile skelly if bytecode is switched off.
bytecode: install
	$(BIN)/python -m compileall -q skelly

test: bytecode
	$(BIN)/pytest -q -n 2 -m "not system"

.venv/installed-system: .venv/installed
	$(BIN)/python -m pip install --editable ".[dev,system]"
	touch $@

.venv/installed-wandb: .venv/installed-system scripts/wandb_environments.sh
	scripts/wandb_environments.sh
	touch $@

test-system: .venv/installed-wandb bytecode
	$(BIN)/pytest -q -n 2 --dist loadfile -m system

# It installs nothing, since a machine with a GPU may have no network. Without .venv it uses PYTHON.
test-gpu:
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/gpu_suite.py $(FLAGS)

$(LOWEST)/installed: pyproject.toml
	$(LOWEST_PYTHON) -m venv --clear $(LOWEST)
	sed -nE 's/.*"([a-z][a-z0-9.-]*)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< > $(LOWEST)/pins.txt
	$(INSTALL_LOWEST) --editable ".[dev,huggingface,ignite,lightning,ray,s3]"
	@# Left to itself, pip tries hundreds of boto3 releases before the one that fits the old s3fs.
	$(INSTALL_LOWEST) "moto[server]" \
		boto3==$$($(LOWEST)/bin/python -c "import botocore; print(botocore.__version__)")
	touch $@

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest -q -n 2 -m "not system"
	$(LOWEST)/bin/pytest -q -m system tests/interop/loggers tests/remote
	@# With several nodes on one machine, an old Ray may attach the driver to the one that is killed.
	PYTEST_ADDOPTS="-k 'not killed_node'" $(LOWEST)/bin/pytest -q -m system tests/sweep/test_ray.py

$(NEWEST)/installed: pyproject.toml scripts/newest_python.sh
	scripts/newest_python.sh $(NEWEST)
	touch $@

test-newest: $(NEWEST)/installed
	@echo "Testing without torch on $$($(NEWEST)/bin/python --version)"
	$(NEWEST)/bin/python -m compileall -q skelly
	$(NEWEST)/bin/pytest -q -n 2 -m "not system" --without-torch

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The only target that needs Node, 18 or later.
front-end: node_modules/.package-lock.json
	npm run --silent lint
	npm test --silent

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

schema: install
	$(BIN)/python -m skelly.index.migration > skelly/index/schema.sql

bench: install
	$(BIN)/python benchmarks/peers $(FLAGS)

bench-scale: install
	$(BIN)/python benchmarks/scale_trials.py
	$(BIN)/python benchmarks/scale_values.py
	$(BIN)/python benchmarks/shared_reads.py
	$(BIN)/python benchmarks/wide_logs.py
	$(BIN)/python benchmarks/wandb_import.py

bench-parts: .venv/installed-system
	for name in logging_cost training_overhead saving data_path pruning sweep_speed verdict_rates dashboard media tensorboard_import wandb_log; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done
