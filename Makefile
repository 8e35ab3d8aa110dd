PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs notebooks installs

demo: .venv/core
	$(BIN)/python examples/demo.py

test: .venv/test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/sphinx-build -q -W -b html docs docs/_build

# Runs the notebooks again and stores their outputs. The fourth needs torch in .venv.
notebooks: .venv/docs .venv/test
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

installs: .venv/test
	$(BIN)/python -m pytest -q -n 2 tests/installs.py

.venv/core: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/%: .venv/core
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
