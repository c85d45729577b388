# Each target installs what it needs into .venv. PYTHON must be Python 3.14 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(VENV)

.PHONY: demo test lint docs model open-model

demo: $(VENV)/.installed
	$(BIN)/ultrasync demo

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

model: $(VENV)/.installed-train
	$(BIN)/python -m scripts.train_bundled "$(CORPUS)"

open-model: $(VENV)/.installed-train
	$(BIN)/python -m scripts.train_open

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.installed: setup.py | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-%: setup.py | $(BIN)/uv
	$(INSTALL) -e ".[$*]"
	touch $@
