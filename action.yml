name: convict
description: Fails if a kernel or a build does worse than at its base commit, and writes the job summary.

inputs:
  backend:
    description: What to test, with a path inside the repository, such as kernel@pool.py or ort@build/libonnxruntime.so
    required: true
  build:
    description: A shell command that builds it. It runs in the checkout, and in a checkout of the base.
    default: ""
  base:
    description: The commit to compare with. By default the first parent, which for a pull request is its target.
    default: ""
  cases:
    description: How many cases to run
    default: "20000"
  flags:
    description: More flags for `convict fuzz`
    default: ""

runs:
  using: composite
  steps:
    - name: Install convict
      shell: bash
      run: command -v convict >/dev/null || python3 -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Compare with the base
      shell: bash
      env:
        BACKEND: ${{ inputs.backend }}
        BUILD: ${{ inputs.build }}
        BASE: ${{ inputs.base }}
        CASES: ${{ inputs.cases }}
        FLAGS: ${{ inputs.flags }}
      run: '"$GITHUB_ACTION_PATH/scripts/gate"'
