PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench pictures

demo: .venv/base.installed
	$(BIN)/fitline fit examples/penguins.csv "body_mass_g ~ poly(flipper_length_mm) + species + sex"

test: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m benchmarks.layouts)

pictures: .venv/test.installed
	KEEP_PICTURES=1 $(BIN)/pytest -q tests/test_docs.py -k tutorial

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
