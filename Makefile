PYTHON ?= python3
QVBS ?= ../shared/data/qvbs
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/ready
	$(BIN)/steersman solve examples/machine.csv --discount 0.95 --start new

test: .venv/ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/race.py
	.venv-bench/bin/python benchmarks/race.py --variants
	.venv-bench/bin/python benchmarks/race_bandits.py
	$(if $(wildcard $(QVBS)),.venv-bench/bin/python benchmarks/race_reach.py $(QVBS))
	.venv-bench/bin/python benchmarks/live.py $(POSTGRES)
	.venv-bench/bin/python benchmarks/learning.py
	.venv-bench/bin/python benchmarks/interfaces.py
	.venv-bench/bin/python benchmarks/scale.py

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv-bench/ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable . -r benchmarks/requirements.txt
	touch $@
