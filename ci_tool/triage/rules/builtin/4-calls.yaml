# Calls that the library refuses, by their exact messages.
version: 1
rules:
  # The agent adds the line that `after` looks for. It shows that plan() was given the right dtype, and lost it.
  - id: plan-lost-dtype
    category: plan-dtype-mismatch
    owner: upstream
    match:
      'The dtype of \w+ (?P<got>torch\.\w+) does not match the (?P<option>\w+_data_type) (?P<planned>torch\.\w+)': "ci-tool: plan() was given kv_data_type=torch.bfloat16\nValueError: The dtype of k torch.bfloat16 does not match the kv_data_type torch.float16"
    after: 'ci-tool: plan\(\) was given .*\b{option}={got}\b'
    group_by: advice
    advice: &plan-lost >-
      plan() was given {option}={got}, yet run() expects {planned}: this wheel loses the q_data_type and kv_data_type
      that the caller passes. Report it to FlashInfer, and stay on the previous version.
    example: |
      ci-tool: plan() was given q_data_type=torch.bfloat16, kv_data_type=torch.bfloat16
      ValueError: The dtype of q torch.bfloat16 does not match the q_data_type torch.float16 specified in plan function.

  - id: plan-dtype
    category: plan-dtype-mismatch
    match:
      'The dtype of \w+ (?P<got>torch\.\w+) does not match the (?P<option>\w+_data_type) (?P<planned>torch\.\w+)': 'ValueError: The dtype of q torch.bfloat16 does not match the q_data_type torch.float16 specified in plan function.'
    group_by: advice
    advice: >-
      run() got {got}, but the plan is for {planned}. Pass q_data_type and kv_data_type to plan() or begin_forward(),
      here {option}={got}. Both default to torch.float16.
    upstream_advice: *plan-lost
    example: |
      ValueError: The dtype of k torch.bfloat16 does not match the kv_data_type torch.float16 specified in plan function.

  - id: plan-dtype-vllm
    category: plan-dtype-mismatch
    match:
      'Query dtype mismatch: expected (?P<planned>torch\.\w+), got (?P<got>torch\.\w+)': 'AssertionError: Query dtype mismatch: expected torch.float8_e4m3fn, got torch.bfloat16'
    group_by: advice
    advice: The query is {got}, but the plan is for {planned}. Give plan() the real q_data_type and kv_data_type.
    example: 'AssertionError: Query dtype mismatch: expected torch.bfloat16, got torch.float16'

  - id: plan-dtype-other
    category: plan-dtype-mismatch
    match:
      'does not match (?:the )?(?:planned )?\w+_data_type': 'ValueError: The dtype of out float32 does not match the o_data_type float16'
      '_data_type \S+ specified in plan': 'ValueError: q_data_type torch.float16 specified in plan function.'
      'Query dtype mismatch': 'AssertionError: Query dtype mismatch'
      'dtype.* match the planned': 'ValueError: q dtype torch.float16 must match the planned dtype torch.bfloat16'
    example: 'ValueError: The dtype of out float32 does not match the o_data_type float16'

  - id: rope-cache-not-fp32
    category: rope-cache-dtype-mismatch
    match:
      'cos_sin_cache should be float32': 'ValueError: cos_sin_cache should be float32'
      'cos_sin_cache must (?:\w+ ){1,3}(?:torch\.)?f(?:loat|p32)':
        - 'RuntimeError: cos_sin_cache must be float32'
        - 'ValueError: cos_sin_cache must be in fp32'
      'Inconsistency of Tensor type: cos_sin': 'RuntimeError: Inconsistency of Tensor type: cos_sin_cache'
    group_by: advice
    advice: >-
      FlashInfer's rope needs a float32 cos_sin_cache, whatever the query's dtype. Build it in float32, and keep it
      out of model.to(dtype).
    upstream_advice: The suite passed a float32 cos_sin_cache and this wheel refused it. Report it to FlashInfer.
    example: 'ValueError: cos_sin_cache should be float32'

  # The message does not mention rope, so a frame has to.
  - id: rope-cache-not-query-dtype
    category: rope-cache-dtype-mismatch
    match:
      '[Ee]xpected scalar type (?P<expected>\w+) but found (?P<found>\w+)': "  File \"/app/rope.py\", line 8, in forward\nRuntimeError: expected scalar type Half but found Float"
    frame: '(?i:rotary)|(?:^|[^A-Za-z])(?i:m?rope)(?:[^a-z]|$)'
    group_by: advice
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
    match:
      'Input and cos/sin must have the same dtype, got (?P<query>torch\.\w+) and (?P<cache>torch\.\w+)': 'AssertionError: Input and cos/sin must have the same dtype, got torch.float16 and torch.float32'
    group_by: advice
    advice: This rotary kernel needs cos and sin to follow the query's dtype. Cast them from {cache} to {query}.
    example: 'AssertionError: Input and cos/sin must have the same dtype, got torch.bfloat16 and torch.float32'

  - id: rope-dtype-other
    category: rope-cache-dtype-mismatch
    match:
      'rotary_\w+ must have the same dtype': 'RuntimeError: rotary_cos must have the same dtype as query'
      'cos and sin must have the same dtype': 'AssertionError: cos and sin must have the same dtype, got torch.float16 and torch.float32'
      'cos_sin_cache\.(?:dtype|scalar_type)\(\)':
        - 'RuntimeError: Check failed: cos_sin_cache.dtype() == dl_float32'
        - 'RuntimeError: Expected cos_sin_cache.scalar_type() == query.scalar_type() to be true'
      '== (?:cos|sin)\.dtype\(\) to be true':
        - 'RuntimeError: Expected x1.dtype() == cos.dtype() to be true, but got false.'
        - 'RuntimeError: Expected x1.dtype() == sin.dtype() to be true, but got false.'
    example: 'RuntimeError: rotary_cos must have the same dtype as query'

  - id: scalar-type
    category: dtype-mismatch
    match:
      '[Ee]xpected scalar type (?P<expected>\w+) but found (?P<found>\w+)': 'RuntimeError: expected scalar type Int but found Long'
    group_by: advice
    advice: An operation expected {expected} and found {found}. Cast at the call.
    upstream_advice: This wheel mixes {expected} and {found}, though the suite's dtypes agree. Report it to FlashInfer.
    example: |
      Traceback (most recent call last):
        File "/app/tests/test_rope.py", line 8, in test_rotary_properties
        File "/app/layers/linear.py", line 40, in forward
      RuntimeError: expected scalar type BFloat16 but found Half

  - id: removed-name
    category: api-break
    match:
      'No module named .(?P<name>flashinfer\.[\w.]+)': "ModuleNotFoundError: No module named 'flashinfer.triton'"
      'cannot import name .(?P<name>\w+). from(?: .(?P<module>[\w.]+))?': "ImportError: cannot import name 'fp4_quantize' from 'flashinfer'"
      'module .(?P<module>[\w.]+). has no attribute .(?P<name>\w+)': "AttributeError: module 'flashinfer' has no attribute 'mm_fp4'"
      '\b(?P<class>\w{0,40}(?:Batch|MultiLevel|BlockSparse)\w*Wrapper\w*). (?:object )?has no attribute .(?P<name>\w+)':
        - "AttributeError: 'BatchDecodeWithPagedKVCacheWrapper' object has no attribute 'end_forward'"
        - "AttributeError: 'MultiLevelCascadeAttentionWrapper' object has no attribute 'forward'"
        - "AttributeError: 'BlockSparseAttentionWrapper' object has no attribute 'forward'"
      'type object .(?P<class>\w+). has no attribute .(?P<name>\w+)': "AttributeError: type object 'ActivationType' has no attribute 'Relu2'"
      '_OpNamespace. .(?P<module>\w+). object has no attribute .(?P<name>\w+)': "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'"
      'Module has no function .(?P<name>\w+)': "AttributeError: Module has no function 'plan'"
    unless: 'partially initialized'
    group_by: advice
    advice: '{name} does not exist in the installed version. Pin one that has it until the caller stops using it.'
    upstream_advice: '{name} is gone from this wheel, or from a package that it needs. Report it to FlashInfer.'
    example: "AttributeError: 'BatchPrefillWithPagedKVCacheWrapper' object has no attribute 'end_forward'"

  - id: changed-keyword
    category: api-break
    match:
      '(?P<name>[\w.]+)\(\) got an unexpected keyword argument .(?P<keyword>\w+)': "TypeError: plan() got an unexpected keyword argument 'kv_data_type'"
      '(?P<name>[\w.]+)\(\) got multiple values for(?: keyword)? argument .(?P<keyword>\w+)': "TypeError: plan() got multiple values for argument 'causal'"
    group_by: advice
    advice: '{name}() does not take {keyword} this way. Compare the call with the signature in this version.'
    upstream_advice: '{name}() no longer takes {keyword}, and its callers will break. Report it to FlashInfer.'
    example: "TypeError: BatchDecodeWithPagedKVCacheWrapper.plan() got an unexpected keyword argument 'logits_cap'"

  - id: changed-arguments
    category: api-break
    match:
      '(?P<name>\w+)\(\) takes [\w ]+ positional argument': 'TypeError: plan() takes from 8 to 12 positional arguments but 13 were given'
      '(?P<name>\w+)\(\) missing \d+ required': "TypeError: plan() missing 1 required positional argument: 'page_size'"
      '(?P<name>\w+)\(\) is missing value for argument': "RuntimeError: decode::plan() is missing value for argument '_15'."
      '(?P<name>\w+)\(\) expected at most \d+ arg': 'RuntimeError: decode::plan() expected at most 15 argument(s) but received 16 argument(s).'
      '::(?P<name>\w+)\(\) Expected a value of type': "RuntimeError: decode::run() Expected a value of type 'Tensor' for argument '_3'"
      'Mismatched number of arguments when calling:? .?(?P<name>\w+)': 'TypeError: Mismatched number of arguments when calling: `plan(0: DLTensor*)`. Expected 19 but got 18 arguments'
      'Mismatched type on argument #\d+ when calling:? .?(?P<name>\w+)': 'TypeError: Mismatched type on argument #7 when calling: `plan(0: DLTensor*)`'
      '(?P<name>\w+)\(\): incompatible \w+ arguments': 'TypeError: fwd(): incompatible function arguments. The following argument types are supported:'
    advice: >-
      {name}() takes other arguments in this version. Adapt the call, pass options by keyword, and avoid private
      functions.
    upstream_advice: The arguments of {name}() changed, and its callers will break. Report it to FlashInfer.
    example: "TypeError: plan() missing 1 required positional argument: 'page_size'"

  - id: changed-signature
    category: api-break
    match:
      'Mismatched number of arguments': 'TypeError: Mismatched number of arguments'
      'Mismatched type on argument': 'TypeError: Mismatched type on argument #7'
      'got an unexpected keyword argument': "TypeError: got an unexpected keyword argument 'causal'"
      'Unknown keyword argument': "RuntimeError: Unknown keyword argument 'causal' for operator 'decode::run'."
      'Expected \d+ (?:arguments )?but got \d+ arg': 'Expected 19 but got 18 arguments'
      'received an invalid combination of arguments': 'TypeError: empty() received an invalid combination of arguments'
      '\(\) takes (?:no|exactly|at most)':
        - 'TypeError: Wrapper() takes no arguments'
        - 'TypeError: plan() takes exactly 2 arguments (3 given)'
        - 'TypeError: plan() takes at most 2 arguments (3 given)'
      'Invoked with types:': 'Invoked with types: int, str'
      'Can.t instantiate abstract class': "TypeError: Can't instantiate abstract class Backend with abstract method plan"
      'function/symbol .\w+. not found': "AttributeError: function/symbol 'plan' not found in library 'a.so'"
      'operator \w+::\w+ does not exist': 'RuntimeError: operator _C::marlin_gemm does not exist'
      'DSLRuntimeError: expects argument #\d': 'DSLRuntimeError: expects argument #1 (a) to be <class ''Tensor''>, but got <class ''int''>'
    example: 'TypeError: Mismatched number of arguments'

  - id: changed-results
    category: api-break
    match:
      'too many values to unpack': "  File \"/app/backends/flashinfer.py\", line 31, in forward\nValueError: too many values to unpack (expected 2)"
      'not enough values to unpack': "  File \"/app/backends/flash_attn.py\", line 31, in forward\nValueError: not enough values to unpack (expected 4, got 2)"
    frame: '(?i:flash_?(?:attn|infer)|sgl_kernel)'
    advice: A function returns another number of values in this version. Adapt the call, or pin the previous version.
    example: |
      Traceback (most recent call last):
        File "/app/backends/flashinfer.py", line 31, in forward
      ValueError: too many values to unpack (expected 2)

  - id: wrong-result-shape
    by_site: true
    category: api-break
    owner: upstream
    match:
      '(?P<result>[^:]*) has the wrong shape or dtype: expected': 'AssertionError: lse has the wrong shape or dtype: expected ((6,), torch.float32), got ((8,), torch.float32)'
    group_by: advice
    advice: A function returns another shape or dtype than it did. Report it to FlashInfer.
    example: 'AssertionError: output has the wrong shape or dtype: expected ((6, 8), torch.float16), got ((8,), torch.float16)'

  - id: missing-module
    category: missing-dependency
    match:
      '(?:Error|Exception)[:(].*No module named .?(?P<name>\b[\w.]+)':
        - "ModuleNotFoundError: No module named 'einops'"
        - "Exception: No module named 'einops'"
      'python[\d.]*: No module named (?P<name>[\w.]+)': '/usr/bin/python3: No module named pytest'
    group_by: advice
    advice: '{name} is not installed in the environment. Add its package with --with or --requirements.'
    upstream_advice: This wheel imports {name}, which its requirements do not bring. Report it to FlashInfer.
    example: "ModuleNotFoundError: No module named 'einops'"

  - id: missing-library
    category: missing-dependency
    match:
      '(?P<name>[\w.+-]+): cannot open shared object file': 'OSError: libcudnn.so.9: cannot open shared object file: No such file or directory'
    group_by: advice
    advice: The loader cannot find {name}. Install the package that has it, or add its folder to LD_LIBRARY_PATH.
    example: 'ImportError: libnuma.so.1: cannot open shared object file: No such file or directory'

  # Only the traceback tells a program from a file of data. A path may be the working directory, which reads the same.
  - id: missing-executable
    category: missing-dependency
    match:
      'FileNotFoundError: .*No such file or directory: .(?:\S*/bin/)?(?P<name>\w[\w.+-]*).$': "    raise child_exception_type(errno_num, err_msg, err_filename)\nFileNotFoundError: [Errno 2] No such file or directory: 'nsys'"
    after: 'in _execute_child|raise child_exception_type'
    group_by: advice
    advice: The program {name} cannot be started. Install it, or add its folder to PATH.

  # Any other fixture that is not found is more likely the project's own.
  - id: missing-pytest-plugin
    category: missing-dependency
    match:
      'fixture .(?:mocker|benchmark|requests_mock|httpx_mock|httpserver|worker_id|subtests).? not found':
        - "E       fixture 'mocker' not found"
        - "E       fixture 'benchmark' not found"
        - "E       fixture 'requests_mock' not found"
        - "E       fixture 'httpx_mock' not found"
        - "E       fixture 'httpserver' not found"
        - "E       fixture 'worker_id' not found"
        - "E       fixture 'subtests' not found"
      '(?:pytest|__main__\.py): error: unrecognized arguments: (?:-n|--cov|--timeout|--reruns|--forked)\b':
        - 'pytest: error: unrecognized arguments: -n'
        - '__main__.py: error: unrecognized arguments: --cov=app'
        - 'pytest: error: unrecognized arguments: --timeout=60'
        - 'pytest: error: unrecognized arguments: --reruns'
        - 'pytest: error: unrecognized arguments: --forked'
      'async def functions are not natively supported': 'async def functions are not natively supported.'
      'Missing required plugins: ': 'ERROR: Missing required plugins: pytest-xdist'
    advice: A plugin of pytest is not installed. Add its package with --with or --requirements.

  - id: missing-package
    category: missing-dependency
    match:
      'PackageNotFoundError': 'importlib.metadata.PackageNotFoundError: nvidia-cutlass-dsl'
      'No package metadata was found': 'No package metadata was found for flashinfer-python'
      'DistributionNotFound': "pkg_resources.DistributionNotFound: The 'ninja' distribution was not found"
      'MissingJITCacheError': 'flashinfer.jit.core.MissingJITCacheError: JIT compilation is disabled'
      'not compiled with CUDA enabled': 'AssertionError: Torch not compiled with CUDA enabled'
      'with minimum required version \S+ is not installed': 'Exception: flashinfer_python with minimum required version 0.2.5 is not installed.'
      'is installed with version .*less than the minimum': 'Exception: flashinfer_python is installed with version 0.2.3, which is less than the minimum required version 0.2.5.'
      'requires the following packages that were not found': 'ImportError: This modeling file requires the following packages that were not found in your environment: einops.'
      'library but it was not found in your environment': 'ImportError: LlamaTokenizer requires the SentencePiece library but it was not found in your environment.'
      'is required for a normal functioning of this module': 'ImportError: tokenizers>=0.21 is required for a normal functioning of this module, but found tokenizers==0.19.'
      'Found an incompatible version of': 'ImportError: Found an incompatible version of torchao.'
      'Error: .*\bpip3? install': 'RuntimeError: cuDNN is not available. Please install it with: pip install nvidia-cudnn-frontend'
      'ImportError: .*is not installed': 'ImportError: flash_attn is not installed.'
      'cuDNN \w+ requires (?:\w+ )?version': 'RuntimeError: cuDNN FP4 requires version 1.13+, found 1.9.0.'
      'cuDNN version incompatibility': 'RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (9, 8, 0)'
      'FlashInfer backend is not available': 'RuntimeError: FlashInfer backend is not available. Please install the package'
      'Unable to load any of \{': 'Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9}'
      'Could not load (?:dynamic )?library': 'Could not load library libcudnn_cnn_infer.so.8.'
      'DynamicLibNotFoundError': 'DynamicLibNotFoundError: Failure finding "libnvrtc.so"'
      'Failed to dlopen': 'RuntimeError: Failed to dlopen libcudart.so.12'
      'Could not find a package configuration file provided by': 'Could not find a package configuration file provided by "Torch" with any of the following names:'
      'ERROR: Dependency "\S+" not found': 'meson.build:9:0: ERROR: Dependency "numa" not found, tried pkgconfig'
      'Failed build dependencies:': 'error: Failed build dependencies:'
      'It could be a DNF plugin command': 'It could be a DNF plugin command, try: "dnf install ''dnf-command(config-manager)''"'
      'By not providing "Find\w+\.cmake"': 'By not providing "FindTorch.cmake" in CMAKE_MODULE_PATH this project has'
      'None of the required .* found': 'None of the required ''libnuma'' found'
      'required packages? (?:was|were) not found':
        - 'A required package was not found'
        - 'The following required packages were not found:'
      'Missing optional dependency .\w': 'ImportError: Missing optional dependency ''pyarrow''.'
      'is not available or outdated': 'RuntimeError: DeepGEMM backend is not available or outdated.'
      'BackendUnavailable: Cannot import': 'BackendUnavailable: Cannot import ''setuptools.build_meta'''
      'invalid command .bdist_wheel': 'error: invalid command ''bdist_wheel'''
      'failed to open libnvrtc-builtins': 'nvrtc: error: failed to open libnvrtc-builtins.so.12.4.'
    unless: 'does not recognize this architecture'
    example: 'RuntimeError: cuDNN FP4 requires version 1.13+, found 1.9.0.'

  - id: not-dispatched
    category: unsupported-config
    match:
      'Unsupported (?P<what>group_size|head_dim|page_size): ?(?P<value>\d+)':
        - 'RuntimeError: Unsupported group_size: 7'
        - 'RuntimeError: Unsupported head_dim: 96'
        - 'RuntimeError: Unsupported page_size: 3'
    group_by: advice
    advice: No kernel is built for {what} {value}. Try use_tensor_cores=True, another backend, or a newer release.
    example: 'RuntimeError: Unsupported group_size: 7'

  - id: no-kernel
    category: unsupported-config
    match:
      '[Ff]ailed to dispatch': 'RuntimeError: BatchQKApplyRotary failed to dispatch data type Float'
      'Invalid configuration ?:': 'RuntimeError: Invalid configuration : NUM_MMA_Q=1 NUM_MMA_D_QK=32'
      'FlashInfer Internal Error: Invalid configuration': 'RuntimeError: FlashInfer Internal Error: Invalid configuration in SingleDecodeDispatched'
      'Missing TRTLLM-GEN kernel': 'RuntimeError: Missing TRTLLM-GEN kernel (decode): qkvLayout=2, maskType=0'
      'BackendSupportedError': 'flashinfer.utils.BackendSupportedError: No suitable auto backends found for mm_fp4'
      'No valid (?:\w+ )?backend': 'ValueError: No valid attention backend found for cuda with head_size=512.'
      'No valid (?:\w+ )?config': 'RuntimeError: No valid config found for the given problem shape'
      'Have not found any valid GEMM config': 'Have not found any valid GEMM config for shape (m=4, n=96, k=512).'
      'GEMM\d Config is not set': 'RuntimeError: [TensorRT-LLM][ERROR] Assertion failed: MOE GEMM2 Config is not set'
      'No kernel found': 'RuntimeError: No kernel found for the given options: mDtypeA: E2m1'
      'kernels are not found': 'RuntimeError: [TensorRT-LLM][ERROR] Assertion failed: FMHA kernels are not found with these parameters'
      'No available kernel': 'RuntimeError: No available kernel. Aborting execution.'
      'Failed to find a kernel': 'ValueError: Failed to find a kernel that can implement the WNA16 linear layer.'
      'No operator found for': 'NotImplementedError: No operator found for `memory_efficient_attention_forward` with inputs:'
      'No execution plans support': 'RuntimeError: cuDNN Frontend error: No execution plans support the graph.'
      'cudnnGraphNotSupportedError': 'cudnn.cudnnGraphNotSupportedError: No valid engine configs for the graph'
      '_STATUS_NOT_SUPPORTED': 'RuntimeError: CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling cublasLtMatmul'
      'out of resource: shared memory': 'OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376.'
      'too many resources requested for launch': 'RuntimeError: CUDA error: too many resources requested for launch'
      '" not implemented for .\w+': 'RuntimeError: "fill_cuda" not implemented for ''Float8_e4m3fn'''
      'Could not run .\S+ with arguments from the': "NotImplementedError: Could not run '_C::rms_norm' with arguments from the 'CPU' backend."
      'Could not construct fused moe op': 'RuntimeError: Could not construct fused moe op with the requested input combination'
      'Invalid attention backend': 'ValueError: Invalid attention backend for cuda, with use_v1: True'
      'is not valid for this configuration': 'ValueError: Selected backend FLASHINFER is not valid for this configuration.'
      'Please set .?use_tensor_cores': 'RuntimeError: Please set `use_tensor_cores=True` in BatchDecodeWithPagedKVCacheWrapper for group size 7.'
      '[Hh]ead[ _]size \S+ is not supported': 'ValueError: Head size 80 is not supported by FlashInfer.'
      'invalid configuration argument': 'RuntimeError: CUDA error: invalid configuration argument'
      'No valid execution plans built': 'RuntimeError: cuDNN Frontend error: No valid execution plans built.'
      'unable to find an engine to execute': 'RuntimeError: GET was unable to find an engine to execute this computation'
      'too many blocks in cooperative launch': 'RuntimeError: CUDA error: too many blocks in cooperative launch'
      'arange.s range must be a power of 2': 'ValueError: arange''s range must be a power of 2'
      'is not divisible by (?:tile_|min_thread_|weight quantization)':
        - 'RuntimeError: size_n = 96 is not divisible by tile_n_size = 64'
        - 'ValueError: 96 is not divisible by min_thread_n = 64.'
        - 'ValueError: 192 is not divisible by weight quantization block_n = 128.'
      'Routing kernel expects': 'RuntimeError: Routing kernel expects #experts 384 <= #threads 256'
    example: 'RuntimeError: BatchQKApplyRotary failed to dispatch data type Float'

  - id: dtype
    category: dtype-mismatch
    match:
      'Inconsistency of Tensor type': 'RuntimeError: Inconsistency of Tensor type: kv_indptr'
      'Invalid (?:\w+ )?dtype (?:of|for)':
        - 'ValueError: Invalid dtype of out: expected torch.float16, got torch.bfloat16'
        - 'RuntimeError: Invalid dtype for bias'
      '[Dd](?:ata )?type mismatch': 'AssertionError: dtype mismatch: torch.float16 vs torch.bfloat16'
      'Mismatched (?:Tensor.*)?dtype': 'ValueError: Mismatched Tensor on argument #0, expected dtype=float16'
      '\w the same (?:d|data |scalar )type':
        - 'RuntimeError: query and key must have the same dtype'
        - 'q and k must have the same data type'
        - 'a and b must have the same scalar type'
      'Both operands must be same': 'AssertionError: Both operands must be same dtype. Got bf16 and fp32'
      'dtypes must match': 'RuntimeError: state and initial_state dtypes must match'
      'values for attribute .dtype. do not match': "AssertionError: The values for attribute 'dtype' do not match: torch.float16 != torch.float32."
      'assert torch\.\w+\d == torch\.\w+\d': 'E   assert torch.float16 == torch.float32'
      'Input type \(.*should be the same': 'RuntimeError: Input type (float) and bias type (c10::Half) should be the same'
      'RuntimeError: \w+ did not match \w+$': 'RuntimeError: Half did not match Float'
      'Found dtype \w+ but expected': 'RuntimeError: Found dtype Double but expected Float'
      '[Ee]xpected (?:\w+ )?dtype': 'RuntimeError: gather(): Expected dtype int64 for index'
      'to have (?:one of the following )?scalar type': "RuntimeError: Expected tensor for argument #1 'indices' to have one of the following scalar types: Long, Int"
      'of scalar type \w+ but got': 'RuntimeError: Expected object of scalar type Long but got scalar type Int'
      'result type \w+ can.t be cast': "RuntimeError: result type Float can't be cast to the desired output type Long"
      'Promotion for Float8': 'RuntimeError: Promotion for Float8 Types is not supported'
      'tensors used as indices must be': 'IndexError: tensors used as indices must be long, int, byte or bool tensors'
      'Check failed: \(?[\w.>()-]*dtype': 'RuntimeError: Check failed: q.dtype() == k.dtype() (float16 vs. bfloat16)'
      'CHECK_EQ\(\S*scalar_type': 'RuntimeError: CHECK_EQ(q.scalar_type(), k.scalar_type()) failed. 5 vs 15'
      'scalar_type\(\) == \S+ to be true': 'RuntimeError: Expected a.scalar_type() == torch::kInt32 to be true, but got false.'
      'must have dtype': 'ValueError: NVFP4 paged K/V cache tensors must have dtype torch.uint8'
      'must be (?:an? )?(?:torch\.)?(?i:u?int\d+|b?float\d+|[fb][pf]\d+)':
        - 'ValueError: kv_indptr must be int32'
        - 'ValueError: mat_b must be a bfloat16 tensor'
        - 'RuntimeError: hidden_states must be BF16.'
      'CHECK_EQ\(\S*dtype': 'RuntimeError: CHECK_EQ(q.dtype(), k.dtype()) failed.'
      'dtype\(\) == \S+ to be true': 'RuntimeError: Expected a.dtype() == torch::kInt32 to be true, but got false.'
      'type is not k[A-Z]': 'RuntimeError: b_q_weight type is not kInt'
      'Assertion error \(.*\): \S*scalar_type\(\) ==': 'RuntimeError: Assertion error (gemm.hpp:16): d.scalar_type() == torch::kBFloat16'
      'Got unsupported ScalarType': 'TypeError: Got unsupported ScalarType BFloat16'
    example: 'ValueError: kv_indptr must be int32'

  - id: shape
    category: shape-mismatch
    match:
      'Invalid (?:\w+ )*shape': 'ValueError: Invalid shape of out: expected (8, 8), got (4, 8)'
      '[Ss]hape mismatch': 'RuntimeError: shape mismatch: value tensor of shape [4] cannot be broadcast to indexing result of shape [8]'
      'size mismatch for': 'size mismatch for lm_head.weight: copying a param with shape torch.Size([4, 8])'
      '\(\d?\) mismatch': 'RuntimeError: kv_indptr.size(0) mismatch'
      'Mismatched \w+\.shape': 'ValueError: Mismatched mQ.shape[1] on argument #0'
      'Mismatched \w+\.strides': 'ValueError: Mismatched mQ.strides[0] on argument #0'
      'Mismatched Tensor': 'ValueError: Mismatched Tensor on argument #0, expected ndim=3'
      'The (?:expanded )?size of (?:the )?tensor .*must match': 'RuntimeError: The size of tensor a (4) must match the size of tensor b (8) at non-singleton dimension 0'
      'Sizes of tensors must match': 'RuntimeError: Sizes of tensors must match except in dimension 0.'
      'shapes cannot be multiplied': 'RuntimeError: mat1 and mat2 shapes cannot be multiplied (4x8 and 4x8)'
      'is invalid for input of size': "RuntimeError: shape '[4, 8]' is invalid for input of size 12"
      'could not (?:be )?broadcast': 'ValueError: operands could not be broadcast together with shapes (4,) (8,)'
      'match the broadcast shape': "RuntimeError: output with shape [4] doesn't match the broadcast shape [4, 8]"
      'values for attribute .shape. do not': "AssertionError: The values for attribute 'shape' do not match: torch.Size([4]) != torch.Size([8])."
      'assert torch\.Size\(': 'E   assert torch.Size([4]) == torch.Size([8])'
      'must be (?:an? )?\d ?-?[Dd]\b': 'RuntimeError: topk_ids must be 2D.'
      'must be contiguous': 'RuntimeError: q must be contiguous'
      'must have contiguous last dim': 'RuntimeError: Input tensor must have contiguous last dimension'
      '\w have (?:the same )?shape': 'RuntimeError: k must have shape (batch_size, seqlen_k, num_heads_k, head_size)'
      'same number of dimensions': 'RuntimeError: Tensors must have same number of dimensions: got 2 and 3'
      'Dimension out of range': 'IndexError: Dimension out of range (expected to be in range of [-1, 0], but got 1)'
      'cannot reshape': 'RuntimeError: cannot reshape tensor of 0 elements into shape [0, -1]'
      'view size is not compatible': "RuntimeError: view size is not compatible with input tensor's size and stride"
      'split_sizes to sum': 'RuntimeError: split_with_sizes expects split_sizes to sum exactly to 8'
      'expects each tensor to be equal size': 'RuntimeError: stack expects each tensor to be equal size, but got [4] at entry 0'
      'too many indices for': 'IndexError: too many indices for tensor of dimension 1'
      'exceeds dimension size': 'RuntimeError: start (0) + length (8) exceeds dimension size (4).'
      'shape of the mask .*does not match': 'IndexError: The shape of the mask [4] at index 0 does not match the shape of the indexed tensor [8]'
      'number of sizes provided': 'RuntimeError: the number of sizes provided (1) must be greater or equal to the number of dimensions'
      'shapes .* not aligned': 'ValueError: shapes (4,8) and (4,8) not aligned'
      'Expected size for first two dimensions': 'RuntimeError: Expected size for first two dimensions of batch2 tensor to be: [4, 8]'
      'Expected \d-?[Dd]': 'ValueError: Expected 2D RHS tensor, got 3D.'
      'Expected input batch_size': 'ValueError: Expected input batch_size (4) to match target batch_size (8).'
      'weight of size .*expected input': 'RuntimeError: Given groups=1, weight of size [8, 3, 3, 3], expected input[1, 4, 8, 8] to have 3 channels'
      'Trying to set a tensor of shape': 'ValueError: Trying to set a tensor of shape torch.Size([4]) in "weight"'
      'Attempted to load weight \(': 'AssertionError: Attempted to load weight (torch.Size([4])) into parameter (torch.Size([8]))'
      'Error while processing rearrange': 'einops.EinopsError: Error while processing rearrange-reduction pattern "a b -> b a".'
      'multimodal tokens to \d': 'ValueError: Attempted to assign 4 multimodal tokens to 8 placeholders'
      'must divide number of heads': 'RuntimeError: Number of heads in key/value must divide number of heads in query'
      'Check failed: \(?\S*[.>](?:size\(|ndim|shape|numel\(|stride\()':
        - 'Check failed: q.size(0) == k.size(0)'
        - 'Check failed: q.ndim() == 3'
        - 'Check failed: q->shape[0] == 4'
        - 'Check failed: q.numel() == 4'
        - 'Check failed: q.stride(2) == 1'
      'CHECK_\w\w\(\S*\.(?:size|dim)\(':
        - 'RuntimeError: CHECK_EQ(paged_kv_indptr.size(0), batch_size + 1) failed. 1 vs 5'
        - 'RuntimeError: CHECK_EQ(q.dim(), 3) failed.'
      'Expected \S*\.(?:size\(|n?dim\b)':
        - 'RuntimeError: Expected a.size(1) == b.size(0) to be true, but got false.'
        - 'ValueError: Expected kv_len.ndim == 1, got 2'
      'should be of size [(\[]': 'ValueError: Attention mask should be of size (1, 1, 8, 8), but is (1, 1, 4, 4)'
      'contiguous (?:at|in) (?:the )?last dim':
        - 'RuntimeError: q is not contiguous at last dimension'
        - 'RuntimeError: k is not contiguous in the last dimension'
      'The batch size should be fixed in cudagraph mode': 'ValueError: The batch size should be fixed in cudagraph mode, the runtime batch size 3 mismatches'
      'in cuda graph mode cannot exceed': 'ValueError: The total number of rows in qo_indptr 12 in cuda graph mode cannot exceed the number of rows set during initialization 8.'
      'indptr\[\d+\]\S* should be non-negative': 'RuntimeError: qo_indptr[2]4 - qo_indptr[1]8 should be non-negative'
      'Invalid MNK = \[': 'RuntimeError: Invalid MNK = [0, 4096, 512]'
      'Expected size \d+ but got size \d': 'RuntimeError: Expected size 4 but got size 8 for tensor number 1 in the list.'
      'does not broadcast with previously seen size': 'RuntimeError: einsum(): subscript d has size 4 for operand 1 which does not broadcast with previously seen size 8'
      'Tensor with \d+ elements cannot be converted to Scalar': 'RuntimeError: a Tensor with 2 elements cannot be converted to Scalar'
    example: 'RuntimeError: Check failed: q.ndim() == 3 (2 vs. 3) : q must be a 3D tensor'

  - id: no-launch
    by_site: true
    category: no-kernel-launched
    match:
      'NoKernelLaunchedError: \S+ launched no kernel': 'kernelcheck.launches.NoKernelLaunchedError: apply_rope launched no kernel'
    example: 'kernelcheck.launches.NoKernelLaunchedError: apply_rope_inplace launched no kernel'

  - id: numbers
    by_site: true
    category: numerical-mismatch
    match:
      '(?P<result>[^:]*) differs from its reference: \d+ of': 'AssertionError: output differs from its reference: 3 of 9 elements'
      'Tensor-likes are not \w+': 'AssertionError: Tensor-likes are not equal!'
      'Scalars are not \w+': 'AssertionError: Scalars are not close!'
      'Arrays are not (?:almost )?equal': 'Arrays are not almost equal to 6 decimals'
      'Not equal to tolerance': 'Not equal to tolerance rtol=0.001, atol=0.001'
      '[Mm]ismatched elements': 'Mismatched elements: 4056 / 8192 (49.5%)'
      'Greatest \w+ difference': 'Greatest absolute difference: 0.99 at index (0, 1) (up to 0.01 allowed)'
      'Max absolute difference': 'Max absolute difference: 0.99'
      'Mismatch percentage': 'Exception: Mismatch percentage is 0.1200 for rtol 0.85'
      'assert .*(?:allclose|isclose|isnan|isfinite|±)':
        - 'E   assert torch.allclose(a, b)'
        - 'E   assert math.isclose(a, b)'
        - 'E   assert not torch.isnan(a).any()'
        - 'E   assert torch.isfinite(a).all()'
        - 'E   assert 0.5 == 0.7 ± 7.0e-07'
      'where .* = <?[\w. -]*(?:allclose|isnan|equal)\b':
        - 'E    +  where False = <built-in method allclose of type object>(a, b)'
        - 'E    +  where tensor([True]) = <built-in method isnan of type object>(a)'
        - 'E    +  where False = <built-in method equal of type object>(a, b)'
      'where <built-in method all of Tensor .* == tensor': 'E    +    where <built-in method all of Tensor object> = tensor([1.]) == tensor([2.]).all'
      'assert (?:tensor\(|np\.float\d+\()?(?:nan|\d+\.\d+(?:e-?\d+)?)\b[^<>=]*(?:, \w+=[^<>]*\))? [<>]=? ':
        - 'AssertionError: assert 0.0078125 <= ((2 * 0.0) + 3e-05)'
        - "E   assert tensor(nan, device='cuda:0') < 0.01"
        - 'E   assert np.float64(0.61) > 0.62'
      'AssertionError: (?:np\.float\d+\()?0\.\d+\)? not \w+ than': 'AssertionError: 0.61 not greater than 0.62'
      'AssertionError: .* within \S+ (?:places|delta)':
        - 'AssertionError: 0.5 != 0.7 within 7 places'
        - 'AssertionError: 0.5 != 0.7 within 0.1 delta'
      'AssertionError: .*(?i:cos(?:ine)?[ _]sim)': 'AssertionError: Cosine similarity 0.81 is too low'
      'AssertionError: .*(?i:max[ _](?:abs[ _])?(?:diff|err))':
        - 'AssertionError: Max diff 0.5'
        - 'AssertionError: max_abs_error=0.5'
      'AssertionError: .*relative error': 'AssertionError: output: relative error 1.259e+00 exceeds 5.000e-03'
      'AssertionError: .*\bNaN\b': 'AssertionError: output contains NaN'
      'AssertionError: .*Expected: [\d.]+ \| +Measured': 'AssertionError: Expected: 0.62 |  Measured: 0.0'
      'Matched tokens:': 'Matched tokens: [1, 2]'
      'probability tensor contains either': 'RuntimeError: probability tensor contains either `inf`, `nan` or element < 0'
      'Tensors are not \w+': 'AssertionError: Tensors are not close!'
      'assert \de-\d+ [<>]': 'E   assert 1e-05 > 0.003'
      'Jacobian mismatch for output': 'GradcheckError: Jacobian mismatch for output 0 with respect to input 0,'
      'Items are not equal to \d+ significant': 'Items are not equal to 7 significant digits:'
      '^The difference between .* which exceeds': 'The difference between out and ref is 0.5, which exceeds 1e-3, where'
    unless: '(?i:latency|throughput|elapsed|speedup|seconds)|\.time\b|perf_counter|not support NaN'
    group_by: advice
    example: 'AssertionError: Tensor-likes are not close!'
