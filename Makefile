PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install sweep memory quick test lint wheel docs bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev,memory]"
	@touch $@

sweep: install
	@$(BIN)/lcbench sweep $(MODEL) $(ARGS)

memory: install
	@$(BIN)/lcbench memory $(MODEL) $(ARGS)

quick: install
	$(BIN)/python -m pytest -n auto -m "not (real or slow or figures)" $(ARGS)

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache

wheel: install
	$(BIN)/python scripts/check_packages.py $(ARGS)

docs: install
	$(BIN)/python scripts/command_reference.py

bench: install
	$(BIN)/python -m benchmarks $(ARGS)
