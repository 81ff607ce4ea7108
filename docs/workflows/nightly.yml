# Compares each night with the history. Start it by hand with "accept" to create the history, or to move its references.
name: nightly models

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the reference
        type: boolean

permissions:
  contents: read

jobs:
  gate:
    runs-on: [self-hosted, linux]
    timeout-minutes: 480
    env:
      HISTORY: /srv/phonerack/history # outside the checkout, on a disk that is backed up
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # so that a regression can name its commits
          lfs: true
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - env:
          PYTEST_ADDOPTS: ${{ inputs.accept && '--slo-accept' || '' }}
        run: .venv/bin/pytest --devices=all --slo-history="$HISTORY" --slo-results=results
      - if: ${{ !cancelled() }}
        run: .venv/bin/phonerack history prune "$HISTORY" --keep-days 400
      - if: ${{ !cancelled() }}
        run: .venv/bin/phonerack report "$HISTORY" -o results/nights.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
