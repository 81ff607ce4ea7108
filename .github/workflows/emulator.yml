# Builds the runner from ONNX Runtime's published AAR, and runs the examples on an Android emulator.
name: emulator

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  examples:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        api-level: [24, 34]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - name: Let the emulator use KVM
        run: sudo chmod 666 /dev/kvm
      - name: Build the runner
        run: |
          make .venv/examples
          .venv/bin/phonerack build-runner -o build/runner.apk
      - name: Run the examples
        uses: reactivecircus/android-emulator-runner@v2
        with:
          api-level: ${{ matrix.api-level }}
          arch: x86_64
          script: .venv/bin/pytest --devices=android --slo-results=build/results
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.api-level }}
          path: build/results
