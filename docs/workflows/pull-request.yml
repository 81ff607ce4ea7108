# Compares each pull request with its merge base, on a self-hosted runner that has the phones.
# Make the check "gate" a required one. It is the last job, which also fails if the rack's job did not run.
name: models

on:
  pull_request:
  merge_group:

permissions:
  contents: read
  pull-requests: write

# A push replaces only its own pull request's run. Other runs take turns on each phone through its lease.
concurrency:
  group: models-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    name: rack
    # A pull request's code runs on your rack's host, so do not take those of forks. Their required check fails, which
    # keeps them out of the merge queue too.
    if: github.event_name == 'merge_group' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the merge base must be in the clone
          lfs: true
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - env:
          BASE: ${{ github.event.merge_group.base_sha || format('origin/{0}', github.base_ref) }}
        run: .venv/bin/pytest --devices=all --slo-against="$BASE" --slo-results=results
      - name: Comment on the pull request
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: | # --edit-last fails while there is no comment to edit
          gh pr comment "$NUMBER" --body-file results/summary.md --edit-last ||
            gh pr comment "$NUMBER" --body-file results/summary.md

  # GitHub counts a skipped job as passed, so this one always runs. It checks out no code.
  verdict:
    name: gate
    needs: gate
    if: ${{ always() }}
    runs-on: ubuntu-latest
    permissions: {}
    timeout-minutes: 5
    steps:
      - env:
          RESULT: ${{ needs.gate.result }}
        run: |
          if [ "$RESULT" = skipped ]; then
            echo "::error::A fork's code does not run on the rack. Review it, and push it to a branch of this repository."
          fi
          test "$RESULT" = success
