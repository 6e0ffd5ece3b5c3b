PYTHON ?= python3
PROCESSES ?= 3
BIN := .venv/bin

.PHONY: install demo test check bench chaos packages

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q -j 0 reservoir */reservoir_*/
	touch $@

demo: install
	$(BIN)/reservoir demo demo

test: install
	$(BIN)/pytest --numprocesses $(PROCESSES) --dist loadgroup $(ARGS)

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install
	PYTHONPATH=tests $(BIN)/python -m chaos $(ARGS)

packages: install
	$(BIN)/python -m scripts.packages $(ARGS)
