"""Inputs, references and comparisons for the built-in suites. docs/suites.md explains the error bounds.

Start at `case`: every test gets a `Case`, which draws its inputs and checks its results. `marks` says where a case
runs. `launches` checks that a call launched a kernel, with the help of `agent`, which is the only link to ci-tool.

A family's references and inputs lie in its own suite's folder. Only those that several suites share are here: `rotary`,
`attention` and `decoder` are references, `paged` builds batches, `wrappers` calls FlashInfer, and `sharding` is for two
GPUs. `workloads` is for the calls that `--compare-speed` times.

Inputs and references live on the CPU, so that a faulty GPU or TF32 cannot touch them. Nothing here depends on torch's
default dtype.
"""
