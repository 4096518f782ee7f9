name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    # Debian, whose packages .ci/run installs.
    container: python:${{ matrix.python }}-bookworm
    steps:
      - uses: actions/checkout@v4
      # With Python 3.11, this also runs `make test-lowest`.
      - run: .ci/run

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        # macOS 14 gets an older faiss than macOS 15.
        os: [macos-14, macos-15, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      PYTHONUTF8: "1"
    steps:
      # Tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --editable ".[test]"
      # tests/platforms.py lists what is skipped on each system.
      - run: python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal
