PYTHON ?= python3
BIN := .venv/bin
# cmake, which builds libopus, comes from the environment.
export PATH := $(CURDIR)/$(BIN):$(PATH)
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python
# A profiler needs the symbols that a wheel leaves out.
export MATURIN_STRIP := false

SOURCES := pyproject.toml Cargo.toml $(shell find rust -name '*.rs' -o -name Cargo.toml)

.PHONY: run test lint bench fuzz dist-check

run: .venv/run
	$(BIN)/talkover serve $(ARGS)

test: .venv/dev
	cargo test --release
	$(BIN)/pytest $(ARGS)

lint: .venv/dev
	cargo fmt --all --check
	cargo clippy --release --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest talkover._core

fuzz: .venv/dev
	$(BIN)/python -m fuzz $(ARGS)

bench: .venv/dev
	$(BIN)/python -m benches $(ARGS)

dist-check:
	PYTHON=$(PYTHON) .ci/dist-check $(ARGS)

$(BIN)/cmake:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'maturin>=1.9.4,<2' cmake

.venv/run: $(SOURCES) | $(BIN)/cmake
	$(BIN)/python -m pip install --no-build-isolation --editable '.[local,mic]'
	touch $@

.venv/dev: $(SOURCES) | $(BIN)/cmake
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable '.[local,mic,dev]'
	touch .venv/run $@
