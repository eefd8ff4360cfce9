name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      GENESIEVE_DATA_DIR: /tmp/genesieve-downloads
      GENESIEVE_REAL_DATA: /tmp/genesieve-data
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the install from a git URL clones this checkout
      - uses: actions/setup-python@v5
        with:
          # The last one listed becomes python3.
          python-version: |
            3.13
            3.11
      - uses: actions/cache@v4
        with:
          path: /tmp/genesieve-downloads
          key: downloads-${{ hashFiles('src/genesieve/datasets/_upstream.txt') }}
      - name: Fetch the public data for the tests and the tutorials
        run: pip install ".[datasets]" && python benchmarks/fetch_data.py "$GENESIEVE_REAL_DATA"
      - run: bash .ci/run
