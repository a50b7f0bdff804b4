PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
BOTSIEVE_DATA ?=
export BOTSIEVE_DATA

.PHONY: demo test test-integration test-lowest docs lint model accuracy bench papers need-data

demo: .venv/base.stamp
	@mkdir -p build
	$(BIN)/python examples/simulate.py build/simulated.conn.log
	@echo "Scoring a simulated log. The first run also compiles the scoring code."
	$(BIN)/botsieve score build/simulated.conn.log

test: .venv/dev.stamp
	$(BIN)/pytest

test-integration: .venv/dev.stamp
	.ci/install-programs
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest -m integration

test-lowest: | $(BIN)/pip
	.ci/lowest

docs: .venv/dev.stamp
	$(BIN)/python tests/reference.py
	$(BIN)/python tests/pages.py

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

model: need-data .venv/base.stamp
	$(BIN)/botsieve train "$(BOTSIEVE_DATA)/captures/train" --recipe bundled \
		--output plugins/botsieve_plugins/bundled.model

accuracy: need-data .venv/base.stamp
	$(BIN)/python benchmarks/detection.py

bench: need-data .venv/dev.stamp
	$(BIN)/python benchmarks/page.py $(ONLY)

papers: need-data .venv/dev.stamp
	$(BIN)/python benchmarks/papers.py

need-data:
	@test -d "$(BOTSIEVE_DATA)/captures" || \
		{ echo "Set BOTSIEVE_DATA to the folder that holds captures/ (see docs/data.md)." >&2; exit 1; }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "botsieve needs Python 3.14 or later: make PYTHON=/path/to/python3.14")'
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@ .venv/base.stamp
