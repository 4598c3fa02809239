PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench

demo: $(INSTALLED)
	$(BIN)/conformal-bounds demo --out demo

test: $(INSTALLED)
	.ci/system-packages
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED) .venv-rtk/.installed
	$(BIN)/python -m Testing.benchmarks.reconstruction --rtk-python .venv-rtk/bin/python

$(INSTALLED): pyproject.toml constraints.txt Resources/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The peer is 1.8 GB and only the benchmark needs it.
.venv-rtk/.installed:
	$(PYTHON) -m venv .venv-rtk
	.venv-rtk/bin/pip install --quiet 'itk-rtk==2.7.*'
	touch $@
