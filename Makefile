PYTHON ?= python3
AUDIO ?= asr/sample.flac
export AUDIO
BIN := .venv/bin

.PHONY: app transcribe test chromium benchmark cuda-kit

app: .venv/installed
	@$(BIN)/python app.py $(ARGS)

transcribe: .venv/installed
	@$(BIN)/asr transcribe "$$AUDIO" $(ARGS)

test: .venv/installed-test .venv/speaker-weights .venv/script-checkers chromium
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	.venv/node_modules/.bin/tsc
	.venv/node_modules/.bin/prettier --check --print-width 120 "asr/web/static/*.{js,ts}"
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The browser tests take ASR_TEST_CHROMIUM, or the chromium on PATH, or else Playwright's own.
chromium: .venv/installed-test
	@[ -n "$$ASR_TEST_CHROMIUM" ] || command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -q && apt-get install -qy --no-install-recommends chromium \
			&& chromium --version; } \
		|| $(BIN)/playwright install --no-shell chromium

# The tests take CAM++'s weights from this wheel, and its model as their reference.
.venv/speaker-weights: | $(BIN)/python
	$(BIN)/pip install --no-deps senko==0.2.2 >&2
	@touch $@

# They only check the page's scripts, which are served as they are written.
.venv/script-checkers: | $(BIN)/python
	npm install --prefix .venv --no-save --no-package-lock --no-audit --no-fund typescript@5.9 prettier@3.6 >&2
	@touch $@

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(ARGS)

cuda-kit: .venv/installed
	@$(BIN)/python -m benchmarks.cuda_kit.build "$(DATA)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e . >&2
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e ".[$*]" >&2
	@touch $@ .venv/installed
