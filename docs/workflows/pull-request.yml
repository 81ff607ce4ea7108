# Compares each pull request with its merge base, on a self-hosted runner that has the phones.
name: models

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: phone-rack # one run at a time on the phones

jobs:
  gate:
    # A pull request's code runs on your rack's host, so do not take those of forks.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the merge base must be in the clone
          lfs: true
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - run: .venv/bin/pytest --devices=all --slo-against="origin/$GITHUB_BASE_REF" --slo-results=results
      - name: Comment on the pull request
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file results/summary.md --edit-last --create-if-none
