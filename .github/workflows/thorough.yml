# Runs every test each week, with the variants that are too slow for each change.
name: thorough

on:
  schedule:
    - cron: "23 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  all:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    container:
      image: python:3.11-bookworm
      options: --privileged # the virtual phones' sandbox needs user namespaces
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # some tests run the code of earlier releases
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: tests/rack/install-packages
      - run: make test ALL=1
