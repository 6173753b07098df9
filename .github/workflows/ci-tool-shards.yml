name: ci-tool shards

# Runs one wave of shards, for the nightly job and for the bot.
# These jobs may run a pull request's code, so they get no secret, no token that can write, and no cache.
on:
  workflow_call:
    inputs:
      shards:
        description: The matrix of one wave, from the plan
        type: string
        required: true
      commit:
        description: The commit to test
        type: string
        required: true
      fail-fast:
        description: Whether a failed shard stops the others
        type: boolean
        required: true

permissions:
  contents: read

jobs:
  shard:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: ${{ inputs.fail-fast }}
      matrix:
        include: ${{ fromJSON(inputs.shards) }}
    runs-on: ${{ matrix.runner }}
    container:
      image: ${{ matrix.image }} # zizmor: ignore[unpinned-images] a stage names it; empty means no container
      options: ${{ matrix.options }}
    timeout-minutes: ${{ matrix.minutes }}
    steps:
      # ci-tool comes from the commit of this file, and only the second checkout holds the code under test.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install-ci-tool # zizmor: ignore[self-repository] actionlint refuses $/
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ inputs.commit }}
          path: project
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: ci-tool-plan
      # The store starts as last night's, with what other shards have added. A job on a GPU needs no object files.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        if: matrix.kernels
        with:
          pattern: earlier-${{ matrix.wave == 'cpu' && '*' || 'kernels' }}
          merge-multiple: true
          path: ci-tool-kernels
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        if: matrix.kernels
        with:
          pattern: built-${{ matrix.wave == 'cpu' && '*' || 'kernels-*' }}
          path: ${{ runner.temp }}/built
      # Two shards may have built the same module. With `merge-multiple`, both copies would be written to one file at once.
      - id: store
        if: matrix.kernels
        run: |
          mkdir -p ci-tool-kernels "$RUNNER_TEMP/built"
          find "$RUNNER_TEMP/built" -type d -name '*-v[0-9]' -prune -exec cp -R {} ci-tool-kernels \;
          touch "$RUNNER_TEMP/downloaded"
      # ci-tool finds these reports beside its --out, and leaves alone what an earlier wave has bisected.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        if: matrix.wave != 'cpu' && !inputs.fail-fast
        continue-on-error: true
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/other-shards
      # With exec, a cancellation's signal reaches ci-tool and not the shell.
      - id: test
        run: |
          echo $$ >"$RUNNER_TEMP/ci-tool.pid"
          exec ci-tool run --plan ../ci-tool-plan/plan.json --shard "$SHARD" --level "$LEVEL" --out "$RUNNER_TEMP/out" 2>&1
        working-directory: project
        shell: bash
        env:
          CI_TOOL_COMMIT: ${{ inputs.commit }} # for an image without git
          SHARD: ${{ matrix.name }}
          LEVEL: ${{ matrix.level }}
          CI_TOOL_KERNELS_DIR: ${{ matrix.kernels && '../ci-tool-kernels' || '' }}
      # In a container, that signal reaches only Docker's client. ci-tool needs it to stop the tests and to report.
      - name: Stop ci-tool
        if: always() && matrix.image && steps.test.outcome == 'cancelled'
        continue-on-error: true
        run: |
          pid=$(cat "$RUNNER_TEMP/ci-tool.pid")
          kill "$pid"
          timeout 30 tail --pid="$pid" --follow /dev/null
      # However the job ends, it uploads what it has added to the store, and nothing that other artifacts hold.
      # If that fails, other jobs only have more to build.
      - if: always() && steps.store.outcome == 'success'
        continue-on-error: true
        run: find ci-tool-kernels -type f ! -newer "$RUNNER_TEMP/downloaded" -delete
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always() && steps.store.outcome == 'success'
        continue-on-error: true
        with:
          name: built-kernels-${{ github.run_attempt }}-${{ matrix.name }}
          path: ci-tool-kernels/kernels-*
          if-no-files-found: ignore
          retention-days: 2
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always() && steps.store.outcome == 'success' && matrix.wave == 'cpu'
        continue-on-error: true
        with:
          name: built-objects-${{ github.run_attempt }}-${{ matrix.name }}
          path: ci-tool-kernels/objects-*
          if-no-files-found: ignore
          retention-days: 2
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: shard-${{ matrix.name }}
          path: ${{ runner.temp }}/out
          overwrite: true
      # A container's steps run as root, and the runner's next job could not delete their files.
      - name: Give the workspace back
        if: always() && matrix.image
        continue-on-error: true
        run: chown -R --reference="$RUNNER_TEMP" "$GITHUB_WORKSPACE" "$RUNNER_TEMP"
