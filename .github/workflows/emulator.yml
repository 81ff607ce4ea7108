# Builds the runners from their published AARs, and runs .github/emulator/run on Android emulators.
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
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {api-level: 24, target: default, page-bytes: 4096}
          - {api-level: 34, target: default, page-bytes: 4096}
          - {api-level: 35, target: google_apis_ps16k, page-bytes: 16384}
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
      - name: Make room for the emulator's disk
        run: sudo rm -rf /usr/share/dotnet /usr/local/.ghcup "$ANDROID_HOME/ndk"
      - name: Build the runners
        run: |
          make .venv/examples
          .venv/bin/python -m pip install -q -c requirements/pins.txt -e '.[litert]'
          mkdir -p build
          .venv/bin/phonerack build-runner -o build/runner.apk
          .venv/bin/phonerack build-runner --litert -o build/litert-runner.apk
      - name: Run the doctor and the tests
        uses: reactivecircus/android-emulator-runner@v2
        with:
          api-level: ${{ matrix.api-level }}
          target: ${{ matrix.target }}
          arch: x86_64
          ram-size: 3072M
          disk-size: 4096M
          emulator-boot-timeout: 1200
          # The action's own defaults, without Vulkan, which can hang on the emulator's software GPU.
          emulator-options: -no-window -gpu swiftshader_indirect -feature -Vulkan -no-snapshot -noaudio -no-boot-anim
          disable-animations: false
          # The emulator's crash reporter can outlive it, and the action would wait for that until the job's timeout.
          script: .github/emulator/run ${{ matrix.page-bytes }}; status=$?; pkill -INT -f emulator/crashpad_[h]andler; exit $status
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.api-level }}
          path: |
            build/results
            build/doctor.zip
