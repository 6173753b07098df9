# What `/bot run` tests on a pull request. To change it, write `extends: pre-merge` in
# .ci-tool/workflows/pre-merge.yaml. docs/workflows.md explains the keys.
version: 1
stages:
  - name: Host
    suites: [builtin:rope, builtin:paged-attention, builtin:imports, builtin:model]
    level: host
    min_passed: 400  # so that a wheel for which most tests skip themselves cannot pass

  - name: Emulate
    suites: [builtin:smoke]
    level: emulate
    min_passed: 250

  # In GitHub Actions, a stage with a GPU runs only if config.yaml names a runner for that type.
  - name: A30
    suites: [builtin:rope, builtin:paged-attention]
    gpu: A30
    compile_first: true
    compile_shards: 2
    shards: 8
    min_passed: 400

  - name: H100
    suites: [builtin:rope, builtin:paged-attention]
    gpu: H100
    compile_first: true
    compile_shards: 4
    shards: 2
    min_passed: 400

  # This needs two GPUs, so it runs only when it is asked for, as with --add-multi-gpu-test.
  - name: H100-2_GPUs
    suites: [builtin:multi-gpu]
    gpu: H100
    gpus: 2
    compile_first: true
    compile_shards: 2  # it needs only two of Hopper's slow modules
    min_passed: 20
