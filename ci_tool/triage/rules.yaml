# Triage rules. Of those that match anywhere in a log, the first in this file names the cause.
#
#   match            patterns, any of which makes a line the evidence; named groups fill {fields} of the advice,
#                    and failures with the same rule and groups are one cause
#   frame            must match a frame of the same traceback, written as "folder/file.py function"; tests do not count
#   after            must match an earlier line of the same traceback; {fields} stand for the evidence's groups
#   upstream_advice  replaces the advice, and makes upstream the owner, when the caller is a built-in suite
#   example          a log that this rule must name
version: 1

noise:
  - '^(\([^)]*\) |\[[^\]]*\] )*(INFO|DEBUG)\b|NCCL INFO'
  - 'Compile with .?TORCH_USE_CUDA_DSA'
  - 'Failed to initialize NumPy'
  - '\bWARN(ING)?\b.*\b(ModuleNotFound|Import)Error'  # an optional package
  - '\b(User|Deprecation|Future|Runtime)Warning: '
  # Source code in a traceback, which quotes messages that it may never have raised.
  - '^(>\s+|\s{4,})(raise|assert|with|except|return|if|f?["''])'

rules:
  - id: disk-full
    category: disk-full
    owner: infrastructure
    match: ['No space left on device|Disk quota exceeded']
    advice: Free some space, or move TMPDIR and CI_TOOL_CACHE_DIR.
    example: 'OSError: [Errno 28] No space left on device'

  - id: driver
    category: driver-error
    owner: infrastructure
    match: ['NVIDIA driver on your system is too old|CUDA driver version is insufficient|uncorrectable ECC error']
    advice: Upgrade the driver, or choose a torch that it can run with --torch. Replace a node that has ECC errors.
    example: 'RuntimeError: The NVIDIA driver on your system is too old (found version 12040).'

  - id: toolchain
    category: toolchain-missing
    owner: environment
    match:
      - 'Could not find nvcc|(nvcc|c\+\+): (command )?not found|No such file or directory: .(ninja|nvcc)'
      - 'cannot find -lcuda|fatal error: (cuda|cublas|curand|nv)\w*\.h: No such file'
    advice: Install the full CUDA toolkit and a C++ compiler, and point CUDA_HOME at the toolkit.
    example: '/usr/bin/ld: cannot find -lcuda: No such file or directory'

  - id: compiler-error
    category: jit-compile-error
    owner: upstream
    match: ['(?P<file>\b[\w.]{1,200}\.(?:cu|cuh|h|hpp|inc))(?:\(\d+\)|:\d+:\d+): (?:fatal )?error']
    advice: '{file} does not compile. Check that nvcc suits this torch; if it does, report the error to FlashInfer.'
    example: |
      RuntimeError: Ninja build failed. Ninja output:
      /env/flashinfer/data/csrc/rope.cu(31): error: identifier "stride" is undefined

  - id: ninja
    category: jit-compile-error
    owner: upstream
    match: ['Ninja build failed']
    advice: A kernel did not build. The compiler's output follows this line in the log.
    example: 'RuntimeError: Ninja build failed.'

  - id: gpu-oom
    category: gpu-oom
    owner: caller
    match: ['CUDA out of memory|CUDA error: out of memory']
    advice: Make the test smaller, and look for other processes that hold the GPU's memory.
    example: 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.'

  - id: memory-fault
    category: illegal-memory-access
    owner: upstream
    match: ['an illegal (?:memory access|instruction) was encountered|misaligned address|device-side assert triggered']
    advice: Later tests fail too once this happens. Rerun the first one alone, with CUDA_LAUNCH_BLOCKING=1.
    example: 'torch.AcceleratorError: CUDA error: an illegal memory access was encountered'

  - id: plan-lost-dtype
    category: plan-dtype-mismatch
    owner: upstream
    match: &plan-dtype
      - 'The dtype of \w+ (?P<got>torch\.\w+) does not match the (?P<option>\w+_data_type) (?P<planned>torch\.\w+) specified in plan'
    after: 'ci-tool: plan\(\) was given .*\b{option}={got}\b'
    advice: &plan-lost >-
      plan() was given {option}={got}, yet run() expects {planned}: this wheel loses the q_data_type and kv_data_type
      that the caller passes. Report it to FlashInfer, and stay on the previous version.
    example: |
      ci-tool: plan() was given q_data_type=torch.bfloat16, kv_data_type=torch.bfloat16
      ValueError: The dtype of q torch.bfloat16 does not match the q_data_type torch.float16 specified in plan function.

  - id: plan-dtype
    category: plan-dtype-mismatch
    owner: caller
    match: *plan-dtype
    advice: >-
      run() got {got}, but the plan is for {planned}. Pass q_data_type and kv_data_type to plan() or begin_forward(),
      here {option}={got}. Both default to torch.float16.
    upstream_advice: *plan-lost
    example: |
      ValueError: The dtype of k torch.bfloat16 does not match the kv_data_type torch.float16 specified in plan function.

  - id: plan-dtype-vllm
    category: plan-dtype-mismatch
    owner: caller
    match: ['Query dtype mismatch: expected (?P<planned>torch\.\w+), got (?P<got>torch\.\w+)']
    advice: The query is {got}, but the plan is for {planned}. Give plan() the real q_data_type and kv_data_type.
    example: 'AssertionError: Query dtype mismatch: expected torch.bfloat16, got torch.float16'

  - id: rope-cache-not-fp32
    category: rope-cache-dtype-mismatch
    owner: caller
    match: ['cos_sin_cache should be float32']
    advice: >-
      FlashInfer's rope needs a float32 cos_sin_cache, whatever the query's dtype. Build it in float32, and keep it
      out of model.to(dtype).
    upstream_advice: The suite passed a float32 cos_sin_cache and this wheel refused it. Report it to FlashInfer.
    example: 'ValueError: cos_sin_cache should be float32'

  - id: rope-cache-not-query-dtype
    category: rope-cache-dtype-mismatch
    owner: caller
    match: &scalar-type ['expected scalar type (?P<expected>\w+) but found (?P<found>\w+)']
    frame: '(?i:rotary)|(?<![A-Za-z])(?i:rope)(?![a-z])'
    advice: >-
      This rotary kernel needs the cos/sin cache to follow the query's dtype: it expected {expected} and found {found}.
      Cast the cache with cos_sin_cache.to(query.dtype). Only FlashInfer's own rope wants float32.
    upstream_advice: This wheel mixes {expected} and {found} in rope, though the suite's dtypes agree. Report it.
    example: |
      Traceback (most recent call last):
        File "/app/layers/rotary_embedding.py", line 88, in forward_cuda
      RuntimeError: expected scalar type BFloat16 but found Half

  - id: rope-cos-sin-not-input-dtype
    category: rope-cache-dtype-mismatch
    owner: caller
    match: ['Input and cos/sin must have the same dtype, got (?P<query>torch\.\w+) and (?P<cache>torch\.\w+)']
    advice: This rotary kernel needs cos and sin to follow the query's dtype. Cast them from {cache} to {query}.
    example: 'AssertionError: Input and cos/sin must have the same dtype, got torch.bfloat16 and torch.float32'

  - id: scalar-type
    category: dtype-mismatch
    owner: caller
    match: *scalar-type
    advice: An operation expected {expected} and found {found}. Cast at the call.
    upstream_advice: This wheel mixes {expected} and {found}, though the suite's dtypes agree. Report it to FlashInfer.
    example: |
      Traceback (most recent call last):
        File "/app/tests/test_rope.py", line 8, in test_rotary_properties
        File "/app/layers/linear.py", line 40, in forward
      RuntimeError: expected scalar type BFloat16 but found Half

  - id: companion-version
    category: companion-version-mismatch
    owner: environment
    match: ['Error: (?P<package>flashinfer-[\w-]+) version \((?P<has>[^)]+)\) does not match flashinfer version \((?P<needs>[^)]+)\)']
    advice: '{package} is {has}, and FlashInfer is {needs}. Install the matching version, or remove it.'
    example: 'RuntimeError: flashinfer-cubin version (0.6.13) does not match flashinfer version (0.6.18).'

  - id: no-solution
    category: install-resolution
    owner: caller
    match:
      - 'No solution found when resolving|we can conclude that your requirements are unsatisfiable|ResolutionImpossible'
      - 'No matching distribution found for|because these package versions have conflicting dependencies'
      - 'THESE PACKAGES DO NOT MATCH THE HASHES'
    advice: The installer found no set of packages that fits. Check the pins, and that the index has those versions.
    example: 'ERROR: No matching distribution found for flashinfer-python==0.9.9'

  - id: removed-name
    category: api-break
    owner: caller
    match:
      - '(?:ModuleNotFound|Import)Error: No module named .(?P<name>flashinfer\.[\w.]+)'
      - 'ImportError: cannot import name .(?P<name>\w+). from'
      - 'AttributeError: module .(?:flashinfer|cutlass|tvm_ffi)[\w.]*. has no attribute .(?P<name>\w+)'
      - 'AttributeError: (?:type object )?.(?:Batch|CUDAGraph|MultiLevel|BlockSparse)\w*Wrapper\w*. (?:object )?has no attribute .(?P<name>\w+)'
    advice: '{name} does not exist in the installed version. Pin one that has it until the caller stops using it.'
    upstream_advice: '{name} is gone from this wheel, and its callers will break. Report it to FlashInfer.'
    example: "AttributeError: 'BatchPrefillWithPagedKVCacheWrapper' object has no attribute 'end_forward'"

  - id: changed-keyword
    category: api-break
    owner: caller
    match: ['\b(?P<name>\w{1,200})\(\) got (?:an unexpected keyword|multiple values for) argument .(?P<keyword>\w+)']
    advice: '{name}() does not take {keyword} this way. Compare the call with the signature in this version.'
    upstream_advice: '{name}() no longer takes {keyword}, and its callers will break. Report it to FlashInfer.'
    example: "TypeError: BatchDecodeWithPagedKVCacheWrapper.plan() got an unexpected keyword argument 'logits_cap'"

  - id: changed-arguments
    category: api-break
    owner: caller
    match:
      - 'TypeError: [\w.<>]*?\b(?P<name>\w+)\(\) (?:takes .{1,40} positional argument|missing \d+ required)'
      - 'Mismatched number of arguments when calling:? .?(?P<name>\w+)'
      - '::(?P<name>\w+)\(\) is missing value for argument'
    advice: >-
      {name}() takes other arguments in this version. Adapt the call, pass options by keyword, and avoid private
      functions.
    upstream_advice: The arguments of {name}() changed, and its callers will break. Report it to FlashInfer.
    example: "TypeError: plan() missing 1 required positional argument: 'page_size'"

  - id: wrong-result-shape
    category: api-break
    owner: upstream
    match: ['has the wrong shape or dtype: expected']
    advice: A function returns another shape or dtype than it did. Report it to FlashInfer.
    example: 'AssertionError: output has the wrong shape or dtype: expected ((6, 8), torch.float16), got ((8,), torch.float16)'

  - id: missing-module
    category: missing-dependency
    owner: environment
    match: ['ModuleNotFoundError: No module named .(?P<name>[\w.]+)']
    advice: '{name} is not installed in the environment. Add its package with --with or --requirements.'
    upstream_advice: This wheel imports {name}, which its requirements do not bring. Report it to FlashInfer.
    example: "ModuleNotFoundError: No module named 'einops'"

  - id: permission
    category: permission-denied
    owner: environment
    match: ['PermissionError: \[Errno|Error: \[Errno 30\] Read-only file system']
    advice: Make that path writable, or move it.
    example: "PermissionError: [Errno 13] Permission denied: '/opt/cubins'"

  - id: numbers
    category: numerical-mismatch
    owner: upstream
    match:
      - 'differs from its reference: \d+ of'
      - '(?:Tensor-likes|Scalars) are not (?:close|equal)!|Not equal to tolerance rtol'
      - '(?:AssertionError:|^E) +assert (?:False\b.*\ballclose|.*\ballclose\()'
    advice: >-
      A few elements just past the bound suggest a tolerance that is too tight. A large share, or NaN, is a wrong
      kernel: report it to FlashInfer.
    example: 'AssertionError: Tensor-likes are not close!'

  - id: time-limit
    category: timeout
    owner: unknown
    match: ['^ci-tool: .* timed out after']
    advice: Run it alone to tell a hang from slow work. --test-timeout sets the limit.
    example: 'ci-tool: the test timed out after 600 s'

  - id: killed
    category: host-oom
    owner: infrastructure
    match: ['^ci-tool: .* was killed by SIGKILL']
    advice: The machine probably ran out of memory; dmesg will tell. MAX_JOBS=4 bounds a kernel build's memory.
    example: 'ci-tool: the process was killed by SIGKILL'

  - id: crash
    category: crash
    owner: upstream
    match: ['Fatal Python error: |Segmentation fault|^ci-tool: .* was killed by SIG(?:SEGV|ABRT|BUS|ILL|FPE)']
    advice: The process died in native code. Report it with the stack from the log.
    example: 'Fatal Python error: Segmentation fault'
