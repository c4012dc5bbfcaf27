# This workflow has been linted, and never run.
name: Short check

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # dependencies change when this project does not

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: python install.py .
      - name: Transcribe, train and serve
        run: |
          programs=.venv/bin
          if [ "$RUNNER_OS" = Windows ]; then programs=.venv/Scripts; fi
          "$programs/python" .ci/short_check.py
