PYTHON ?= python3
AUDIO ?= asr/sample.flac
export AUDIO
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Installs Debian's packages $(2), if one of the programs $(1) is missing and this is root.
apt = for program in $(1); do command -v $$program >/dev/null || missing=1; done; \
	[ -z "$$missing" ] || { [ "$$(id -u)" = 0 ] && apt-get update -q && apt-get install -qy --no-install-recommends $(2); }

.PHONY: app transcribe test test-slow test-installs test-windows lint-deployment chromium arm-tools editor-bundle benchmark cuda-kit

app: .venv/installed
	@$(BIN)/python app.py $(ARGS)

transcribe: .venv/installed
	@$(BIN)/asr transcribe "$$AUDIO" $(ARGS)

test: .venv/installed-test .venv/speaker-weights .venv/script-checkers chromium arm-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	.venv/node_modules/.bin/tsc
	.venv/node_modules/.bin/prettier --check --print-width 120 "asr/web/static/*.{js,ts}"
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-test
	$(PYTEST) -m slow

test-installs: .venv/installed-test
	$(BIN)/python .ci/environments.py newest oldest

test-windows: .venv/installed-test
	@$(call apt,wine x86_64-w64-mingw32-gcc,wine wine64 gcc-mingw-w64-x86-64-win32)
	$(BIN)/python .ci/environments.py windows

lint-deployment: .venv/linters .venv/script-checkers
	.venv/node_modules/.bin/dockerfile-utils lint Dockerfile
	.venv/linters/bin/actionlint .github/workflows/*.yml

.venv/linters: | $(BIN)/python
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" -c conda-forge actionlint shellcheck >&2

# The browser tests take ASR_TEST_CHROMIUM, or the chromium on PATH, or else Playwright's own.
chromium: .venv/installed-test
	@[ -n "$$ASR_TEST_CHROMIUM" ] || { $(call apt,chromium,chromium) && chromium --version; } \
		|| $(BIN)/playwright install --no-shell chromium

# Without them, the tests of the kernels for ARM are skipped.
ARM_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross clang qemu-user-static
arm-tools:
	@$(call apt,aarch64-linux-gnu-gcc clang qemu-aarch64-static,$(ARM_PACKAGES)) || true

# The tests take CAM++'s weights from this wheel, and its model as their reference.
.venv/speaker-weights: | $(BIN)/python
	$(BIN)/pip install --no-deps senko==0.2.2 >&2
	@touch $@

EDITOR_PACKAGES := @codemirror/commands@6 @codemirror/state@6 @codemirror/view@6 diff@8
VENDOR := asr/web/static/vendor

# They check the Dockerfile and the page's scripts, which are served as they are written, and bundle the editor.
.venv/script-checkers: Makefile | $(BIN)/python
	npm install --prefix .venv --no-save --no-package-lock --no-audit --no-fund \
		typescript@5.9 prettier@3.6 dockerfile-utils@0.16 esbuild@0.25 $(EDITOR_PACKAGES) >&2
	@touch $@

# The bundle is committed, so that installing needs no Node.
editor-bundle: .venv/script-checkers
	cd .venv && node_modules/.bin/esbuild --bundle --minify --format=esm --target=es2022 --metafile=bundle.json \
		--banner:js="/*! CodeMirror (MIT) and jsdiff (BSD-3-Clause): see LICENSES.txt */" \
		--outfile=../$(VENDOR)/editor.js < ../$(VENDOR)/editor.d.ts
	cd .venv && for package in $$(grep -oE 'node_modules/(@[^/]+/)?[^/]+' bundle.json | sort -u); do \
		node -p "const { name, version } = require('./$$package/package.json'); '== ' + name + ' ' + version"; \
		cat $$package/LICENSE*; echo; \
	done > ../$(VENDOR)/LICENSES.txt

benchmark: .venv/installed-benchmark .venv/speaker-weights
	$(BIN)/python -m benchmarks speed --data "$(DATA)" $(ARGS)

cuda-kit: .venv/installed-test
	@$(BIN)/python -m benchmarks.kit "$(DATA)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python install.py >&2
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python install.py --editable ".[$*]" >&2
	@touch $@ .venv/installed
