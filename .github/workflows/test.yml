name: test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CI: "true"
    steps:
      - uses: actions/checkout@v5
      - name: Make room for PyTorch's wheels
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/convict/bridges
            ~/.cargo/bin/cargo-fuzz
            ~/.cargo/registry
            target
          key: test-${{ hashFiles('Cargo.lock', 'backends/src/runtimes/**') }}
      - run: GOBIN=$HOME/.cargo/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
      - name: Put conda on PATH, for the software driver and the emulator
        run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - name: Put Chrome's SwiftShader where Debian's chromium has it
        run: test -f /usr/lib/chromium/vk_swiftshader_icd.json || sudo ln -sT /opt/google/chrome /usr/lib/chromium
      - name: Name a Debian mirror, for the source of ONNX Runtime
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq debian-archive-keyring
          mirror=$(docker run --rm debian:stable sed -n 's/^URIs: \(.*debian\)$/\1/p' /etc/apt/sources.list.d/debian.sources)
          echo "DEBIAN_MIRROR=$mirror" >> "$GITHUB_ENV"
      - run: scripts/lint
      - run: scripts/test
