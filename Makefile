PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
ENVIRONMENTS := $(patsubst tests/stacks/environments/%.txt,.cache/environments/%/.installed,$(wildcard tests/stacks/environments/*.txt))

# The tests start Python hundreds of times, and would compile everything each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-oldest test-newest test-stacks test-collector test-backends test-browser test-spark lint format bench

demo: .venv/.product
	$(BIN)/toolcheck demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-slow: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m slow

test-stacks: .venv/.dev $(ENVIRONMENTS)
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m stacks

# What leans most on other libraries, in environments of their own.
VERSION_TESTS := tests/demo tests/cli/test_help.py tests/contracts/test_schemas.py tests/otlp/test_decode.py \
  tests/server/test_otlp.py tests/capture/test_endpoint.py tests/capture/test_entry_points.py \
  tests/capture/test_loops.py tests/capture/test_streams.py
VERSION_PACKAGES := --editable '.[openai,anthropic,server]' hypothesis psutil pytest pytest-asyncio

test-oldest: .venv/.product
	$(PYTHON) -m venv --without-pip .cache/oldest
	$(BIN)/python -m pip --python .cache/oldest/bin/python install --quiet --no-compile $(VERSION_PACKAGES) \
	  $$($(BIN)/python tests/oldest.py openai anthropic server)
	.cache/oldest/bin/python -m pytest -q -p tests.oldest $(VERSION_TESTS)

test-newest: .venv/.product
	$(NEWEST_PYTHON) -m venv --without-pip .cache/newest
	$(BIN)/python -m pip --python .cache/newest/bin/python install --quiet --no-compile --upgrade \
	  --upgrade-strategy eager $(VERSION_PACKAGES) botocore gevent
	.cache/newest/bin/python -m pytest -q $(VERSION_TESTS) tests/capture/test_processes.py

test-collector: .venv/.dev
	collector/build.sh
	$(BIN)/pytest -q -m collector

test-backends: .venv/.dev
	$(BIN)/pytest -q -m backends

test-browser: .venv/.dev
	$(PIP) playwright
	$(BIN)/pytest -q -m browser

test-spark: .venv/.dev
	$(PIP) --editable '.[spark]' 'moto[s3]' flask flask-cors
	$(BIN)/pytest -q -m spark

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

format: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed $(BENCH)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Dependency groups need pip 25.1.
.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) 'pip>=25.1'
	$(PIP) --editable '.[openai,anthropic,server]'
	$(BIN)/python -m compileall -q otel_toolcheck
	@touch $@

.venv/.dev: .venv/.product
	$(PIP) --group dev
	@touch $@

# For libraries whose pins conflict with ours. uv installs one in seconds, where pip takes minutes.
.cache/environments/%/.installed: tests/stacks/environments/%.txt pyproject.toml | .venv/.dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) -r pyproject.toml -r $(<:.txt=.in) --constraint $<
	@touch $@
