PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test test-system lint schema bench bench-parts bench-scale

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

run: install
	$(BIN)/skelly run --arch ResNet18
	$(BIN)/skelly report proj/

test: install
	$(BIN)/pytest -q -n 2 -m "not system"

.venv/installed-system: .venv/installed
	$(BIN)/python -m pip install --editable ".[dev,system]"
	touch $@

test-system: .venv/installed-system
	$(BIN)/pytest -q -m system

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: install
	$(BIN)/python -m skelly.store.migration > skelly/store/schema.sql

bench: install
	$(BIN)/python benchmarks/peers $(FLAGS)

bench-scale: install
	$(BIN)/python benchmarks/scale_trials.py
	$(BIN)/python benchmarks/scale_values.py

bench-parts: .venv/installed-system
	for name in logging_cost training_overhead data_path pruning sweep_speed dashboard tensorboard_import; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done
