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
    timeout-minutes: 60
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      # The tests install Ollama and llama.cpp with the runner's conda, and use its Chrome.
      - run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/lcbench
            ~/.cache/huggingface
          key: models-${{ hashFiles('lcbench/models/embedded/*.py') }}
      - run: sudo apt-get update && sudo apt-get install -y fonts-noto-core fonts-wqy-microhei
      - run: make lint
      - run: make test
      - run: make wheel

  other-systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make wheel PYTHON=python
