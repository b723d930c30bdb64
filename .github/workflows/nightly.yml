# Fuzzes in shards, merges them, and fails only on what is new. To use it in another repository, copy it
# and set PADFUZZ. Targets and other settings come from padfuzz.toml or [tool.padfuzz].
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a night to repeat. Leave it empty for a random one.
      time:
        description: How long each shard runs. Keep it under 110m, since a job is ended after two hours.
        default: 45m

permissions:
  contents: read

env:
  # What pip installs: a path, or "padfuzz @ git+URL@COMMIT". There is no lock file here on purpose:
  # the night's job is to test the newest releases.
  PADFUZZ: .
  PYTHON_VERSION: "3.13"
  CORPUS: corpus
  ORT_DISABLE_TELEMETRY: "1"

defaults:
  run:
    shell: bash

jobs:
  seed:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      seed: ${{ steps.draw.outputs.seed }}
    steps:
      - name: Draw one seed, so that the shards do not overlap
        id: draw
        env:
          SEED: ${{ inputs.seed }}
        run: echo "seed=${SEED:-$SRANDOM}" | tee -a "$GITHUB_OUTPUT"

  shard:
    needs: seed
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - name: Install
        run: python -m pip install --upgrade --upgrade-strategy eager "$PADFUZZ"
      - name: Fuzz
        env:
          SEED: ${{ needs.seed.outputs.seed }}
          TIME: ${{ inputs.time || '45m' }}
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          out="shards/$SHARD"
          mkdir -p "$CORPUS" "$out"
          cp -r "$CORPUS" "$out/corpus"
          # Status 1 is a new finding, on which the merge fails once for all shards.
          padfuzz run --seed "$SEED" --shard "$SHARD/$SHARDS" --time "$TIME" \
            --corpus "$out/corpus" --reports "$out/reports" || test $? -eq 1
          test -f "$out/reports/report.json"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shards
          overwrite: true
          retention-days: 7

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - name: Install
        run: python -m pip install --upgrade --upgrade-strategy eager "$PADFUZZ"
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - name: Merge
        # A shard that died has no report, and must not cost the others theirs.
        run: |
          finished=(shards/*/reports/report.json)
          padfuzz merge "${finished[@]%/reports/report.json}" --corpus "$CORPUS" --reports padfuzz-report
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: cat padfuzz-report/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: padfuzz-report
          overwrite: true
      - name: Collect the new and changed corpus entries
        if: ${{ !cancelled() }}
        run: |
          mkdir padfuzz-entries
          git -C "$CORPUS" ls-files -z --others --modified -- '*/finding.json' | xargs -0r dirname -z |
            (cd "$CORPUS" && xargs -0r cp -r --parents -t "$GITHUB_WORKSPACE/padfuzz-entries")
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: corpus-entries
          path: padfuzz-entries
          if-no-files-found: ignore
          overwrite: true
      - name: Fail if a shard could not do its job
        if: ${{ !cancelled() && needs.shard.result != 'success' }}
        run: |
          echo "**A shard failed or did not run, so this night is incomplete.**" | tee -a "$GITHUB_STEP_SUMMARY"
          exit 1
