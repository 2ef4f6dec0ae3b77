PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest bench pictures reference

demo: .venv/base.installed
	$(BIN)/fitline fit examples/penguins.csv "bill_depth_mm ~ bill_length_mm"

test: .venv/test.installed
	$(MAKE) -j2 lint pytest

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/test.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m benchmarks.layouts)

pictures: .venv/test.installed
	KEEP_PICTURES=1 $(BIN)/pytest -q tests/test_docs.py -k 'tutorial or README'

reference: .venv/test.installed
	$(BIN)/python tests/reference_page.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
