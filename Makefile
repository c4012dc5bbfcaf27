PYTHON ?= python3
AUDIO ?= asr/sample.flac
export AUDIO
BIN := .venv/bin

.PHONY: transcribe test benchmark

transcribe: .venv/installed
	@$(BIN)/asr transcribe "$$AUDIO" $(ARGS)

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e . >&2
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e ".[$*]" >&2
	@touch $@ .venv/installed
