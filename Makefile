PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long cluster-test image-test quick lint references bench paper

demo: .venv/.installed
	$(BIN)/raycert demo

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not long'

test-long: .venv/.installed-dev
	$(BIN)/hf download --quiet timm/resnet18.a1_in1k model.safetensors || echo "Its test will skip."
	$(BIN)/pytest -n 2 --dist loadgroup -m long

cluster-test: .venv/.installed-dev
	$(BIN)/python -m tests.cluster.hosts

image-test:
	docker/check.sh

quick: lint
	$(BIN)/pytest -n 2 -m 'not slow and not gpu'

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

references: .venv/.installed-dev
	$(BIN)/python tests/maths/make_references.py

bench: .venv/.installed-bench
	$(BIN)/python -m tests.benchmarks

paper: .venv/.installed
	$(BIN)/python -m jobs.paper

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv/.installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev,bench]'
	touch $@
