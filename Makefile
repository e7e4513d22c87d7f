PYTHON ?= python3
FROM ?= $$away/*.whl
QVBS ?= ../shared/data/qvbs
BIN := .venv/bin

.PHONY: demo test lint installs bench ordinary coverage

demo: .venv/ready
	$(BIN)/steersman solve examples/machine.csv --discount 0.95 --start new

test: .venv/ready
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

installs: .venv/ready
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $$away .; \
	cp examples/machine.csv $$away; cd $$away; $(PYTHON) -m venv env; \
	env/bin/python -m pip install --quiet --no-compile $(FROM); \
	test -f env/lib/*/site-packages/steersman/py.typed; \
	env/bin/steersman --version; \
	env/bin/steersman solve machine.csv --discount 0.95 --report machine.html; \
	env/bin/steersman play --every 1000 --plot play.png; \
	env/bin/steersman solve gym:Taxi-v4 --discount 1 2>&1 | grep 'pip install gymnasium'

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/race.py
	.venv-bench/bin/python benchmarks/race.py --variants
	.venv-bench/bin/python benchmarks/slow_mixing.py
	.venv-bench/bin/python benchmarks/race_bandits.py
	$(if $(wildcard $(QVBS)),.venv-bench/bin/python benchmarks/race_reach.py $(QVBS))
	.venv-bench/bin/python benchmarks/live.py $(POSTGRES)
	.venv-bench/bin/python benchmarks/live_load.py
	.venv-bench/bin/python benchmarks/live_year.py
	.venv-bench/bin/python benchmarks/learning.py
	.venv-bench/bin/python benchmarks/interfaces.py
	.venv-bench/bin/python benchmarks/scale.py
	.venv-bench/bin/python benchmarks/memory.py

ordinary: .venv/ready
	$(BIN)/python benchmarks/ordinary_models.py

coverage: .venv/ready
	$(BIN)/python benchmarks/intervals.py

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv-bench/ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable . -r benchmarks/requirements.txt
	touch $@
