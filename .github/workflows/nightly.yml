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
        release: [pinned, latest]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/convict/bridges
            ~/.cargo/bin/cargo-fuzz
            ~/.cargo/registry
            target
            fuzz/target
          key: nightly-${{ hashFiles('Cargo.lock', 'fuzz/Cargo.lock', 'backends/src/runtimes/**') }}
      - name: Restore last night's corpus
        uses: actions/cache/restore@v4
        with:
          path: kept-corpus
          key: corpus-${{ matrix.release }}-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-${{ matrix.release }}-${{ matrix.shard }}-
      - name: Fuzz
        env:
          AT: ${{ matrix.release == 'latest' && '@latest' || '' }}
          SHARD: ${{ matrix.shard }}/4
        # A new finding fails the merge, and only a broken run fails its shard.
        run: |
          scripts/nightly --time "$TIME" --seed "$SEED" --shard "$SHARD" --corpus kept-corpus --reports shard \
            -b "ort$AT" -b "ort$AT:opt=off" -b "openvino$AT" -b "torch$AT" -b cuda-host || [[ $? == 1 ]]
      - name: Keep the corpus
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: kept-corpus
          key: corpus-${{ matrix.release }}-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.release }}-${{ matrix.shard }}
          path: shard
          overwrite: true
          retention-days: 7

  merge:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        release: [pinned, latest]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-${{ matrix.release }}-*
          path: shards
      - run: scripts/nightly --reports merged --merge shards/*
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: cat merged/summary.md >>"$GITHUB_STEP_SUMMARY"
      - name: Upload the reports and the reproducers
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: findings-${{ matrix.release }}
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
        uses: actions/upload-artifact@v4
        with:
          name: findings-gpu
          path: gpu
          overwrite: true
