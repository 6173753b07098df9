"""Runs FlashInfer's own C++ launchers and sm_80 PTX on the CPU. docs/emulator.md explains how.

Start with `kernel`, which launches one kernel and needs only the standard library and a C++ compiler. Then read
`runtime`, which FlashInfer's C++ calls in place of CUDA's, and `executor`, which ties both to torch.

- Below `kernel`: `ptx` turns text into instructions, with the table in `opcodes`. The C++ in native/ runs them, on the
  allocations in `memory`. `native_build` compiles that C++, and `interface` mirrors its structs.
  `counts` adds up the kernels' instructions and bytes for `--compare-speed`.
- Below `runtime`: `card` has the A100's figures, `cuda_types` has CUDA's C types, and `stream` takes the device's work.
- Below `executor`: `addresses` gives tensors their device addresses, and `libraries` builds and loads a kernel module
  as `recipes` says.
- On top of `executor`: `graphs` emulates CUDA graphs, and `triton_kernels` runs Triton's kernels.
"""
