name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: Each shard's budget
        default: 60m

permissions:
  contents: read

concurrency:
  group: nightly

env:
  TIME: ${{ inputs.time || '60m' }}
  SEED: ${{ github.run_id }}

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        include:
          - { group: defaults, shard: 1, of: 4, flags: --latest }
          - { group: defaults, shard: 2, of: 4, flags: --latest }
          - { group: defaults, shard: 3, of: 4, flags: --latest }
          - { group: defaults, shard: 4, of: 4, flags: --latest }
          - { group: webgpu, shard: 1, of: 1, flags: "--steps small -b ort:ep=webgpu" }
          - { group: arm, shard: 1, of: 1, flags: "--steps small,quantised -b ort:arch=aarch64 -b openvino:arch=aarch64" }
          - { group: python, shard: 1, of: 1, flags: "--steps small,quantised -b opencv -b tract" }
          - { group: ncnn, shard: 1, of: 1, flags: "--steps small -b ncnn" }
          - { group: rewriters, shard: 1, of: 1, flags: "--steps small,quantised -b onnxoptimizer -b onnxslim -b onnxsim" }
          - { group: kernel, shard: 1, of: 1, flags: "--steps small -b kernel@examples/kernel/pool.py" }
    steps:
      - uses: actions/checkout@v5
      - name: Put conda on PATH, for the software driver and the emulator
        run: echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/convict/bridges
            ~/.cargo/bin/cargo-fuzz
            ~/.cargo/registry
            target
            fuzz/target
          key: nightly-${{ matrix.group }}-${{ hashFiles('Cargo.lock', 'fuzz/Cargo.lock', 'backends/src/runtimes/**') }}
      - if: matrix.group == 'kernel'
        run: echo "PYTHONPATH=$(scripts/python-env torch==2.15.0 numpy)" >>"$GITHUB_ENV"
      - name: Restore last night's corpus
        uses: actions/cache/restore@v5
        with:
          path: kept-corpus
          key: corpus-${{ matrix.group }}-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-${{ matrix.group }}-${{ matrix.shard }}-
      - name: Fuzz
        env:
          FLAGS: ${{ matrix.flags }}
          SHARD: ${{ matrix.shard }}/${{ matrix.of }}
          REPORTS: shards/${{ matrix.group }}/${{ matrix.shard }}
        # A new finding fails the merge, and only a broken run fails its shard.
        run: |
          read -ra flags <<<"$FLAGS"
          scripts/nightly --time "$TIME" --seed "$SEED" --shard "$SHARD" --corpus kept-corpus --reports "$REPORTS" \
            "${flags[@]}" || [[ $? == 1 ]]
      - name: Keep the corpus
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: kept-corpus
          key: corpus-${{ matrix.group }}-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.group }}-${{ matrix.shard }}
          # Each has its own folder inside, since download-artifact makes none when it finds only one artifact.
          path: shards
          overwrite: true
          retention-days: 7

  merge:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      # The first group's summary opens with what got worse upstream.
      - name: Merge each group, and write the job summary
        run: |
          worst=0
          for group in defaults webgpu arm python ncnn rewriters kernel; do
            scripts/nightly --reports "merged/$group" --merge "shards/$group"/* || worst=$(($? > worst ? $? : worst))
            cat "merged/$group/summary.md" >>"$GITHUB_STEP_SUMMARY" || worst=2
          done
          exit "$worst"
      - name: Upload the reports and the reproducers
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: findings
          path: merged
          overwrite: true

  # Set the repository variable GPU_RUNNER to the label of a runner with an NVIDIA GPU.
  gpu:
    if: ${{ vars.GPU_RUNNER != '' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v5
      - run: scripts/nightly --time "$TIME" --seed "$SEED" --reports gpu -b cuda -b ort:device=cuda -b torch:device=cuda
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: cat gpu/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: findings-gpu
          path: gpu
          overwrite: true
