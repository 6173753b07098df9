# What the scheduled job tests each night. Every stage runs, even after another has failed, and each regression is
# bisected. To change it, write `extends: nightly` in .ci-tool/workflows/nightly.yaml. docs/workflows.md has the keys.
version: 1
fail_fast: false
multi_gpu: true
bisect: true
stages:
  - name: Host
    suites: [builtin:all]
    level: host
    compare_speed: true
    min_passed: 800  # so that a wheel for which many tests skip themselves cannot pass. Imports do not count

  # These need no GPU either. At the host level, `gpu` only says which card to imitate. Most FP4 and MoE functions are
  # only for Blackwell.
  - name: Host-A100
    suites: [builtin:all]
    level: host
    gpu: A100
    min_passed: 800

  - name: Host-B200
    suites: [builtin:all]
    level: host
    gpu: B200
    compare_speed: true  # some workloads, such as FP4's, run only on this card
    min_passed: 950

  # Building kernels takes most of this stage's time. Every shard needs mostly the same kernels, so more than two
  # shards would gain little.
  - name: Emulate
    suites: [builtin:all]
    level: emulate
    compare_speed: true
    shards: 2
    min_passed: 600

  # In GitHub Actions, a stage with a GPU runs only if config.yaml names a runner for that type. These have every suite
  # that compares numbers. They leave out CUTLASS's largest modules, which need `prebuilt` or a large machine.
  - name: A30
    suites: &numbers
      - builtin:rope
      - builtin:paged-attention
      - builtin:model
      - builtin:norm
      - builtin:sampling
      - builtin:mla
      - builtin:quantization
      - builtin:gemm
      - builtin:moe
    pytest_args: [-m, not huge_module]
    gpu: A30
    compare_speed: true
    compile_first: true
    compile_shards: 2
    min_passed: 400  # an unproven case may end as a skip

  - name: H100
    suites: *numbers
    pytest_args: [-m, not huge_module]
    gpu: H100
    compare_speed: true
    compile_first: true
    compile_shards: 6
    min_passed: 400

  - name: B200
    suites: *numbers
    pytest_args: [-m, not huge_module]
    gpu: B200
    compare_speed: true
    compile_first: true
    compile_shards: 4
    min_passed: 400

  - name: H100-2_GPUs
    suites: [builtin:multi-gpu]
    gpu: H100
    gpus: 2
    compile_first: true
    compile_shards: 2  # it needs only two of Hopper's slow modules
    min_passed: 20
