# Installing, downloading, building and loading. The specific reasons for a failed build come before the general ones.
version: 1
rules:
  - id: cubin-download
    category: artifact-download
    match:
      'Failed to download (?:\w+ )?cubin': 'RuntimeError: Failed to download cubins'
      'Failed to load cubin': 'RuntimeError: Failed to load cubin for decode'
      'AssertionError: Failed to get checksums': 'AssertionError: Failed to get checksums.txt from fmha/trtllm-gen/checksums.txt'
      'Failed to download [\w ]*artifact': 'RuntimeError: Failed to download DSL FMHA artifact: fmha.so'
      'Failed to fetch the checksum manifest': "RuntimeError: Failed to fetch the checksum manifest for artifact pin 'a'"
      'Max retries reached\. Download failed': 'ERROR - cubin_loader.py:98 - flashinfer.jit: Max retries reached. Download failed.'
      'Downloading \S+: attempt \d+ failed': 'WARNING - cubin_loader.py:90 - Downloading a.cubin: attempt 1 failed: 403'
      'Fetching available files .*failed': 'WARNING - flashinfer.jit: Fetching available files fmha/: attempt 1 failed: 503'
      'AssertionError: (?:Header )?\S+\.h not found': 'AssertionError: flashinferMetaInfo.h not found'
      'AssertionError: cubin kernel map file not found': 'AssertionError: cubin kernel map file not found, nor downloaded with matched sha256'
      'Artifact not found locally': 'RuntimeError: Artifact not found locally: a.cubin (looked at /opt/cubins).'
      'Invalid checksums\.txt': 'ValueError: Invalid checksums.txt, no flashinferMetaInfo.h found'
      'has wrong checksum': 'RuntimeError: Header a.h at /opt/cubins has wrong checksum (expected ab, got cd).'
      'sha256 mismatch \(expected': 'RuntimeError: sha256 mismatch (expected ab actual cd) for a.cubin'
      'No such file or directory: .\S*/sm_\w+/checksums\.txt': "FileNotFoundError: [Errno 2] No such file or directory: '/opt/cubins/fmha/x86_64/sm_100a/checksums.txt'"
    in_warnings: true
    transient: true
    group_by: advice
    advice: &cubin-advice >-
      FlashInfer could not fetch a cubin or its headers. Give ci-tool run --prebuilt, or install flashinfer-cubin,
      which holds them. Otherwise let it reach their server, and leave FLASHINFER_NO_DOWNLOAD unset.
    example: 'AssertionError: flashinferMetaInfo.h not found'

  # DeepGEMM's loader ignores a failed download, and then asserts that the file is there.
  - id: cubin-not-stored
    category: artifact-download
    match:
      '^AssertionError:?$': &cubin-not-stored |
        Traceback (most recent call last):
          File "/env/site-packages/flashinfer/deep_gemm.py", line 961, in _load_runtime
            assert path.exists()
        AssertionError
    frame: '^flashinfer/deep_gemm\.py (?:_load_runtime|load|load_all)$'
    after: 'assert path\.exists\(\)'
    group_by: advice
    advice: *cubin-advice
    example: *cubin-not-stored

  - id: toolchain-header
    category: toolchain-missing
    match:
      'fatal error: (?P<header>[\w./+-]+): No such file': 'rope.cu:3:10: fatal error: cublasLt.h: No such file or directory'
      'fatal error: .(?P<header>[\w./+-]+). file not found': "rope.cu:3:10: fatal error: 'curand.h' file not found"
      'cannot open source file "(?P<header>[\w./+-]+)"': 'rope.cu(3): catastrophic error: cannot open source file "cuda_fp8.h"'
      'Cannot open include file: .(?P<header>[\w./+-]+)': "rope.cu(3): fatal error C1083: Cannot open include file: 'cuda.h': No such file or directory"
    group_by: advice
    advice: The compiler cannot find {header}. Install the development package that has it, and check CUDA_HOME.
    example: 'rope.cu:3:10: fatal error: cublasLt.h: No such file or directory'

  - id: toolchain
    category: toolchain-missing
    match:
      '(?i:(?:could not|couldn.t|cannot|unable to|failed to) find) (?:the )?.?nvcc':
        - "RuntimeError: Could not find nvcc and default cuda_home='/usr/local/cuda' doesn't exist"
        - "Couldn't find nvcc"
        - 'RuntimeError: Cannot find nvcc'
        - 'Unable to find nvcc'
        - 'Failed to find nvcc.'
      '\b(?:nvcc|ninja|ptxas|cicc|cmake|make|ld|gcc|cc|s?ccache): (?:command )?not found':
        - '/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found'
        - 'bash: ninja: command not found'
        - 'sh: 1: ptxas: not found'
        - 'sh: 1: cicc: not found'
        - 'sh: 1: cmake: not found'
        - 'sh: 1: make: not found'
        - 'sh: 1: ld: not found'
        - 'sh: 1: gcc: not found'
        - 'sh: 1: cc: not found'
        - 'sh: 1: ccache: not found'
      '\w\+\+: (?:command )?not found': '/bin/sh: 1: c++: not found'
      '-NOTFOUND: (?:command )?not found': '/bin/sh: 1: CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS-NOTFOUND: not found'
      'FAILED: \[code=127\]': 'FAILED: [code=127] rope.cuda.o'
      'No such file or directory: .(?:\S*/)?(?:ninja|nvcc|ptxas|[cg]\+\+|g?cc|cmake|which|cuobjdump)[^\w./-]':
        - "FileNotFoundError: [Errno 2] No such file or directory: 'ninja'"
        - "error: [Errno 2] No such file or directory: '/usr/local/cuda/bin/nvcc'"
        - "No such file or directory: 'ptxas'"
        - "No such file or directory: 'g++'"
        - "No such file or directory: 'gcc'"
        - "No such file or directory: 'cmake'"
        - "No such file or directory: 'which'"
        - "No such file or directory: 'cuobjdump'"
      '\b(?:nvcc|ninja|gcc|[cg]\+\+): No such file or directory':
        - 'make: /usr/local/cuda/bin/nvcc: No such file or directory'
        - 'make: ninja: No such file or directory'
        - 'gcc: No such file or directory'
        - 'make: g++: No such file or directory'
      'cannot execute \S*cc1': "gcc: fatal error: cannot execute 'cc1plus': execvp: No such file or directory"
      'error trying to exec .cc1': "gcc: error trying to exec 'cc1plus': execvp: No such file or directory"
      'command .\S+. failed: No such file': "error: command 'gcc' failed: No such file or directory"
      'Command .\[.which., .nvcc': "subprocess.CalledProcessError: Command '['which', 'nvcc']' returned non-zero exit status 1."
      'cannot find -l\w': '/usr/bin/ld: cannot find -lcuda: No such file or directory'
      'unable to find library -l': 'ld.lld: error: unable to find library -lcudart'
      'cannot find \S*crt\w*\.o': '/usr/bin/ld: cannot find crti.o: No such file or directory'
      'libcuda\.so cannot found': 'AssertionError: libcuda.so cannot found!'
      'CUDA_HOME (?:environment variable )?(?:is )?not set': 'OSError: CUDA_HOME environment variable is not set.'
      'CUDA_HOME does not exist': 'MissingCUDAException: CUDA_HOME does not exist, unable to compile CUDA op(s)'
      'assert cuda_home is not None': 'AssertionError: assert cuda_home is not None'
      'Ninja is required': 'RuntimeError: Ninja is required to load C++ extensions'
      'nvcc was not found': 'RuntimeError: flash_attn was requested, but nvcc was not found.'
      '(?i:CUDA toolkit not found)': 'CUDA Toolkit not found'
      'Could (?i:not) find CUDA': 'Could NOT find CUDA (missing: CUDA_TOOLKIT_ROOT_DIR)'
      'Failed to find C compiler': 'RuntimeError: Failed to find C compiler. Please specify via CC environment variable.'
      'no acceptable C compiler found': 'configure: error: no acceptable C compiler found in $PATH'
      'No working C\+\+ compiler': 'InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx'
      'No CMAKE_\w+_COMPILER could be found': 'No CMAKE_CUDA_COMPILER could be found.'
      'CMAKE_\w+_COMPILER not set': 'CMake Error: CMAKE_CXX_COMPILER not set, after EnableLanguage'
      'unable to find a build program corresponding to': 'CMake Error: CMake was unable to find a build program corresponding to "Ninja".'
      'Failed to detect a default CUDA': 'Failed to detect a default CUDA architecture.'
      'Specify CUDA_TOOLKIT_ROOT_DIR': 'Specify CUDA_TOOLKIT_ROOT_DIR'
      'Cannot find ptxas': 'RuntimeError: Cannot find ptxas'
      'Can.t find libdevice directory': "Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice."
      'Could not determine CUDA version': 'RuntimeError: Could not determine CUDA version'
      'Compiler: \S+ is not found': 'RuntimeError: Compiler: cl is not found.'
      'Cannot find compiler .\S+. in PATH': "nvcc fatal   : Cannot find compiler 'cl.exe' in PATH"
      'Failed to preprocess host compiler': 'nvcc fatal   : Failed to preprocess host compiler properties.'
      'Microsoft Visual C\+\+ .*is required': 'error: Microsoft Visual C++ 14.0 or greater is required.'
      'can.t find Rust compiler': "error: can't find Rust compiler"
      'linker .\w+. not found': 'error: linker `cc` not found'
      '\bclang[\w-]*: (?:command )?not found': '/bin/sh: 1: clang: not found'
      '\w\.(?:h|cuh|hpp): No such file or directory':
        - 'cuda_runtime.h: No such file or directory'
        - 'cub/cub.cuh: No such file or directory'
        - 'cute/tensor.hpp: No such file or directory'
      'default cuda_home=.* doesn.t exist': "default cuda_home='/usr/local/cuda' doesn't exist"
      'CMake [\d.]+ or higher is required': 'CMake 3.26 or higher is required.  You are running version 3.22.1'
      'compiler cannot create executables': 'configure: error: C compiler cannot create executables'
      'is not a full path (?:and was not found|to an existing compiler)':
        - 'is not a full path and was not found in the PATH.'
        - 'is not a full path to an existing compiler tool.'
      'ERROR: Unknown compiler\(s\)': 'meson.build:1:0: ERROR: Unknown compiler(s): [[''cc''], [''gcc'']]'
      'Could not find any \S+ matching version': 'Could not find any cuda.h matching version ''12'' in any subdirectory:'
      'CMake must be installed': 'RuntimeError: CMake must be installed to build the following extensions: a'
      'InvalidCxxCompiler$': 'torch._inductor.exc.InductorError: InvalidCxxCompiler'
      'Path to libdevice library not specified': 'nvcc fatal   : Path to libdevice library not specified'
      'than the m\w+ required version by CUDA': 'RuntimeError: The current installed version of g++ (13.1) is greater than the maximum required version by CUDA 12.1.'
      'make sure nvcc has a supported version': 'RuntimeError: FlashAttention is only supported on CUDA 11.7 and above.  Note: make sure nvcc has a supported version'
      '^\s*CUDA_\w+_LIBRARY \(ADVANCED\)': 'CUDA_cublas_LIBRARY (ADVANCED)'
    example: '/usr/bin/ld: cannot find -lcuda: No such file or directory'

  - id: nvcc-arch
    category: unsupported-arch
    match:
      'Unsupported gpu architecture .(?P<arch>\w+)': "nvcc fatal   : Unsupported gpu architecture 'compute_120a'"
      'Value .(?P<arch>sm_\w+). is not defined for option': "ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'"
    group_by: advice
    advice: This CUDA toolkit does not know {arch}. Install one that does, or correct FLASHINFER_CUDA_ARCH_LIST.
    example: "nvcc fatal   : Unsupported gpu architecture 'compute_120a'"

  # Code for one card was compiled for another. A user may have asked for that, but a built-in case runs only on the cards
  # that its function is for. FlashInfer's own refusal of a card is a limit that it states, and belongs to the next rule.
  - id: arch-instruction
    category: unsupported-arch
    match:
      'Arch conditional MMA': 'ERROR : Arch conditional MMA instruction used without targeting appropriate compute capability.'
      'not supported on \.target': "ptxas rope.ptx, line 9; error   : Instruction 'tcgen05.fence' not supported on .target 'sm_120'"
      'requires \.target': "ptxas rope.ptx, line 9; error   : Feature '.bf16' requires .target sm_80 or higher"
      'cannot be compiled for architecture': "ptxas error   : Instruction 'wgmma.fence' cannot be compiled for architecture 'sm_100'"
      'expects arch to be one of': "OpError: expects arch to be one of ['sm_100a'], but got sm_121a"
    upstream_advice: This wheel builds a kernel with an instruction that this card lacks. Report it to FlashInfer.
    example: "ptxas norm.ptx, line 9; error   : Instruction 'griddepcontrol' requires .target sm_90 or higher"

  - id: arch
    category: unsupported-arch
    match:
      'no kernel image is available': 'RuntimeError: CUDA error: no kernel image is available for execution on the device'
      'NO_BINARY_FOR_GPU': 'CUDADriverError: CUDA_ERROR_NO_BINARY_FOR_GPU'
      'NoKernelImageForDevice': 'DSLCudaRuntimeError: cudaErrorNoKernelImageForDevice (error code: 209)'
      'invalid device function': 'RuntimeError: CUDA error: invalid device function'
      'device kernel image is invalid': 'RuntimeError: Triton Error [CUDA]: device kernel image is invalid'
      'CUDA_ERROR_INVALID_IMAGE': 'CUDADriverError: CUDA_ERROR_INVALID_IMAGE'
      'CUBLAS_STATUS_ARCH_MISMATCH': 'RuntimeError: CUDA error: CUBLAS_STATUS_ARCH_MISMATCH when calling cublasGemmEx'
      'requires (?:GPUs with )?(?i:sm)_?\d+': 'RuntimeError: FlashInfer requires GPUs with sm75 or higher'
      'No supported CUDA architectures': 'RuntimeError: No supported CUDA architectures found for major versions [10].'
      'Unknown CUDA arch': 'ValueError: Unknown CUDA arch (12.1) or GPU not supported'
      '[Uu]nsupported (?:\w+ )?arch': "RuntimeError: Error in function 'TllmGenFmhaRunner' at fmhaRunner.cuh:37: Unsupported architecture"
      '[Uu]nsupported (?:\w+ )?capability': 'ValueError: Unsupported compute capability: 7.0'
      '[Uu]nsupported (?i:sm)(?:\b|_?\d+\w?$)':
        - 'RuntimeError: Unsupported SM version: 121'
        - 'ValueError: Unsupported sm_70'
      'ArchitectureError': 'flashinfer.utils.GPUArchitectureError: this GPU has no such kernel'
      'SM ?[\d.x+]+ requires CUDA': 'RuntimeError: SM 12.x requires CUDA >= 12.9'
      'only supported for sm_\d+': 'error: #error "CUDA atomics are only supported for sm_60 and up"'
      'does not support backend .\S+ with capability': "BackendSupportedError: mm_fp4 does not support backend 'trtllm' with capability 120"
      'does not support compute capability': 'BackendSupportedError: bmm_fp8 does not support compute capability 75'
      'Device major should be': 'RuntimeError: Check failed: major == 10 (12 vs. 10) : Device major should be 10'
      'not supported in this architecture': 'ValueError("type fp8e4nv not supported in this architecture.")'
      'not supported on CUDA arch': 'AssertionError: fp8e4nv data type is not supported on CUDA arch < 89'
      'No compiled \w+ for .*capability': 'NotImplementedError: No compiled cutlass_scaled_mm for CUDA device capability: 120'
      'only supports Ampere GPUs': 'RuntimeError: FlashAttention only supports Ampere GPUs or newer.'
      'only supported on (?:\w+ with )?compute capability': 'ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0.'
      'not supported for the current GPU\. Minimum capability': 'ValueError: The quantization method awq is not supported for the current GPU. Minimum capability: 75.'
      'too old to be supported by the triton': 'RuntimeError: Found Tesla P100 which is too old to be supported by the triton GPU compiler'
      'Expected is_sm\d': 'RuntimeError: Expected is_sm80 || is_sm90 to be true, but got false.'
      'sm_?\d+\w?.? is not a recognized processor': "'sm_120' is not a recognized processor for this target"
      'is for sm\d+.*but was built for': 'FATAL: kernel `fmha_cutlassF_f16` is for sm80-sm100, but was built for sm50'
      'KeyError: .sm_?\d+[a-z]?\b': "KeyError: 'sm_130a'"
      'Device does not support \w': 'RuntimeError: [SymmDeviceMemory] Device does not support multicasting.'
      'cudaErrorInvalidKernelImage': 'CUDARuntimeError: cudaErrorInvalidKernelImage'
      'is_sm\d\w* to be true': 'RuntimeError: Expected (is_sm90) && is_sm8x to be true, but got false.'
      'CUDA error: named symbol not found': 'RuntimeError: CUDA error: named symbol not found'
      'Unknown arch name .sm_': 'ptxas fatal   : Unknown arch name ''sm_103a'''
      'invalid value for --gpu-architecture': 'nvrtc: error: invalid value for --gpu-architecture (-arch)'
    example: 'RuntimeError: CUDA error: no kernel image is available for execution on the device'

  - id: torch-arch
    category: unsupported-arch
    match:
      'CUDA capability (?P<arch>sm_\w+) is not compatible with the current PyTorch': 'NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not compatible with the current PyTorch installation.'
    in_warnings: true
    group_by: advice
    advice: This torch has no kernels for {arch}. Install a build for a newer CUDA.
    example: 'UserWarning: NVIDIA B200 with CUDA capability sm_100 is not compatible with the current PyTorch installation.'

  - id: abi
    category: abi-mismatch
    match:
      'undefined symbol': 'ImportError: /env/flashinfer/_kernels.so: undefined symbol: _ZN3c104cuda9SetDeviceEi'
      'version .[\w.]+[_.][\d.]+. not found': "ImportError: /lib/libc.so.6: version `GLIBC_2.32' not found (required by a.so)"
      '[Ss]ymbol \S+,? version \S+ not defined': 'ImportError: libcusparse.so.12: symbol __nvJitLinkComplete_12_4 version libnvJitLink.so.12 not defined in file'
      'Symbol not found: _': 'ImportError: dlopen(a.so, 0x0002): Symbol not found: __ZN3c105ErrorC1E'
      'compiled using NumPy 1\.x': 'A module that was compiled using NumPy 1.x cannot be run in NumPy 2.0.0'
      'numpy\.\w+ size changed': 'ValueError: numpy.dtype size changed, may indicate binary incompatibility.'
      '_ARRAY_API not found': 'AttributeError: _ARRAY_API not found'
      'multiarray failed to import': 'ImportError: numpy.core.multiarray failed to import'
      'compiled against A[BP]I version': 'RuntimeError: module compiled against API version 0x10 but this version of numpy is 0xf'
      'compiled with different CUDA (?:major )?versions': 'RuntimeError: Detected that PyTorch and torchvision were compiled with different CUDA major versions.'
      'detected CUDA version \(.*mismatches': 'RuntimeError: The detected CUDA version (13.0) mismatches the version that was used to compile PyTorch (12.8).'
      'operator torchvision::\w+ does not exist': 'RuntimeError: operator torchvision::nms does not exist'
      'module was compiled for Python': 'ImportError: Python version mismatch: module was compiled for Python 3.10'
      'wrong ELF class': 'OSError: libcudart.so: wrong ELF class: ELFCLASS32'
      'DLL load failed': 'ImportError: DLL load failed while importing _C: The specified procedure could not be found.'
      'does not define module export function': 'ImportError: dynamic module does not define module export function (PyInit__C)'
      'referenced unknown base type': 'ImportError: generic_type: type "A" referenced unknown base type "B"'
      'generic_type: type .* is already registered': 'ImportError: generic_type: type "A" is already registered!'
      'version .GLIBC\w+. not found': "ImportError: /lib/libc.so.6: version `GLIBC_ABI_DT_RELR' not found"
      'ImportError: .*undefined reference to': "ImportError: /env/a.so: undefined reference to `cublasLtGetStatusString'"
      'cannot allocate memory in static TLS block': 'OSError: /env/libgomp.so.1: cannot allocate memory in static TLS block'
      'does not match the version (?:torch was compiled with|used to compile Pytorch)':
        - 'Exception: Installed CUDA version 12.4 does not match the version torch was compiled with 11.8'
        - 'RuntimeError: a version of Cuda that does not match the version used to compile Pytorch binaries.'
      '[Ee]xec format error': 'exec /usr/bin/python: exec format error'
      'is already registered for type index': 'RuntimeError: TypeAttr `__ffi_repr__` is already registered for type index 130'
      'Descriptors cannot be created directly': 'TypeError: Descriptors cannot be created directly.'
      'Ensure that it is registered via torch::class_': 'RuntimeError: Tried to instantiate class ''_C.ScalarType'', but it does not exist! Ensure that it is registered via torch::class_'
    unless: 'ld(?:\.lld)?: error: '  # a linker's, in a build
    in_warnings: true
    example: 'ImportError: /env/flashinfer/_kernels.so: undefined symbol: _ZN3c104cuda9SetDeviceEi'

  - id: compiler-error
    category: jit-compile-error
    match:
      '(?P<file>[\w.+-]+\.[chi]\w*)\(\d+(?:,\d+)?\): (?:\w+ )?error(?P<error>.*)': '/env/flashinfer/data/csrc/rope.cu(31): error: identifier "stride" is undefined'
      # gcc and clang give a column, and test runners do not.
      '(?P<file>[\w.+-]+\.[chi]\w*):\d+:\d+: (?:fatal )?error(?P<error>.*)': "/env/flashinfer/data/csrc/rope.cu:1:13: error: 'stride' was not declared in this scope"
    unless: &test-report 'error: (?:(?i:check|assert|require|expect)\w*\(|in "[^"]+": |Expected\b|Value of: |Failure in TEST|Failed$)'  # C++ test runners write like compilers
    group_by: advice
    advice: '{file} does not compile. Check that nvcc suits this torch; if it does, report the error to FlashInfer.'
    example: |
      RuntimeError: Ninja build failed. Ninja output:
      /env/flashinfer/data/csrc/rope.cu(31): error: identifier "stride" is undefined

  - id: build-tool-error
    category: jit-compile-error
    match:
      'ptxas\b.* (?:fatal|error) *:':
        - 'ptxas error   : Entry function uses too much shared data'
        - 'ptxas fatal   : Ptx assembly aborted due to errors'
      '\bnv(?:cc|link) (?:fatal|error)':
        - "nvcc fatal   : Unknown option '-static-global-template-stub=false'"
        - "nvlink error   : Undefined reference to 'f'"
      'undefined reference to': "rope.cu:(.text+0x9c): undefined reference to `launch'"
      'multiple definition of': "/usr/bin/ld: b.o: multiple definition of `launch'"
      'relocation truncated to fit': "rope.o: relocation truncated to fit: R_X86_64_PC32 against `.bss'"
      '\S\(\d+\): error(?: #[\w-]+)?:': '/usr/local/cuda/include/cuda/std/tuple(12): error: expected a ";"'
      'internal compiler error': 'during RTL pass: internal compiler error: in expand_expr'
      'NVRTC_ERROR_COMPILATION': 'NVRTCError: NVRTC_ERROR_COMPILATION (6)'
      'NVVM_ERROR': 'NvvmError: Failed to compile: NVVM_ERROR_COMPILATION'
      '(?i:nvcc|nvrtc|jit) compilation failed':
        - 'RuntimeError: NVCC compilation failed'
        - 'RuntimeError: NVRTC compilation failed'
        - 'RuntimeError: CUDA error: a PTX JIT compilation failed'
      'PTXASError': 'triton.runtime.errors.PTXASError: PTXAS error: Internal Triton PTX codegen error'
      'PassManager::run failed': 'RuntimeError: PassManager::run failed'
      'LLVM ERROR': 'LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32'
      'ninja: (?:error|fatal)':
        - "ninja: error: build.ninja:12: unknown build rule 'cuda'"
        - 'ninja: fatal: posix_spawn: Argument list too long'
      'cached_ops/\S+\.so: \w': 'RuntimeError: /root/.cache/flashinfer/cached_ops/rope/rope.so: file too short'
      'unsupported GNU version': '#error -- unsupported GNU version! gcc versions later than 13 are not supported!'
      'CUDA compiler and CUDA toolkit headers are incompatible': 'error: #error "CUDA compiler and CUDA toolkit headers are incompatible"'
      'Unsupported \.version': "fatal   : Unsupported .version 8.8; current version is '8.7'"
      'error: identifier ".* is undefined': 'error: identifier "stride" is undefined'
      'error: namespace ".* has no member': 'error: namespace "cuda" has no member "maximum"'
      'error: no instance of': 'error: no instance of overloaded function "max" matches the argument list'
      'error: more than one \w+': 'error: more than one conversion function from "__half" to a built-in type applies'
      'error: static assertion failed': 'error: static assertion failed with "unsupported type"'
      'error: no matching function': "error: no matching function for call to 'launch()'"
      'error: .*was not declared in this scope': "error: 'stride' was not declared in this scope"
      '^error\[E\d{4}\]:': 'error[E0425]: cannot find value `stride` in this scope'
      'fatbinary fatal': "fatbinary fatal   : Could not open input file 'rope.cubin'"
      'error: #error': 'error: #error "C++17 or later is required"'
      'error: expected an? ["\w]': 'error: expected a ";"'
      'error: no operator "': 'error: no operator "+" matches these operands'
      'error: no suitable (?:user-defined )?conversion': 'error: no suitable conversion function from "__half" to "float" exists'
      'error: incomplete type': 'error: incomplete type is not allowed'
      'error: .*does not name a type': "error: 'uint32_t' does not name a type"
      'error: .*is not a member of': "error: 'optional' is not a member of 'std'"
      'error: class ".* has no member': 'error: class "cub::BlockAdjacentDifference" has no member "FlagHeads"'
      'error: use of undeclared': "error: use of undeclared identifier 'stride'"
      'ld(?:\.lld)?: error: undefined symbol': 'ld.lld: error: undefined symbol: launch'
      'recompile with -fPIC': '/usr/bin/ld: rope.o: relocation R_X86_64_32 can not be used when making a shared object; recompile with -fPIC'
      'error LNK\d{4}:': 'rope.obj : error LNK2019: unresolved external symbol launch'
      '/include/\S+:\d+:\d+: error:': '/usr/include/c++/11/tuple:435:145: error: parameter packs not expanded'
      'error: unrecognized command.line option': 'cc1plus: error: unrecognized command line option ''-std=c++20'''
      'Error: no such instruction:': '/tmp/a.s:12: Error: no such instruction: `vpdpbusd'''
      'all warnings being treated as errors': 'cc1plus: all warnings being treated as errors'
      'error: calling a __host__ function': 'error: calling a __host__ function("f") from a __device__ function("g") is not allowed'
      'error: too \w+ arguments (?:in function call|to function)':
        - 'error: too few arguments in function call'
        - 'error: too many arguments to function ''void f()'''
      'error: argument of type ".* is incompatible with': 'error: argument of type "float *" is incompatible with parameter of type "half *"'
      'error: name followed by "::"': 'error: name followed by "::" must be a class or namespace name'
      'error: failed to legalize operation': 'error: failed to legalize operation ''tt.dot'' that was explicitly marked illegal'
      'error: .\w+\.[\w.]+. op \w': 'loc("a.py":12:3): error: ''nvvm.mma'' op operand #0 must be a vector'
    unless: *test-report
    example: 'ptxas error   : Entry function uses too much shared data'

  - id: bad-hash
    category: install-resolution
    owner: upstream
    advice_elsewhere: The file is not the one that the index lists. Clear the installer's cache and retry.
    retry: true
    match:
      'THESE PACKAGES DO NOT MATCH THE HASHES': 'ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.'
      'Hash mismatch for': 'Hash mismatch for `flashinfer-python==0.6.18`'
      'Wheel .* is invalid': "ERROR: Wheel 'flashinfer-python' located at /tmp/a.whl is invalid."
    group_by: advice
    advice: The file is not the one that the index lists. Clear the installer's cache and retry; it may have been replaced.
    example: 'ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.'

  # `unless` leaves out requests to a server that the test itself started. Their failure is not the network's.
  - id: network
    category: artifact-download
    match:
      'HTTP Error (?:40[348]|429|50[234])\b':
        - 'urllib.error.HTTPError: HTTP Error 403: Forbidden'
        - 'HTTP Error 429: Too Many Requests'
        - 'HTTP Error 503: Service Unavailable'
      'HTTP error \d+ while getting': 'ERROR: HTTP error 404 while getting https://example.test/a.whl'
      '\b40[348] Client Error: .*for url': 'requests.exceptions.HTTPError: 404 Client Error: Not Found for url: https://example.test/a'
      '\b429 Client Error: .*for url': '429 Client Error: Too Many Requests for url: https://example.test/a'
      '\b5\d\d Server Error: .*for url': 'requests.exceptions.HTTPError: 503 Server Error: Service Unavailable for url: https://example.test/a'
      'HTTP status \w+ error': 'HTTP status server error (502 Bad Gateway) for url (https://example.test/a)'
      '^ERROR \d{3}: [A-Z]': 'ERROR 404: Not Found.'
      'HTTPS?ConnectionPool\(host=.*Max retries': "ConnectionError: HTTPSConnectionPool(host='example.test', port=443): Max retries exceeded"
      'HTTPS?ConnectionPool\(host=.*timed out': "ReadTimeoutError: HTTPSConnectionPool(host='example.test', port=443): Read timed out."
      'The read operation timed out': 'TimeoutError: The read operation timed out'
      'Temporary failure in name resolution': 'socket.gaierror: [Errno -3] Temporary failure in name resolution'
      'Temporary failure resolving': "Temporary failure resolving 'example.test'"
      'Could not resolve host': 'fatal: Could not resolve host: example.test'
      'unable to resolve host address': "wget: unable to resolve host address 'example.test'"
      'Name or service not known': 'socket.gaierror: [Errno -2] Name or service not known'
      'failed to lookup address': 'dns error: failed to lookup address information: Try again'
      'Network is unreachable': 'OSError: [Errno 101] Network is unreachable'
      'CERTIFICATE_VERIFY_FAILED': 'ssl.SSLCertVerificationError: [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed'
      'SSLError: [\[(EH]': 'requests.exceptions.SSLError: EOF occurred in violation of protocol'
      'ProxyError[:(]': 'requests.exceptions.ProxyError: Cannot connect to proxy.'
      'TLS handshake timeout': 'Get "https://example.test/v2/": net/http: TLS handshake timeout'
      'urlopen error': 'urllib.error.URLError: <urlopen error [Errno 110] Connection timed out>'
      'ContentTooShortError': 'urllib.error.ContentTooShortError: retrieval incomplete: got only 10 out of 20 bytes'
      'Consistency check failed: file should be': 'OSError: Consistency check failed: file should be of size 20 but has size 10'
      'LocalEntryNotFoundError': 'huggingface_hub.errors.LocalEntryNotFoundError: An error happened while trying to locate the file on the Hub'
      'We couldn.t connect to .http': "OSError: We couldn't connect to 'https://example.test' to load the files"
      'Failed to download:? [`h]': 'Failed to download `torch==2.9.0`'
      'Failed to download distribution': 'Failed to download distribution due to network timeout.'
      'Failed to fetch:? `?https?:': 'E: Failed to fetch http://example.test/Packages.gz  Hash Sum mismatch'
      'E: Unable to fetch some archives': 'E: Unable to fetch some archives, maybe run apt-get update or try with --fix-missing?'
      'Failed to download metadata for repo': "Error: Failed to download metadata for repo 'appstream': Cannot prepare internal mirrorlist"
      'Error downloading packages': 'Error: Error downloading packages:'
      'Cannot find a valid baseurl for repo': 'Cannot find a valid baseurl for repo: base/7/x86_64'
      'Curl error \(\d+\)': 'Curl error (28): Timeout was reached for https://example.test/repomd.xml'
      'Conda(?:HTTP|SSL)Error':
        - 'CondaHTTPError: HTTP 000 CONNECTION FAILED for url <https://example.test/repodata.json>'
        - 'CondaSSLError: Encountered an SSL error.'
      'Download error \(\d+\)': 'critical libmamba Download error (28) Timeout was reached'
      'error sending request for url': 'Caused by: error sending request for url (https://example.test/simple/torch/)'
      'Request failed after \d+ retries': 'error: Request failed after 3 retries'
      'Could not fetch URL': 'Could not fetch URL https://example.test/simple/torch/: There was a problem confirming the ssl certificate'
      'curl: \((?:6|18|22|28|35|56|60|92)\)':
        - "curl: (6) Couldn't resolve host"
        - 'curl: (18) transfer closed'
        - 'curl: (22) The requested URL returned error: 404'
        - 'curl: (28) Operation too slow'
        - 'curl: (35) Recv failure'
        - 'curl: (56) Recv failure'
        - 'curl: (60) SSL certificate problem'
        - 'curl: (92) HTTP/2 stream 0 was not closed cleanly'
      'fatal: unable to access .http': "fatal: unable to access 'https://example.test/a.git/': The requested URL returned error: 502"
      'RPC failed;': 'error: RPC failed; HTTP 504'
      'fetch-pack: unexpected disconnect': 'fetch-pack: unexpected disconnect while reading sideband packet'
      'toomanyrequests': 'Error response from daemon: toomanyrequests: You have reached your pull rate limit.'
      'ErrImagePull': 'Error: ErrImagePull'
      'manifest for \S+ not found': 'Error response from daemon: manifest for a:1 not found: manifest unknown'
      'Unable to download artifact': '##[error]Unable to download artifact(s): Artifact not found for name: wheel'
      'Failed to download (?:action|archive)':
        - "##[error]Failed to download action 'https://example.test/a'."
        - "##[error]Failed to download archive 'https://example.test/a' after 3 attempts."
      'NameResolutionError': "urllib3.exceptions.NameResolutionError: Failed to resolve 'example.test'"
      'ConnectTimeout(?:Error)?:': 'httpx.ConnectTimeout: timed out'
      'HTTPError: (?:40[348]|429|50[234])\b':
        - 'HfHubHTTPError: 404 Client Error'
        - 'HfHubHTTPError: 429 Client Error'
        - 'HTTPError: 504 Server Error'
      '\bmanifest unknown': 'Error response from daemon: manifest unknown'
      'pull access denied for': 'Error response from daemon: pull access denied for a, repository does not exist'
      'failed to resolve source metadata for': 'ERROR: failed to solve: a:1: failed to resolve source metadata for example.test/a:1: not found'
      'failed to solve: \S+: \S+: not found': 'ERROR: failed to solve: a:1: example.test/a:1: not found'
      'failed to resolve reference "': 'Error response from daemon: failed to resolve reference "example.test/a:1": not found'
      'ImagePullBackOff': 'Error: ImagePullBackOff'
      'received unexpected HTTP status: 5': 'Error response from daemon: received unexpected HTTP status: 503 Service Unavailable'
      'Error downloading \[http': 'java.io.IOException: Error downloading [https://example.test/a.tar.gz] to /cache/a.tar.gz'
      'Could not transfer artifact': 'Could not transfer artifact a:b:pom:1 from/to central'
      'error: downloading .http.* failed': 'error: downloading ''https://example.test/a.tar.gz'' failed'
      'Each download failed': 'Each download failed!'
      'Failed to clone repository': 'Failed to clone repository: ''https://example.test/a.git'''
      'fatal: clone of .* failed': 'fatal: clone of ''https://example.test/a.git'' into submodule path ''a'' failed'
      'Error response from daemon: (?:Get|Head) "?https.*(?:(?i:timeout)|deadline exceeded|EOF|connection re)':
        - 'Error response from daemon: Get "https://example.test/v2/": dial tcp 10.0.0.1:443: i/o timeout'
        - 'Error response from daemon: Head "https://example.test/v2/": context deadline exceeded'
        - 'Error response from daemon: Get "https://example.test/v2/": EOF'
        - 'Error response from daemon: Get "https://example.test/v2/": connection reset by peer'
      'dial tcp \S+:443: i/o timeout': 'dial tcp 10.0.0.1:443: i/o timeout'
      'dial tcp: lookup \S+': 'dial tcp: lookup example.test on 127.0.0.53:53: no such host'
      'Failed to connect to \S+ port 443\b': 'curl: (7) Failed to connect to example.test port 443: Connection timed out'
      'ssh: connect to host git\S+ port': 'ssh: connect to host git.example.test port 22: Connection timed out'
      'npm (?:ERR!|error) network\b':
        - 'npm ERR! network request to https://example.test/a failed'
        - 'npm error network timeout'
      'Unable to establish SSL connection': 'Unable to establish SSL connection.'
      'wget: server returned error: HTTP': 'wget: server returned error: HTTP/1.1 502 Bad Gateway'
      'wget: bad address': 'wget: bad address ''example.test'''
      'wget: download timed out': 'wget: download timed out'
    unless: 'localhost|127\.0\.0\.1\b|0\.0\.0\.0|\b401 Client|/v1/|/generate|/health|c10d|is not callable|and build|urlopen error .*Connection (?:refused|reset)'
    transient: true
    example: 'urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>'

  # pip reports an index that it cannot reach as one that lacks the package.
  - id: index-unreachable
    category: artifact-download
    match:
      'satisfies the requirement .*\(from versions: none\)': "WARNING: Retrying (Retry(total=0)) after connection broken by 'a': /simple/torch/\nERROR: Could not find a version that satisfies the requirement torch (from versions: none)"
    after: 'Retrying \(Retry\(total=0\b.* after connection broken'
    group_by: advice
    advice: pip could not reach its index. Retry, and check the machine's network and proxy.

  - id: no-solution
    category: install-resolution
    match:
      'No matching distribution found for': 'ERROR: No matching distribution found for flashinfer-python==0.9.9'
      'Could not find a version that satisfies': 'ERROR: Could not find a version that satisfies the requirement torch==9'
      'ResolutionImpossible': 'ERROR: ResolutionImpossible: for help visit the documentation'
      'resolution-too-deep': 'error: resolution-too-deep'
      'Cannot install .* because these': 'ERROR: Cannot install a and b because these package versions have conflicting dependencies.'
      'The conflict is caused by': 'The conflict is caused by:'
      'is not a supported wheel on this platform': 'ERROR: a-1-cp38-abi3-linux_x86_64.whl is not a supported wheel on this platform.'
      'requires a different Python': "ERROR: Package 'a' requires a different Python: 3.9.1 not in '>=3.10'"
      'has inconsistent (?:version|name)':
        - "Requested a has inconsistent version: expected '1', but metadata has '2'"
        - "Requested a has inconsistent name: expected 'a', but metadata has 'b'"
      'Invalid requirement:': "ERROR: Invalid requirement: 'torch=2'"
      'Invalid wheel filename': "ERROR: Invalid wheel filename (wrong number of parts): 'a'"
      'is not a valid wheel filename': 'ERROR: a.whl is not a valid wheel filename.'
      'does not appear to be a Python project': 'ERROR: file:///src does not appear to be a Python project'
      'No solution found when resolving': '× No solution found when resolving dependencies:'
      'requirements are\s+unsatisfiable': "your project's requirements are unsatisfiable."
      'we can conclude that': 'and you require a, we can conclude that a cannot be used.'
      'was not found in the package registry': 'Because a was not found in the package registry'
      'Because there \w+ no versions? of': 'Because there is no version of torch==9'
      'has no wheels with a matching': 'torch==2.9.0 has no wheels with a matching platform tag'
      'Requirements contain conflicting': 'error: Requirements contain conflicting indexes for package `torch`'
      'is incompatible with the current platform': 'error: A path dependency is incompatible with the current platform: a.whl'
      'Failed to resolve dependencies': '× Failed to resolve dependencies for `vllm` (v0.9.0)'
      'version solving failed': 'So, because a depends on b, version solving failed.'
      'Unable to find installation candidates': 'Unable to find installation candidates for torch (2.9.0)'
      'UnsatisfiableError': 'LibMambaUnsatisfiableError: Encountered problems while solving:'
      '^Encountered problems while solving': 'Encountered problems while solving:'
      'Could not solve for environment specs': 'error    libmamba Could not solve for environment specs'
      'PackagesNotFound\w*Error': 'PackagesNotFoundError: The following packages are not available from current channels:'
      'ResolvePackageNotFound': 'ResolvePackageNotFound:'
      'nothing provides \S': '- nothing provides libcudart.so.12 needed by a-1.x86_64'
      'No match for argument:': 'No match for argument: libnuma-devel >= 9.0'
      'Unable to find a match:': 'Error: Unable to find a match: libnuma-devel'
      'No matching package to install': "No matching package to install: 'pkgconfig(numa)'"
      'Failed to resolve the transaction: *\S': 'Failed to resolve the transaction: Problem: conflicting requests'
      'none of the providers can be installed': 'Problem: package a requires b, but none of the providers can be installed'
      'Problem(?: \d+)?: conflicting requests': 'Problem: conflicting requests'
      '^No package \S+ available': 'No package libnuma-devel available.'
      'Unable to locate package': 'E: Unable to locate package libnuma-dev'
      'has no installation candidate': "E: Package 'pkg-config' has no installation candidate"
      'E: Version .* was not found': "E: Version '2.27.3-1' for 'libnccl2' was not found"
      'The following packages have unmet dependencies': 'The following packages have unmet dependencies:'
      'you have held broken packages': 'E: Unable to correct problems, you have held broken packages.'
      'unable to select packages': 'ERROR: unable to select packages:'
      'Distribution .* can.t be installed because': "error: Distribution `a==1` can't be installed because it is marked as `--no-build`"
      'No solution found': 'error: No solution found for the given requirements'
      'Could not find a matching version': 'ERROR: Could not find a matching version of package torch'
      'cannot install the best \w+ candidate': 'Error: cannot install the best update candidate for package cuda-cccl-12-9'
      'ContextualVersionConflict': 'pkg_resources.ContextualVersionConflict: (torch 2.8.0, Requirement.parse(''torch==2.7.0''))'
      'dependency problems prevent configuration of': 'dpkg: dependency problems prevent configuration of libnccl-dev:'
    example: 'ERROR: No matching distribution found for flashinfer-python==0.9.9'

  - id: installed-conflict
    category: install-resolution
    match:
      '^\S+ \S+ requires \S.*, but you have .* incompatible': 'vllm 0.9.0 requires torch==2.7.0, but you have torch 2.8.0 which is incompatible.'
    in_warnings: true
    group_by: advice
    advice: The installed packages contradict each other's requirements. Install them in one command, or loosen a pin.
    example: 'vllm 0.9.0 requires torch==2.7.0, but you have torch 2.8.0 which is incompatible.'

  # Triton compiles a C extension of its own at its first launch. The compiler's words are not in the traceback.
  - id: triton-launcher
    wraps: true
    category: toolchain-missing
    match:
      'Command .\[.*, .-shared.,.* returned non-zero': &triton-build |
        Traceback (most recent call last):
          File "/env/triton/runtime/build.py", line 83, in _build
        subprocess.CalledProcessError: Command '['/usr/bin/gcc', 'a.c', '-shared', '-fPIC']' returned non-zero exit status 1.
    frame: '^(?:runtime|common)/build\.py _build$'
    group_by: advice
    advice: >-
      Triton cannot compile its launcher. Install gcc and Python's headers, such as Debian's python3-dev,
      and check that the linker finds libcuda.
    example: *triton-build

  # This says only that a build failed. Any rule above that knows the reason goes first.
  - id: ninja
    wraps: true
    by_site: true
    category: jit-compile-error
    match:
      'Ninja build failed': 'RuntimeError: Ninja build failed.'
      'ninja: build stopped': 'ninja: build stopped: subcommand failed.'
      '^(?:E +)?FAILED: (?:\[code=\d+\] )?\S+\.s?o\b': 'FAILED: [code=1] rope.cuda.o'
      'errors? detected in the compilation': '2 errors detected in the compilation of "rope.cu".'
      'ld returned \d+ exit': 'collect2: error: ld returned 1 exit status'
      'Error building extension': "RuntimeError: Error building extension 'rope'"
      'Error compiling objects for extension': 'RuntimeError: Error compiling objects for extension'
      'Command .\[.(?:\S*/)?(?:ninja|nvcc|gcc).,.*returned non-zero':
        - "Command '['ninja', '-v']' returned non-zero exit status 1."
        - "Command '['/usr/local/cuda/bin/nvcc', 'a.cu']' returned non-zero exit status 1."
        - "Command '['/usr/bin/gcc', 'main.c']' returned non-zero exit status 1."
      'command .\S*(?:cc|\+\+). failed with exit':
        - "error: command '/usr/local/cuda/bin/nvcc' failed with exit code 1"
        - "error: command '/usr/bin/g++' failed with exit code 1"
      'errors\.CompilationError': 'triton.compiler.errors.CompilationError: at 12:8:'
      'CppCompileError': 'torch._inductor.exc.CppCompileError: C++ compile error'
      'DSLRuntimeError: \S* ?ICE': 'DSLRuntimeError: ICE'
      'Command .\[.\S*/(?:ptxas|[cg]\+\+|cc|clang\S*).,.*returned non-zero':
        - 'Command ''[''/env/bin/ptxas'', ''-v'']'' returned non-zero exit status 255.'
        - 'Command ''[''/usr/bin/g++'', ''a.cc'']'' returned non-zero exit status 1.'
        - 'Command ''[''/usr/bin/cc'', ''a.c'']'' returned non-zero exit status 1.'
        - 'Command ''[''/usr/bin/clang'', ''a.c'']'' returned non-zero exit status 1.'
      'C\+\+ compilation of rule .* failed': 'ERROR: /src/BUILD:9:1: C++ compilation of rule ''//:rope'' failed (Exit 1)'
      'BUILD\S*: Compiling \S+ failed': 'ERROR: /src/BUILD:9:11: Compiling rope.cc failed: (Exit 1)'
      'linker command failed with exit code': 'clang: error: linker command failed with exit code 1 (use -v to see invocation)'
      '\*\*\* \[.*\.o\] Error 1$': 'make[2]: *** [build.make:76: rope.cu.o] Error 1'
      'The compiler hit a problem it could not trace': 'The compiler hit a problem it could not trace back to your code.'
      '(?:torch_extensions|\.cache/tvm-ffi|\.triton/cache)/\S+\.so: cannot open shared object':
        - 'ImportError: /root/.cache/torch_extensions/py312_cu128/rope/rope.so: cannot open shared object file: No such file or directory'
        - 'RuntimeError: /root/.cache/tvm-ffi/rope/rope.so: cannot open shared object file'
        - 'ImportError: /root/.triton/cache/A/cuda_utils.so: cannot open shared object file'
    group_by: advice
    advice: A kernel did not build. The compiler's output follows this line in the log.
    example: 'RuntimeError: Ninja build failed.'
