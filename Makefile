PYTHON ?= python3
DATA ?=
BIN := .venv/bin

.PHONY: demo test lint benchmark docs notebooks

demo: .venv/.package
	$(BIN)/pgm-discrim demo

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.benchmark
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ONLY)

docs: .venv/.package
	$(BIN)/python docs/build_reference.py

notebooks: .venv/.test
	$(BIN)/python -m pytest --nbmake --overwrite tutorials

.venv/.package: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Every extra, and one of the dependency groups in pyproject.toml.
.venv/.test .venv/.lint .venv/.benchmark: .venv/.%: .venv/.package
	$(BIN)/python -m pip install --quiet --editable ".[plot,parquet,dask]" --group $*
	touch $@
